"""Adds up how long a program's calls take, without making a GPU program wait."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import torch

Key = tuple[Any, ...]  # a recorded call's number or None, whether it is on a GPU, and what tells it from other calls


class Stopwatch:
    """Each distinct call counts at its shortest time, since its first one also loads and chooses kernels."""

    def __init__(self) -> None:
        self._shortest: dict[Key, float] = {}
        self._calls: dict[Key, int] = defaultdict(int)
        self._waiting: deque[tuple[Key, Any, Any]] = deque()

    @contextlib.contextmanager
    def timing(self, number: int | None, like: torch.Tensor, *what: Any) -> Iterator[None]:
        key = (number, like.is_cuda, *what)
        if like.is_meta or (like.is_cuda and torch.cuda.is_current_stream_capturing()):
            yield
        elif like.is_cuda:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            yield
            end.record()
            self._waiting.append((key, start, end))
            self._collect()
        else:
            began = time.perf_counter()
            yield
            self._add(key, time.perf_counter() - began)

    def totals(self) -> list[tuple[int | None, bool, float]]:
        """Returns (number, whether on a GPU, seconds). The number is None for work that was not recorded."""
        with contextlib.suppress(RuntimeError):  # after a CUDA fault, what was collected is kept
            for _, _, end in self._waiting:
                end.synchronize()
            self._collect()
        seconds: dict[Key, float] = defaultdict(float)
        for key, shortest in self._shortest.items():
            seconds[key[:2]] += shortest * self._calls[key]
        return [(number, on_gpu, total) for (number, on_gpu), total in seconds.items()]

    def _collect(self) -> None:
        with contextlib.suppress(IndexError):  # another thread took the last one
            while self._waiting[0][2].query():
                key, start, end = self._waiting.popleft()
                end.synchronize()
                self._add(key, start.elapsed_time(end) / 1000)

    def _add(self, key: Key, seconds: float) -> None:
        self._calls[key] += 1
        self._shortest[key] = min(seconds, self._shortest.get(key, seconds))
