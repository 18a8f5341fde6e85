"""The start-up hook of each Python process of a program. A sitecustomize on PYTHONPATH calls `install`."""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import importlib.machinery
import importlib.util
import json
import os
import signal
import site
import sys
import time
from typing import Any, NoReturn

from ...protocol import CHILD, ORDERS_VARIABLE, PACKAGES_VARIABLE, UNDER_PYTHON_VARIABLE
from ...tracing.seeds import Seeds
from .. import hangs
from ..journal import PROCESS, Started, identity
from ..settings import Settings
from . import caught, exceptions, garbage, naming, observer, pytest_plugin
from .process import Process
from .replacing import replace
from .side_failures import SideFailures
from .user_modules import UserModules

# Libraries try things out with `python -c`, as Inductor does the CPU's instructions, and expect some of them to fail.
_IS_PROBE = UNDER_PYTHON_VARIABLE in os.environ and sys.argv[:1] == ["-c"] and "--multiprocessing-fork" not in sys.argv


def install(folder: str) -> None:
    """`folder` holds our sitecustomize. It shadows the stack's or the user's, so that one is run from here."""
    if added := os.environ.get(PACKAGES_VARIABLE):
        site.addsitedir(added)  # Python reads no .pth file on PYTHONPATH, and an editable install is one
    is_inductor_helper = "compile_worker" in " ".join(getattr(sys, "orig_argv", ()))
    has_orders = os.path.exists(os.environ.get(ORDERS_VARIABLE, ""))
    is_outermost = UNDER_PYTHON_VARIABLE not in os.environ
    if is_inductor_helper or not has_orders or ((settings := _settings()).preload and not is_outermost):
        _run_shadowed_sitecustomize(folder)
        return
    os.environ[UNDER_PYTHON_VARIABLE], process = "1", Process(settings)
    if is_outermost:
        atexit.register(_exit_quickly, process)
    if not settings.preload:
        _enter_run(process, is_outermost)
    process.imports.watch()
    side_failures = SideFailures(process.add_side_failure, process.imports)
    side_failures.watch()
    try:
        _run_shadowed_sitecustomize(folder)
    finally:
        _watch_exits(process, side_failures)
        seeds = Seeds(process.imports.after) if settings.preload or settings.observer == "trace" else None
        if seeds and settings.preload:
            _start_warm(process, seeds)
        else:
            _start(process, is_outermost, seeds)


def _settings() -> Settings:
    with open(os.environ[ORDERS_VARIABLE]) as file:
        return Settings(*json.load(file))


def _start_warm(process: Process, seeds: Seeds) -> None:
    """Python goes on to run the program when this returns, which it does only in the preloader's forks."""
    from . import preloader

    process.around_import = seeds.around_import
    catch_up = preloader.serve(process, seeds, _settings)
    process.around_import = contextlib.nullcontext
    if not process.settings.is_timed:
        gc.freeze()  # or a collection would touch, and so copy, all that the libraries have made
    if process.settings.exits_quickly:
        garbage.skip_finalizers()
    _enter_run(process, is_outermost=True)
    _start(process, is_outermost=True, seeds=seeds)
    catch_up()
    _start_counting(process)


def _enter_run(process: Process, is_outermost: bool) -> None:
    """The outermost process is under no other Python process that would judge its exit status, as a shell may not."""
    hangs.allow_dumps(process.settings.folder)
    if is_outermost:
        process.first_pid = pid = os.getpid()
        with contextlib.suppress(OSError, ValueError):
            own, parent = _argv_of(pid), os.getppid()
            program = own[-len(sys.argv)] if sys.argv[0] == "-m" else os.path.basename(sys.argv[0]) or "python"
            process.journal.add(Started(program, _argv_of(parent), os.readlink(f"/proc/{parent}/cwd")))


def _argv_of(pid: int) -> list[str]:
    with open(f"/proc/{pid}/cmdline", errors="replace") as file:
        return file.read().split("\0")[:-1]


def _run_shadowed_sitecustomize(folder: str) -> None:
    others = [entry for entry in sys.path if os.path.abspath(entry) != folder]
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize", others)) and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def _watch_exits(process: Process, side_failures: SideFailures) -> None:
    atexit.register(_at_exit, process, side_failures)
    replace(os, "_exit", lambda status: process.exit(status))
    _note_cause_of_exit(process)


def _start(process: Process, is_outermost: bool, seeds: Seeds | None) -> None:
    process.imports.after("_pytest.config", lambda: pytest_plugin.watch(process))
    if seeds and process.settings.observer == "trace":
        naming.register(process.settings.folder)
        seeds.seed_numpy_and_torch()
        process.around_import = seeds.around_import
    process.imports.after("torch", lambda: _start_observer(process))
    user_modules = UserModules(process.journal)
    process.at_finish.append(user_modules.note_loaded)
    if process.settings.observer == "check":
        user_modules.watch()
        caught.watch()
        os.register_at_fork(after_in_child=lambda: _finish_when_terminated(process))
        if "--multiprocessing-fork" in sys.argv:
            _finish_when_terminated(process)
    if process.settings.notes_imports and is_outermost:
        from .preloadable import ImportNotes

        notes = ImportNotes(process.imports, process.journal, process.scratch, lambda: process.has_compiled)
        process.around_import = notes.around
    _start_counting(process)


def _start_counting(process: Process) -> None:
    process.imports.start_counting()
    process.started = time.perf_counter()


def _start_observer(process: Process) -> None:
    from . import compiling, switches
    from .steps import Steps

    process.journal.add(identity())
    process.ranks.watch()
    switches.apply(process.settings.switches)
    chosen = observer.create(process)
    process.steps = Steps(process.settings, process.stop, process.show_step)
    if turns := process.settings.turns:
        from .pausing import Pauses

        pauses = Pauses(process.scratch, turns["memory"])
        process.steps.between_steps = lambda: process.leave_out(pauses.between_steps())
    process.at_finish.append(chosen.finish)
    chosen.start()
    compiling.watch(process.settings, process.steps, chosen)


def _note_cause_of_exit(process: Process) -> None:
    """torch.multiprocessing, Hydra and many scripts catch an exception, print it, and exit with a status."""
    real_exit = sys.exit

    @functools.wraps(real_exit)
    def exit(status: Any = None, /) -> NoReturn:
        if status and isinstance(error := sys.exc_info()[1], Exception):
            process.journal.add(exceptions.failure(PROCESS, error))
        real_exit(status)

    replace(sys, "exit", exit)


def _at_exit(process: Process, side_failures: SideFailures) -> None:
    side_failures.reap()
    if (error := exceptions.uncaught()) is not None:
        side_failures.died(CHILD, error)
        if (failure := exceptions.failure(PROCESS, error)).line or not _IS_PROBE:
            process.journal.add(failure)
    process.finish()  # this comes last, since it waits for the GPU, and so for any rank that is stuck


def _exit_quickly(process: Process) -> None:
    if process.settings.exits_quickly and os.getpid() == process.first_pid:
        garbage.exit_quickly()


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
