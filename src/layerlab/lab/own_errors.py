"""Lets a run, a triage or a hunt go on after a bug in layerlab, which then costs only the case that met it."""

import contextlib
import logging
import traceback
from collections.abc import Callable, Iterator, Sequence

from layerlab.cases.interface import Case, CaseKind
from layerlab.lab.bench import Bench
from layerlab.util import own_errors

log = logging.getLogger(__name__)

MAX_LISTED = 20  # cases for each error


class OwnErrors:
    """Collects the errors. One bug may be met by thousands of cases, so its traceback is saved only once."""

    def __init__(self, cases: dict[str, list[str]] | None = None) -> None:
        self.cases = {} if cases is None else cases  # by the error's message: the cases that met it, as text
        self.latest = ""  # the message of the last one
        self._messages: dict[object, str] = {}  # by where the error was raised

    @contextlib.contextmanager
    def guard(self, doing: str, case: Case | None = None, bench: Bench | None = None) -> Iterator[None]:
        """Ends the block at an error of layerlab's own, and reports it. Give `bench` if the block runs cases."""
        try:
            yield
        except Exception as error:
            if not own_errors.is_own(error):
                raise
            self._add(error, doing, case)
            if bench:  # a warm parent's reply may be half read, and its rest would pass for the next case's result
                for name in list(bench.targets):
                    bench.release(name)

    def run_batch(self, bench: Bench, cases: Sequence[CaseKind], run: Callable[[Sequence[CaseKind]], None]) -> None:
        """Runs the cases together. After an error it runs each half, until only the case that meets it is lost."""
        with self.guard("running a case", cases[0] if len(cases) == 1 else None, bench):
            run(cases)
            return
        if middle := len(cases) // 2:
            self.run_batch(bench, cases[:middle], run)
            self.run_batch(bench, cases[middle:], run)
        elif cases:
            bench.lose_everywhere(cases[0], self.latest)

    def _add(self, error: Exception, doing: str, case: Case | None) -> None:
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        place = doing, type(error), frame.f_code, line
        if place not in self._messages:
            log.error("%s (while %s)", own_errors.describe(error), doing)
            self._messages[place] = f"layerlab itself failed with {type(error).__name__} while {doing}"
        self.latest = self._messages[place]
        listed = self.cases.setdefault(self.latest, [])
        with contextlib.suppress(Exception):  # writing the case may be what failed
            if case and len(listed) < MAX_LISTED and case.text not in listed:
                listed.append(case.text)
