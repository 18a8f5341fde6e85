"""The device of one worker, and what is set up on it once."""

from __future__ import annotations

import contextlib
import os

import torch

# Float64 elements that a reference may hold at once, for each of its intermediates.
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
        """Leaves the default stream for good, and gives the new one's handle."""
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
        """Loads cuDNN, so that its loading is not the first-call time of whichever case comes first."""
        if self.is_gpu and not self._cudnn_is_warm:
            self._cudnn_is_warm = True
            with contextlib.suppress(RuntimeError):  # a broken cuDNN shows in the cases that use it
                torch.nn.functional.conv2d(*torch.ones(2, 1, 1, 1, 1, device="cuda"))

    def tidy(self) -> None:
        """Gives back what a large case left cached: cuDNN and cuBLAS cannot allocate from torch's cache."""
        if self.is_gpu and torch.cuda.memory_reserved() > self.memory() // 2:
            torch.cuda.empty_cache()
