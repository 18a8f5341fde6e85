"""Finds by how much a script's memory grows with each step, which a peak over a few steps does not show."""

from __future__ import annotations

import torch

from ... import malloc
from .imports import memory

MAX_READINGS = 32  # they are spread over the run
MIN_RISES = 3
WARM_UP_STEPS = 2  # in which the optimizer's state and the caches are made
SPAN = 2  # readings over which a rise is taken, since a loader may hand over two batches at once


class Growth:
    def __init__(self) -> None:
        self._readings: list[tuple[int, int, int]] = []  # bytes on the GPU, handed out by malloc, and resident
        self._every = 1  # steps between readings

    def after_step(self, number: int) -> None:
        if number < WARM_UP_STEPS or (number - WARM_UP_STEPS) % self._every:
            return
        on_gpu = torch.cuda.memory_allocated() if torch.cuda.is_initialized() else 0
        self._readings.append((on_gpu, malloc.bytes_in_use(), memory("RssAnon")))
        if len(self._readings) > MAX_READINGS:
            self._readings, self._every = self._readings[::2], 2 * self._every

    def bytes_per_step(self) -> int | None:
        """Returns the lower quartile of the rises, so that a cache which fills now and then does not count."""
        if len(self._readings) < SPAN + MIN_RISES:
            return None
        gpu, *host = (
            sorted(later - earlier for earlier, later in zip(sizes, sizes[SPAN:]))[(len(sizes) - SPAN) // 4]
            for sizes in zip(*self._readings)
        )
        return (max(0, gpu) + max(0, *host)) // (SPAN * self._every)
