"""Sets up a process of the script. A sitecustomize on PYTHONPATH calls `install`."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import signal
import sys
import time
from typing import Any, NoReturn

from ...protocol import CHILD, ORDERS_VARIABLE
from ...watching.journal import Journal
from ...watching.startup import after_torch_is_imported, run_hidden_sitecustomize
from . import caught, exceptions, own_modules
from .imports import Imports, memory
from .side_failures import SideFailures

_real_exit = os._exit


def install(folder: str) -> None:
    if "compile_worker" in " ".join(getattr(sys, "orig_argv", ())):  # one of Inductor's helpers
        run_hidden_sitecustomize(folder)
        return
    process = Process(json.loads(os.environ[ORDERS_VARIABLE]))
    process.side_failures.watch()
    after_torch_is_imported(lambda: None)  # this loads the stack's cuDNN ahead of torch's
    run_hidden_sitecustomize(folder)
    process.start()


class Process:
    """`orders` are those of `launching.Run`. The journal's entries are listed in journals.py."""

    def __init__(self, orders: dict[str, Any]) -> None:
        self.orders, self.journal = orders, Journal(orders["folder"])
        self.imports = Imports(caught.paused)
        self.side_failures = SideFailures(self._tell_side_failure, self.imports)
        self.steps: Any = None
        self.watcher: Any = None
        self.has_finished = False

    def start(self) -> None:
        atexit.register(self._at_exit)
        os._exit = self._exit  # a forked child ends so, and runs no atexit function
        os.register_at_fork(after_in_child=self._in_forked_child)
        self.imports.after("torch", self._with_torch)
        self.imports.watch()
        if self.orders["purpose"] == "check":
            own_modules.watch(self.journal)
            caught.watch()
        if "--multiprocessing-fork" in sys.argv:
            self._finish_when_terminated()
        self.started = time.perf_counter()

    def _with_torch(self) -> None:
        from . import compiling, switches
        from .steps import Steps

        switches.apply(self.orders["switches"])
        self.steps = Steps(self.orders["steps"], self.stop)
        if self.orders["purpose"] != "plain":
            from ..calls import start

            self.watcher = start.watching(self)
        compiling.watch(self.orders, self.steps, self.watcher, self.journal)

    def stop(self) -> None:
        """Ends the script with os._exit, since a training loop may catch any exception."""
        self.finish()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        self.journal.ask_to_stop()
        _real_exit(0)

    def finish(self) -> None:
        if self.has_finished:
            return
        self.has_finished = True
        self.journal.write("caught", [one for one in list(caught.counts.values()) if one["count"] > 0])
        with contextlib.suppress(RuntimeError):  # a CUDA fault stays, and fails every later call
            figures = self.steps.figures() if self.steps else {}
            figures["seconds"] = time.perf_counter() - self.started - self.imports.seconds
            figures["host_memory"] = max(0, memory("VmHWM") - memory("RssFile") - self.imports.memory)
            figures["imported"] = [name for name in list(sys.modules) if "." not in name]
            self.journal.write("figures", {"pid": os.getpid(), **figures})
            if self.watcher:
                self.watcher.finish()

    def _at_exit(self) -> None:
        self.side_failures.reap()
        error = getattr(sys, "last_value", None)
        if error is not None:
            self.side_failures.died(CHILD, error)
        self.finish()
        if error is not None:
            self.journal.write("exception", exceptions.described(error))

    def _exit(self, status: int) -> NoReturn:
        try:
            self.finish()
        finally:
            _real_exit(status)

    def _in_forked_child(self) -> None:
        self.journal.close()  # it opens a journal of its own
        caught.counts.clear()
        if self.steps:
            self.steps.forget()
        self._finish_when_terminated()

    def _finish_when_terminated(self) -> None:
        """A pool ends its processes with SIGTERM, and what they have checked must count."""

        def terminated(number: int, _: Any) -> None:
            if self.has_finished:  # it is writing its journal, and then exits
                return
            self.finish()
            signal.signal(number, signal.SIG_DFL)
            os.kill(os.getpid(), number)

        if self.orders["purpose"] == "check" and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, terminated)

    def _tell_side_failure(self, failure: dict[str, Any]) -> None:
        if not self.has_finished and not self.journal.is_stopping:  # --steps pulls the other processes down
            self.journal.write("side failure", failure)
