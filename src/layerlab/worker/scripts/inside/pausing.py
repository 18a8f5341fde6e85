"""Offers the turn to the other stack's run between two steps. The worker's side is in ../turns.py."""

from __future__ import annotations

import os
import threading
import time

import torch

from ...process.descendants import has_children
from ...protocol import GO_PIPE, OFFER_PIPE
from .imports import memory
from .preloadable import open_files

TURN_SECONDS = 0.04  # at least, since the first step after a pause finds the caches cold
MEMORY_FACTOR = 4  # the two runs together may take half of the machine's memory


class Pauses:
    def __init__(self, scratch: str, machine_memory: int) -> None:
        self._offers, self._go = (os.open(os.path.join(scratch, name), os.O_RDWR) for name in (OFFER_PIPE, GO_PIPE))
        self._machine_memory, self._pid, self._turn_began = machine_memory, os.getpid(), time.perf_counter()

    def between_steps(self) -> float:
        """Returns the seconds for which it paused."""
        if (began := time.perf_counter()) < self._turn_began + TURN_SECONDS:
            return 0.0
        if self._can_pause():
            os.write(self._offers, b"%d\n" % self._pid)
            os.read(self._go, 1)
        self._turn_began = time.perf_counter()
        return self._turn_began - began

    def _can_pause(self) -> bool:
        """Work in the background, as of a data loader, would get ahead during a pause. A port has only one owner.

        A GPU would go on with its queue, and has no memory to spare for a second program.
        """
        threads = [thread for thread in threading.enumerate() if not type(thread).__module__.startswith("tqdm.")]
        if os.getpid() != self._pid or len(threads) > 1 or torch.cuda.is_initialized() or has_children():
            return False
        has_room = MEMORY_FACTOR * memory("VmHWM") < self._machine_memory
        return has_room and not any("socket:[" in file for file in open_files())
