"""Finds how much memory each distinct call of a script takes, to show where a rise in its peak lies.

A call takes its workspace while it runs, and the tensors that it was the first to write for as long as they live.
"""

from __future__ import annotations

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_flatten

from ... import malloc
from ..inside.imports import memory
from ..inside.process import Process
from ..journal import CallMemory
from . import tensors
from .meter import Meter

MIN_BYTES = 2**16  # a smaller tensor is not followed
MIN_SHARE = 0.002  # of the peak; calls that take less are left out
NEW_PEAK = 1.01  # times the last one; counting the live tensors at every rise would take quadratic time
RESET_PEAK = "5"  # as /proc/self/clear_refs takes it


class _Usage:
    """The memory of the host, or of the GPU."""

    def __init__(self, is_gpu: bool) -> None:
        self.is_gpu, self.peak = is_gpu, 0
        self.made: dict[int, dict[Any, int]] = defaultdict(dict)  # by call, the size of each storage
        self.followed: set[Any] = set()  # all of those storages, as weak references
        self.most: Counter[int] = Counter()
        self.at_peak: dict[int, int] = {}

    def reset_peak(self) -> None:
        if self.is_gpu:
            torch.cuda.reset_peak_memory_stats()
            return
        with contextlib.suppress(OSError), open("/proc/self/clear_refs", "w") as file:  # a sandbox may lack it
            file.write(RESET_PEAK)

    def read(self) -> tuple[int, int]:
        """The bytes in use now, and at most since the reset."""
        if self.is_gpu:
            return torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()
        files = memory("RssFile")
        return memory("VmRSS") - files, memory("VmHWM") - files

    def add(self, number: int, outputs: list[torch.Tensor], before: int, peak: int) -> None:
        storages = (x.untyped_storage() for x in outputs if tensors.is_plain(x) and x.is_cuda == self.is_gpu)
        sizes = {StorageWeakRef(storage): storage.nbytes() for storage in storages if storage.nbytes() >= MIN_BYTES}
        new = {storage: size for storage, size in sizes.items() if storage not in self.followed}
        self.made[number] |= new
        self.followed.update(new)
        taken = self._held_by(number) + max(0, peak - before - sum(new.values()))
        self.most[number] = max(self.most[number], taken)
        if peak > NEW_PEAK * self.peak:
            self.peak, self.at_peak = peak, {call: self._held_by(call) for call in self.made} | {number: taken}

    def _held_by(self, number: int) -> int:
        for freed in [storage for storage in self.made[number] if storage.expired()]:
            del self.made[number][freed]
            self.followed.remove(freed)
        return sum(self.made[number].values())


class MemoryProfiler(Meter):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.host, self.gpu = _Usage(is_gpu=False), _Usage(is_gpu=True)
        malloc.give_back_freed_blocks(MIN_BYTES)

    @contextlib.contextmanager
    def measuring(self, number: int, given: list[torch.Tensor]) -> Iterator[list[Any]]:
        usage, results = self.gpu if any(x.is_cuda for x in given) else self.host, list[Any]()
        usage.reset_peak()
        before, old_peak = usage.read()
        yield results
        after, peak = usage.read()
        outputs = [value for value in tree_flatten(results)[0] if isinstance(value, torch.Tensor)]
        usage.add(number, outputs, before, peak if peak > old_peak else after)

    def finish(self) -> None:
        usage = self.gpu if self.gpu.peak else self.host
        rows = [
            self.described[number] | {"most": most, "at_peak": usage.at_peak.get(number, 0)}
            for number, most in usage.most.items()
            if most > MIN_SHARE * usage.peak
        ]
        self.journal.add(CallMemory(rows))
