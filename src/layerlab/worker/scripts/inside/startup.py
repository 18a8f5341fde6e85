"""The start-up hook of each Python process of a program. A sitecustomize on PYTHONPATH calls `install`."""

from __future__ import annotations

import atexit
import contextlib
import importlib.machinery
import importlib.util
import json
import os
import signal
import sys
import time
from typing import TYPE_CHECKING, Any, NoReturn

from ...protocol import CHILD, ORDERS_VARIABLE, STOP_FILE
from ...watching.journal import PROCESS, Failure, Figures, Journal, identity
from ..settings import Settings
from . import caught, exceptions, observer, user_modules
from .imports import Imports, memory
from .side_failures import SideFailures

if TYPE_CHECKING:
    from .steps import Steps

_real_exit = os._exit


def install(folder: str) -> None:
    """`folder` holds our sitecustomize, which shadows the stack's or the user's. That one is run from here."""
    process, path = None, os.environ.get(ORDERS_VARIABLE, "")
    is_inductor_helper = "compile_worker" in " ".join(getattr(sys, "orig_argv", ()))
    if os.path.exists(path) and not is_inductor_helper:
        with open(path) as file:
            process = Process(Settings(*json.load(file)))
        process.imports.watch()
        process.side_failures.watch()
    others = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    try:
        if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize", others)) and spec.loader:
            spec.loader.exec_module(importlib.util.module_from_spec(spec))
    finally:
        if process:
            process.start()


class Process:
    steps: Steps  # it is set together with `observer`, once the program has imported torch

    def __init__(self, settings: Settings) -> None:
        self.settings, self.journal = settings, Journal(settings.folder)
        self.orders = settings.options  # the checker reads its options under this name
        self.imports = Imports(caught.paused)
        self.side_failures = SideFailures(self._add_side_failure, self.imports)
        self.observer: observer.Observer | None = None
        self.has_finished = False
        self._stop_file = os.path.join(settings.folder, STOP_FILE)

    def start(self) -> None:
        atexit.register(self._at_exit)
        os._exit = self._exit  # a forked child ends with it, and runs no atexit function
        os.register_at_fork(after_in_child=self._in_forked_child)
        self.imports.after("torch", self._with_torch)
        if self.settings.observer == "check":
            user_modules.watch(self.journal)
            caught.watch()
        if "--multiprocessing-fork" in sys.argv:
            self._finish_when_terminated()
        self.imports.start_counting()
        self._started = time.perf_counter()

    def stop(self) -> NoReturn:
        """Ends the whole program. It uses os._exit, since a training loop may catch any exception."""
        self.finish()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        open(self._stop_file, "w").close()
        _real_exit(0)

    def finish(self) -> None:
        if self.has_finished:
            return
        self.has_finished = True
        for record in (identity(), *caught.records()):
            self.journal.add(record)
        with contextlib.suppress(RuntimeError):  # after a CUDA fault, every later CUDA call fails
            figures = Figures(
                **(self.steps.figures() if self.observer else {}),
                seconds=time.perf_counter() - self._started - self.imports.seconds,
                host_memory=max(0, memory("VmHWM") - memory("RssFile") - self.imports.memory),
                imported=[name for name in list(sys.modules) if "." not in name],
            )
            self.journal.add(figures)
        if self.observer:
            with contextlib.suppress(RuntimeError):
                self.observer.finish()

    def _with_torch(self) -> None:
        from . import compiling, switches
        from .steps import Steps

        switches.apply(self.settings.switches)
        created = observer.create(self)
        self.steps, self.observer = Steps(self.settings.steps, self.stop, created.step_ended), created
        created.start()
        compiling.watch(self.settings, self.steps, created)

    def _at_exit(self) -> None:
        self.side_failures.reap()
        error = getattr(sys, "last_value", None)
        if error is not None:
            self.side_failures.died(CHILD, error)
        self.finish()
        if error is not None:
            self.journal.add(exceptions.failure(PROCESS, error))

    def _exit(self, status: int) -> NoReturn:
        try:
            self.finish()
        finally:
            _real_exit(status)

    def _in_forked_child(self) -> None:
        caught.forget()
        if self.observer:
            self.steps.forget()
        self._finish_when_terminated()

    def _finish_when_terminated(self) -> None:
        """A multiprocessing pool ends its processes with SIGTERM, and what they have checked must count."""

        def terminated(number: int, _: Any) -> None:
            if self.has_finished:  # the process is writing its journal, and then exits
                return
            self.finish()
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

        if self.settings.observer == "check" and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, terminated)

    def _add_side_failure(self, failure: Failure) -> None:
        if not self.has_finished and not os.path.exists(self._stop_file):  # a stop makes the other processes fail
            self.journal.add(failure)
