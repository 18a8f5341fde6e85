"""Tells the parent each phase as it starts, so that a crash or a hang has one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .device import Device
from .protocol import Phase


class Progress:
    def __init__(self, send: Callable[[dict[str, Any]], object], device: Device) -> None:
        self.send, self.device = send, device
        self.phase: Phase = "set-up"
        self.seconds: dict[Phase, float] = {}

    def enter(self, phase: Phase) -> None:
        """Also restarts the time limit. Waits first, because CUDA reports a fault late."""
        self.device.synchronize()
        self.phase = phase
        self.send({"phase": phase})

    @contextmanager
    def timed(self, phase: Phase) -> Iterator[None]:
        self.enter(phase)
        start = time.perf_counter()
        yield
        self.device.synchronize()
        self.seconds[phase] = time.perf_counter() - start
