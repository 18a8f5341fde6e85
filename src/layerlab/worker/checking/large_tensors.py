"""Makes the check's large tensors in huge pages. In small ones, the page faults take ten times as long as a copy."""

from __future__ import annotations

import ctypes
import mmap

import torch

MADV_HUGEPAGE = 14  # some builds of Python lack the name
LARGE = 2**22  # elements. malloc reuses the memory of a smaller float64 tensor


def is_large(x: torch.Tensor) -> bool:
    return x.numel() >= LARGE and x.device.type == "cpu" and x.layout == torch.strided


def empty(like: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Where Linux has huge pages turned off, this is an ordinary tensor."""
    x = torch.empty(like.shape, dtype=dtype, device="cpu")
    start, size = x.data_ptr() - x.data_ptr() % mmap.PAGESIZE, x.numel() * x.element_size()
    ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(size), MADV_HUGEPAGE)
    return x


def copied(x: torch.Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Returns a contiguous copy, through which gradients flow."""
    dtype = dtype or x.dtype
    return empty(x, dtype).copy_(x) if is_large(x) else x.to(dtype, memory_format=torch.contiguous_format, copy=True)
