"""Finds the call at which a script's values stop being finite, though that call is right for its inputs."""

from __future__ import annotations

from collections.abc import Callable

from .. import journal
from .values import Kind

LAST_CALLS = 3


class Overflow:
    """Many models make an infinity and drop it. One is told only if it turns into NaN, or is there at the end."""

    def __init__(self, journal: journal.Journal) -> None:
        self.journal, self.is_told = journal, False
        self.origin: str | None = None  # the latest call that rightly made such a value from finite ones
        self._finite_calls = 0  # since the last that was not

    def see(self, made: Kind) -> None:
        if made == "NaN" and self._finite_calls < LAST_CALLS:
            self._tell()
        self._finite_calls = self._finite_calls + 1 if made == "finite" else 0

    def begin(self, made: Kind, call: Callable[[], str]) -> None:
        if made != "finite":
            self.origin = f"{call()} gives {made} from finite inputs"
        if made == "NaN":
            self._tell()

    def finish(self) -> None:
        if self._finite_calls < LAST_CALLS:
            self._tell()

    def _tell(self) -> None:
        if self.origin and not self.is_told:
            self.is_told = True
            self.journal.add(journal.Overflow(self.origin))
