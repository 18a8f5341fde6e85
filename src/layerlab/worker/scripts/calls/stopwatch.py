"""Adds up how long a program's calls take, without making a GPU program wait."""

from __future__ import annotations

import contextlib
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

import torch

Key = tuple[Any, ...]  # a recorded call's number or None, whether it is on a GPU, and what tells it from other calls


class _OnHost:
    """It surrounds every call, and as a generator it would cost as much as a small one."""

    def __init__(self, add: Callable[[Key, float], None], key: Key) -> None:
        self._add, self._key = add, key

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, error: Any, *_: Any) -> None:
        if error is None:
            self._add(self._key, time.perf_counter() - self._began)


class Stopwatch:
    """Each distinct call counts at its shortest time, since its first one also loads and chooses kernels."""

    def __init__(self) -> None:
        self._shortest: dict[Key, float] = {}
        self._calls: dict[Key, int] = defaultdict(int)
        self._waiting: deque[tuple[Key, Any, Any]] = deque()

    def timing(self, number: int | None, like: torch.Tensor, *what: Any) -> contextlib.AbstractContextManager[None]:
        if like.is_meta or (like.is_cuda and torch.cuda.is_current_stream_capturing()):
            return contextlib.nullcontext()
        return self._on_gpu((number, True, *what)) if like.is_cuda else _OnHost(self._add, (number, False, *what))

    @contextlib.contextmanager
    def _on_gpu(self, key: Key) -> Iterator[None]:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        yield
        end.record()
        self._waiting.append((key, start, end))
        self._collect()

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
