"""Times each phase, and reports its start to the parent, which then knows the phase of a crash or a hang."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..device import Device
from ..protocol import DEFAULT_TIMEOUT_SECONDS, Phase


class Progress:
    def __init__(
        self, send: Callable[[dict[str, Any]], object], device: Device, time_limit: float = DEFAULT_TIMEOUT_SECONDS
    ) -> None:
        self.send, self.device, self.time_limit = send, device, time_limit
        self.phase: Phase = "set-up"
        self.first_call_seconds = 0.0
        self._spent: dict[Phase, float] = {}
        self.clock: Callable[[], float] = time.monotonic  # for the phases
        self._since = self.clock()

    def enter(self, phase: Phase) -> None:
        """Starts a phase and restarts the time limit. It synchronizes first, because CUDA reports faults late."""
        self.device.synchronize()
        self.spent()
        self.phase = phase
        self.send({"phase": phase})

    def show(self, activity: str) -> None:
        """Tells the user what a program is doing. Like any message, it restarts the time limit."""
        self.send({"activity": activity})

    @contextmanager
    def first_call(self, phase: Phase) -> Iterator[None]:
        self.enter(phase)
        start = time.perf_counter()
        yield
        self.device.synchronize()
        self.first_call_seconds += time.perf_counter() - start

    def built(self, **build: Any) -> None:
        """Sends the details of an engine build at once, so that they survive a later crash."""
        self.send({"build": build})

    def resolved(self, layers: list[dict[str, Any]]) -> None:
        """Sends what the operators' schemas made of the case at once, for the same reason."""
        if layers:
            self.send({"resolved": layers})

    def spent(self) -> dict[Phase, float]:
        """Returns the wall time spent in each phase so far, in seconds."""
        since, self._since = self._since, self.clock()
        self._spent[self.phase] = round(self._spent.get(self.phase, 0) + self._since - since, 6)
        return self._spent
