"""Tells the parent each phase as it starts, so that a crash or a hang has one, and times the phases."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..device import Device
from ..protocol import Phase


class Progress:
    def __init__(self, send: Callable[[dict[str, Any]], object], device: Device) -> None:
        self.send, self.device = send, device
        self.phase: Phase = "set-up"
        self.first_call_seconds = 0.0
        self._spent: dict[Phase, float] = {}
        self._since = time.perf_counter()

    def enter(self, phase: Phase) -> None:
        """Also restarts the time limit. Waits first, because CUDA reports a fault late."""
        self.device.synchronize()
        self.spent()
        self.phase = phase
        self.send({"phase": phase})

    @contextmanager
    def first_call(self, phase: Phase) -> Iterator[None]:
        self.enter(phase)
        start = time.perf_counter()
        yield
        self.device.synchronize()
        self.first_call_seconds += time.perf_counter() - start

    def built(self, **build: Any) -> None:
        """Sent at once, so that it outlives a crash."""
        self.send({"build": build})

    def spent(self) -> dict[Phase, float]:
        """Wall time in each phase so far."""
        since, self._since = self._since, time.perf_counter()
        self._spent[self.phase] = round(self._spent.get(self.phase, 0) + self._since - since, 6)
        return self._spent
