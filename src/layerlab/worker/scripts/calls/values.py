"""What a call's values say about it before any reference is computed."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Literal

import torch

from ...checking.reference import is_inexact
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
    found, on_gpu = list[float](), dict[torch.device, list[torch.Tensor]]()
    for x in _readable(tensors):
        x = torch.view_as_real(x.resolve_conj()) if x.is_complex() else x
        if x.is_cuda:
            on_gpu.setdefault(x.device, []).extend(x.aminmax())
        else:
            found += x.min().item(), x.max().item()
    for ends in on_gpu.values():
        found += torch.stack(ends).tolist()
    return math.nan if any(map(math.isnan, found)) else max(map(abs, found), default=0.0)


def has_huge(tensors: Iterable[torch.Tensor]) -> bool:
    """Whether they are so large that a right kernel may overflow. The lowest values, as in a mask, do not count."""
    sizes = ((x.abs(), torch.finfo(x.dtype).max / 2) for x in _readable(tensors) if not largest([x]) <= HUGE / 2)
    return any(bool(((size > HUGE) & (size < limit)).any()) for size, limit in sizes if limit > HUGE)


def _readable(tensors: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    plain = [x for x in tensors if is_plain(x) and is_inexact(x) and x.numel() and x.element_size() > 1]
    return [x.detach() if x.requires_grad else x for x in plain]
