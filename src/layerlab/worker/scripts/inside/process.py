"""One Python process of a program: its settings, its journal, its steps, and what it writes down as it ends."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NoReturn

from ...protocol import ACTIVITY_FILE, CURRENT_TEST, STOP_FILE
from ..journal import Failure, Figures, Journal, Unwatched, identity
from ..settings import Settings
from . import caught, garbage
from .direct_reads import DirectReads
from .imports import Imports, memory
from .ranks import Ranks

if TYPE_CHECKING:
    from .steps import Steps

real_exit = os._exit
ACTIVITY_BYTES = 200


class Process:
    steps: Steps  # it is set once the program has imported torch

    def __init__(self, settings: Settings) -> None:
        self.journal, self.imports = Journal(settings.folder), Imports(self._importing, self._add_own_error)
        self.at_finish: list[Callable[[], None]] = [self._add_figures]
        self.around_import: Callable[[str], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
        self.outside_checks: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
        self.ranks, self._direct_reads = Ranks(self.journal), DirectReads()
        self.test, self.at_test = "", list[Callable[[str], None]]()  # the test that pytest is running
        self.first_pid = 0  # of the run, if this process is the outermost or a fork of it
        self.has_compiled = False  # it has called torch.compile
        self.begin(settings)

    def begin(self, settings: Settings) -> None:
        """It is called again in each process that a preloader forks."""
        self.settings, self.journal.folder = settings, settings.folder
        self.scratch = os.path.dirname(settings.folder)  # of all of the task's runs
        self.has_finished, self.started, self._began = False, time.perf_counter(), time.monotonic()
        self._stop_file = os.path.join(settings.folder, STOP_FILE)
        self._activity = os.open(os.path.join(self.scratch, ACTIVITY_FILE), os.O_WRONLY | os.O_CREAT, 0o600)

    @contextlib.contextmanager
    def _importing(self, name: str) -> Iterator[None]:
        collections = contextlib.nullcontext() if self.settings.is_timed else garbage.not_collected()
        direct_reads = self._direct_reads.on(self.scratch)
        with caught.paused(), collections, direct_reads, self.outside_checks(), self.around_import(name):
            yield

    def leave_out(self, seconds: float) -> None:
        """They were not spent on the program."""
        self.started += seconds

    def start_test(self, test: str) -> None:
        self.test = test
        self.show(test)
        for callback in self.at_test:
            callback(test)

    def show_step(self, number: int) -> None:
        self.show(f"{self.test}, step {number:,}".removeprefix(", "))

    def show(self, activity: str) -> None:
        with contextlib.suppress(OSError):
            os.pwrite(self._activity, activity.encode(errors="replace")[-ACTIVITY_BYTES:].ljust(ACTIVITY_BYTES), 0)

    def finish(self) -> None:
        if self.has_finished:
            return
        self.has_finished = True
        for record in (identity(), *caught.records()):
            self.journal.add(record)
        for callback in self.at_finish:
            with contextlib.suppress(RuntimeError):  # after a CUDA fault, every later CUDA call fails
                callback()
        self.ranks.leave()

    def exit(self, status: int) -> NoReturn:
        """Replaces os._exit, with which a forked child ends, and which runs no atexit function."""
        try:
            self.finish()
        finally:
            real_exit(status)

    def stop(self) -> NoReturn:
        """Ends the whole program. It raises no exception, since a training loop may catch any."""
        self.finish()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        self.ranks.wait_for_others()
        open(self._stop_file, "w").close()
        real_exit(0)

    def add_side_failure(self, failure: Failure) -> None:
        """A stop makes the other processes fail, and a test decides for itself what a failure within it means."""
        if not self.has_finished and not os.path.exists(self._stop_file) and CURRENT_TEST not in os.environ:
            self.journal.add(failure)

    def _add_own_error(self, error: Exception) -> None:
        self.journal.add(Unwatched(f"{type(error).__name__}: {error}"))

    def _add_figures(self) -> None:
        figures = Figures(
            **(self.steps.figures() if hasattr(self, "steps") else {}),
            seconds=time.perf_counter() - self.started - self.imports.seconds,
            host_memory=max(0, memory("VmHWM") - memory("RssFile") - self.imports.memory),
            imported=[name for name in list(sys.modules) if "." not in name],
            began=self._began,
            ended=time.monotonic(),
        )
        self.journal.add(figures)
