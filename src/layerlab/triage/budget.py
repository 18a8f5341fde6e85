"""The time that a triage may take."""

import contextlib
import time
from collections.abc import Iterator

from layerlab.util.errors import LabError

DEFAULT_SECONDS = 900.0
HUNT_SECONDS = 300.0
HUNT_TIMEOUT_SECONDS = 10.0  # for each phase of a random case


class OutOfTime(LabError):
    def __init__(self, message: str = "the budget has run out") -> None:
        super().__init__(message)


class Budget:
    """A time limit. It is checked only between trials, so it never interrupts the build of a stack."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self._start = seconds, time.monotonic()
        self._end = self._start + seconds

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def check(self) -> None:
        if self.left <= 0:
            raise OutOfTime

    def end_now(self) -> None:
        self._end = self._start

    @contextlib.contextmanager
    def share(self, fraction: float) -> Iterator[None]:
        """Limits the block to `fraction` of the remaining time, which keeps the rest for later stages."""
        end = self._end
        self._end -= max(0.0, self.left) * (1 - fraction)
        try:
            yield
        finally:
            self._end = end
