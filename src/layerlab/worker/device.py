"""The CPU or GPU that a worker runs on, and its one-time set-up."""

from __future__ import annotations

import contextlib
import importlib
import os
import resource
from typing import Any

# The most float64 elements in any one intermediate tensor of a reference.
TILE_ELEMENTS = {"cpu": 2**23, "cuda": 2**28}
BYTES_PER_TILE_ELEMENT = 128  # a backward pass keeps about sixteen intermediates
LIMITED_BYTES = 2**32


class Device:
    def __init__(self, kind: str, cores: int, is_idle: bool = False) -> None:
        """An idle device is used by another process, so this one makes no CUDA context."""
        self.kind, self.cores = kind, cores
        self.is_gpu = kind == "cuda"
        self._has_context = self.is_gpu and not is_idle
        major, minor = _torch().cuda.get_device_capability() if self._has_context else (0, 0)
        self.capability, self.has_tf32 = f"{major}.{minor}" if self.is_gpu else None, major >= 8
        self.sharing = 1  # how many workers use its memory
        self._cudnn_is_warm = False
        if not is_idle:
            _torch().ones(1, device=kind)

    def synchronize(self) -> None:
        if self._has_context:
            _torch().cuda.synchronize()

    def use_own_stream(self) -> int:
        """Switches permanently from the default CUDA stream to another, and returns its handle (0 on a CPU)."""
        if not self.is_gpu:
            return 0
        self.synchronize()
        cuda = _torch().cuda
        if cuda.current_stream() == cuda.default_stream():
            cuda.set_stream(cuda.Stream())
        return cuda.current_stream().cuda_stream

    def memory(self) -> int:
        if self.is_gpu:
            return _torch().cuda.get_device_properties(0).total_memory
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def limit_memory(self) -> None:
        """Makes an allocation past LIMITED_BYTES fail. CUDA reserves far more than it uses, so a GPU has no limit."""
        if not self.is_gpu:
            with open("/proc/self/statm") as sizes:
                limit = int(sizes.read().split()[5]) * os.sysconf("SC_PAGE_SIZE") + LIMITED_BYTES
            with contextlib.suppress(ValueError):  # the user's own limit is lower
                resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.getrlimit(resource.RLIMIT_DATA)[1]))

    def tile_elements(self) -> int:
        return min(TILE_ELEMENTS[self.kind], self.memory() // (2 * BYTES_PER_TILE_ELEMENT))

    def warm_cudnn(self) -> None:
        """Loads cuDNN now, so that loading it does not count towards the first case's first-call time."""
        if self.is_gpu and not self._cudnn_is_warm:
            self._cudnn_is_warm = True
            with contextlib.suppress(RuntimeError):  # a broken cuDNN shows in the cases that use it
                _torch().nn.functional.conv2d(*_torch().ones(2, 1, 1, 1, 1, device="cuda"))

    def has_lacked_memory(self) -> bool:
        """Whether an allocation has ever failed. torch then quietly takes, and keeps, a cuDNN plan that needs less."""
        return self._has_context and _torch().cuda.memory_stats_as_nested_dict()["num_ooms"] > 0

    def has_room_to_keep(self) -> bool:
        """Whether tensors may stay on the GPU until they are timed: they get a quarter of this worker's share."""
        return self._has_context and _bytes("allocated") < self.memory() // (4 * self.sharing)

    def tidy(self) -> None:
        """Empties torch's cache if it holds over half this worker's share: cuDNN and cuBLAS cannot allocate from it."""
        if self._has_context and _bytes("reserved") - _bytes("allocated") > self.memory() // (2 * self.sharing):
            _torch().cuda.empty_cache()


def _bytes(which: str) -> int:
    """torch.cuda.memory_allocated() flattens and sorts every statistic first."""
    return _torch().cuda.memory_stats_as_nested_dict()[f"{which}_bytes"]["all"]["current"]


def _torch() -> Any:
    """A worker that only starts programs never imports torch."""
    return importlib.import_module("torch")
