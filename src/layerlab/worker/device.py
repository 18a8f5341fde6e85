"""The CPU or GPU that a worker runs on, and its one-time set-up."""

from __future__ import annotations

import contextlib
import os

import torch

# The most float64 elements in any one intermediate tensor of a reference.
TILE_ELEMENTS = {"cpu": 2**23, "cuda": 2**28}
BYTES_PER_TILE_ELEMENT = 128  # a backward pass keeps about sixteen intermediates


class Device:
    def __init__(self, kind: str, cores: int) -> None:
        self.kind, self.cores = kind, cores
        self.is_gpu = kind == "cuda"
        major, minor = torch.cuda.get_device_capability() if self.is_gpu else (0, 0)
        self.capability, self.has_tf32 = f"{major}.{minor}" if self.is_gpu else None, major >= 8
        self._cudnn_is_warm = False
        torch.ones(1, device=kind)

    def synchronize(self) -> None:
        if self.is_gpu:
            torch.cuda.synchronize()

    def use_own_stream(self) -> int:
        """Switches permanently from the default CUDA stream to another, and returns its handle (0 on a CPU)."""
        if not self.is_gpu:
            return 0
        self.synchronize()
        if torch.cuda.current_stream() == torch.cuda.default_stream():
            torch.cuda.set_stream(torch.cuda.Stream())
        return torch.cuda.current_stream().cuda_stream

    def memory(self) -> int:
        if self.is_gpu:
            return torch.cuda.get_device_properties(0).total_memory
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def tile_elements(self) -> int:
        return min(TILE_ELEMENTS[self.kind], self.memory() // (2 * BYTES_PER_TILE_ELEMENT))

    def warm_cudnn(self) -> None:
        """Loads cuDNN now, so that loading it does not count towards the first case's first-call time."""
        if self.is_gpu and not self._cudnn_is_warm:
            self._cudnn_is_warm = True
            with contextlib.suppress(RuntimeError):  # a broken cuDNN shows in the cases that use it
                torch.nn.functional.conv2d(*torch.ones(2, 1, 1, 1, 1, device="cuda"))

    def tidy(self) -> None:
        """Empties torch's cache if it holds over half the GPU's memory: cuDNN and cuBLAS cannot allocate from it."""
        if self.is_gpu and torch.cuda.memory_reserved() > self.memory() // 2:
            torch.cuda.empty_cache()
