"""What the checks of operators, of layers' gradients and of compiled graphs share: one judge and its ledger."""

from __future__ import annotations

import contextlib
import os
from abc import ABC
from collections.abc import Iterator

from ...process.failures import message
from .. import journal
from ..inside.process import Process
from ..settings import CheckOptions
from .judging import Judge, Seen
from .ledger import Entry
from .watcher import Watcher


class JudgingWatcher(Watcher, ABC):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.options: CheckOptions = process.settings.options
        self.is_counting = True  # False while a compiled graph is rerun eagerly
        self.replays = 0  # of CUDA graphs
        self._judges: list[Judge] = []
        self._start_judging()
        os.register_at_fork(after_in_child=self._start_judging)

    def judge(self, seen: Seen) -> None:
        self._judge.judge(seen)
        self.journal.mark(journal.Idle)

    @contextlib.contextmanager
    def sparing_the_script(self, entry: Entry) -> Iterator[None]:
        """An exception in the check leaves that call unchecked, and the script goes on."""
        try:
            yield
        except Exception as error:
            self.leave_unchecked(entry, error)

    def leave_unchecked(self, entry: Entry, error: Exception) -> None:
        entry.missed = entry.missed and f"calls whose check failed with {message(error).splitlines()[0][:120]}"
        self.journal.mark(journal.Idle)

    def _start_judging(self) -> None:
        """A forked child starts afresh. It keeps its parent's judge, since freeing a CUDA event would abort it."""
        self._judge, self.unseen = Judge(self.options, self.journal, lambda: self.process.steps.taken), set[str]()
        self._judges.append(self._judge)
        self.ledger = self._judge.ledger
