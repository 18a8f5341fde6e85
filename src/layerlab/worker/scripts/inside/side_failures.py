"""Notes the failures that leave a script's exit status at 0: a thread or a child process that dies."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any

from ...protocol import CHILD, CRASH_SIGNALS, SHELL_OFFSET
from ..journal import THREAD, Failure
from . import exceptions
from .imports import Imports
from .replacing import replace


class SideFailures:
    def __init__(self, report: Callable[[Failure], None], imports: Imports) -> None:
        self.report, self.imports = report, imports

    def watch(self) -> None:
        """Call it before `subprocess` is imported, which keeps the `waitpid` that it finds."""
        real_hook = threading.excepthook

        def excepthook(args: Any) -> None:
            self.died(THREAD, args.exc_value)
            real_hook(args)

        replace(threading, "excepthook", excepthook)
        for name in ("waitpid", "wait", "wait3", "wait4", "system"):
            replace(os, name, self._noting_crashes(getattr(os, name)))
        self.imports.after("multiprocessing.process", self._watch_processes)

    def reap(self) -> None:
        """Collects the exit status of the children that the script never waited for."""
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass

    def died(self, who: str, error: BaseException | None) -> None:
        """A library's own background work, such as a check for updates, may fail without harm."""
        frames = exceptions.frames_of(error) if isinstance(error, Exception) else []
        if error and (exceptions.user_frames(frames) or "torch" in exceptions.packages_in(frames)):
            self.report(exceptions.failure(who, error))

    def _watch_processes(self) -> None:
        """multiprocessing catches a child's exception itself, so no hook of Python's sees it."""
        base = sys.modules["multiprocessing.process"].BaseProcess
        real_bootstrap = base._bootstrap

        def bootstrap(process: Any, *args: Any, **kwargs: Any) -> Any:
            real_run = process.run

            def run() -> None:
                try:
                    real_run()
                except Exception as error:
                    self.died(CHILD, error)
                    raise

            process.run = run
            return real_bootstrap(process, *args, **kwargs)

        base._bootstrap = bootstrap

    def _noting_crashes(self, real: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def wait(*args: Any, **kwargs: Any) -> Any:
            found = real(*args, **kwargs)
            status = found[1] if isinstance(found, tuple) else found
            number = os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status) - SHELL_OFFSET
            if number in CRASH_SIGNALS:
                self._crashed(number, found[0] if isinstance(found, tuple) else None)
            return found

        return wait

    def _crashed(self, number: int, pid: int | None) -> None:
        """Libraries find out what the processor can do by letting a child crash, as Inductor does."""
        frames = list(traceback.walk_stack(sys._getframe()))[::-1]
        is_probe = any(frame.f_globals.get("__name__", "").startswith("torch._inductor") for frame, _ in frames)
        if not is_probe and not self.imports.is_running:
            self.report(Failure(CHILD, exceptions.user_line(frames), signal=number, at=time.monotonic(), victim=pid))
