"""What a call's values say about it before any reference is computed."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable
from typing import Literal

import torch

from ...checking.reference import as_real
from .tensors import is_plain

Kind = Literal["finite", "inf", "NaN"]
HUGE = 1e15  # the product of two larger values is near the end of float32, in which kernels add


def kind_of(tensors: Iterable[torch.Tensor]) -> Kind:
    """The worst kind of value in them."""
    return kind_by(largest(tensors))


def kind_by(size: float) -> Kind:
    return "NaN" if math.isnan(size) else "inf" if math.isinf(size) else "finite"


def largest(tensors: Iterable[torch.Tensor]) -> float:
    """The largest absolute value in them, or NaN if there is one. It waits for the GPU."""
    found: list[float] = []
    on_gpu: dict[torch.device, list[torch.Tensor]] = {}
    for x in filter(_is_readable, tensors):
        x = as_real(x.detach() if x.requires_grad else x)
        if x.is_cuda:
            on_gpu.setdefault(x.device, []).extend(x.aminmax())
        elif x.element_size() > 2:  # older releases lack it for 16 bits
            low, high = x.aminmax()
            found += low.item(), high.item()
        else:
            found += x.min().item(), x.max().item()
    for ends in on_gpu.values():
        found += torch.stack(ends).tolist()
    return math.nan if any(map(math.isnan, found)) else max(map(abs, found)) if found else 0.0


def has_huge(tensors: Iterable[torch.Tensor]) -> bool:
    """Whether they are so large that a right kernel may overflow. The lowest values, as in a mask, do not count."""
    large = (x.detach() for x in tensors if not largest([x]) <= HUGE / 2)
    sizes = ((x.abs(), torch.finfo(x.dtype).max / 2) for x in large)
    return any(bool(((size > HUGE) & (size < limit)).any()) for size, limit in sizes if limit > HUGE)


def _is_readable(x: torch.Tensor) -> bool:
    return is_plain(x) and _is_read(x.dtype) and x.numel() > 0


@functools.cache
def _is_read(dtype: torch.dtype) -> bool:
    return (dtype.is_floating_point or dtype.is_complex) and not re.search("float[48]", str(dtype))
