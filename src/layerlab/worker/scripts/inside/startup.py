"""The start-up hook of each Python process of a program. A sitecustomize on PYTHONPATH calls `install`."""

from __future__ import annotations

import atexit
import importlib.machinery
import importlib.util
import json
import os
import signal
import sys
import time
from typing import Any

from ...protocol import CHILD, ORDERS_VARIABLE
from ...tracing.seeds import seed_all
from ..journal import PROCESS
from ..settings import Settings
from . import caught, exceptions, observer, user_modules
from .process import Process
from .side_failures import SideFailures


def install(folder: str) -> None:
    """`folder` holds our sitecustomize. It shadows the stack's or the user's, so that one is run from here."""
    is_inductor_helper = "compile_worker" in " ".join(getattr(sys, "orig_argv", ()))
    if is_inductor_helper or not os.path.exists(path := os.environ.get(ORDERS_VARIABLE, "")):
        _run_shadowed_sitecustomize(folder)
        return
    with open(path) as file:
        process = Process(Settings(*json.load(file)))
    process.imports.watch()
    side_failures = SideFailures(process.add_side_failure, process.imports)
    side_failures.watch()
    try:
        _run_shadowed_sitecustomize(folder)
    finally:
        _start(process, side_failures)


def _run_shadowed_sitecustomize(folder: str) -> None:
    others = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize", others)) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _start(process: Process, side_failures: SideFailures) -> None:
    atexit.register(_at_exit, process, side_failures)
    os._exit = process.exit
    if process.settings.observer == "trace":
        seed_all(process.imports.after)
    process.imports.after("torch", lambda: _start_observer(process))
    if process.settings.observer == "check":
        user_modules.watch(process.journal)
        caught.watch()
        os.register_at_fork(after_in_child=lambda: _finish_when_terminated(process))
        if "--multiprocessing-fork" in sys.argv:
            _finish_when_terminated(process)
    process.imports.start_counting()
    process.started = time.perf_counter()


def _start_observer(process: Process) -> None:
    from . import compiling, switches
    from .steps import Steps

    switches.apply(process.settings.switches)
    chosen = observer.create(process)
    process.steps = Steps(process.settings.steps, process.stop, chosen.step_ended)
    process.at_finish.append(chosen.finish)
    chosen.start()
    compiling.watch(process.settings, process.steps, chosen)


def _at_exit(process: Process, side_failures: SideFailures) -> None:
    side_failures.reap()
    error = getattr(sys, "last_value", None)
    if error is not None:
        side_failures.died(CHILD, error)
    process.finish()
    if error is not None:
        process.journal.add(exceptions.failure(PROCESS, error))


def _finish_when_terminated(process: Process) -> None:
    """A multiprocessing pool ends its processes with SIGTERM, and what they have checked must count."""

    def terminated(number: int, _: Any) -> None:
        if process.has_finished:  # it is writing its journal, and then exits
            return
        process.finish()
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)

    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, terminated)
