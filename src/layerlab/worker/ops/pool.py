"""Max and average pooling."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F

from ..rounding import Exact
from .base import Function, Op, Results, Shapes, Tensors, Tile, leading_tiles

Sizes = list[int]


def max_pool(t: Tensors, **options: Any) -> Function:
    function = getattr(F, f"max_pool{len(options['stride'])}d")
    return lambda x: function(x, **options)


def max_pool_reference(
    r: Exact, t: Tensors, kernel_size: Sizes, stride: Sizes, padding: Sizes, dilation: Sizes, ceil_mode: bool
) -> Results:
    """Among equal values the first gets the gradient."""
    x, n = r.scattered(t["input"], _overlap(kernel_size, stride)), len(stride)
    for dim in reversed(range(-n, 0)):
        places = taps(x, dim, kernel_size[dim], stride[dim], padding[dim], dilation[dim], ceil_mode)
        outside = ((places < 0) | (places >= x.shape[dim])).view(*places.shape, *[1] * (-dim - 1))
        windows = _taken(x, dim, places).masked_fill(outside, -math.inf)
        x = windows.gather(dim, windows.detach().argmax(dim, keepdim=True)).squeeze(dim)
    return (x,)


def avg_pool(t: Tensors, divisor_override: int | None, **options: Any) -> Function:
    function = getattr(F, f"avg_pool{len(options['stride'])}d")
    if divisor_override:
        options["divisor_override"] = divisor_override
    return lambda x: function(x, **options)


def avg_pool_reference(
    r: Exact,
    t: Tensors,
    kernel_size: Sizes,
    stride: Sizes,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Results:
    x = r.scattered(t["input"], _overlap(kernel_size, stride))
    for dim in range(-len(stride), 0):
        size = x.shape[dim]
        places = taps(x, dim, kernel_size[dim], stride[dim], padding[dim], 1, ceil_mode)
        inside = (places >= 0) & (places < size)
        counted = places < size + padding[dim] if count_include_pad else inside
        trailing = [1] * (-dim - 1)
        x = _taken(x, dim, places).masked_fill(~inside.view(*places.shape, *trailing), 0).sum(dim)
        if not divisor_override:
            x = x / counted.sum(1).view(-1, *trailing)
    return (r.stored(x) / (divisor_override or 1),)


def taps(x: torch.Tensor, dim: int, kernel: int, stride: int, padding: int, gap: int, ceil_mode: bool) -> torch.Tensor:
    """For each window along a dimension, the places that it covers. Some lie outside the input."""
    size = x.shape[dim]
    last = size + padding - (gap * (kernel - 1) + 1)
    if ceil_mode:
        last = min(last + stride - 1, size - 1)
    starts = torch.arange(-padding, last + 1, stride, device=x.device)
    return starts[:, None] + gap * torch.arange(kernel, device=x.device)


def pool_tiles(shapes: Shapes, elements: int, kernel_size: Sizes, stride: Sizes, **_: Any) -> Iterator[Tile]:
    return leading_tiles(shapes, elements // max(kernel_size), len(shapes["input"]) - len(stride))


def _taken(x: torch.Tensor, dim: int, places: torch.Tensor) -> torch.Tensor:
    return x.index_select(dim, places.clamp(0, x.shape[dim] - 1).flatten()).unflatten(dim, places.shape)


def _overlap(kernel_size: Sizes, stride: Sizes) -> int:
    return math.prod(-(-kernel // step) for kernel, step in zip(kernel_size, stride))


OPS = {
    "max_pool": Op(max_pool, max_pool_reference, pool_tiles),
    "avg_pool": Op(avg_pool, avg_pool_reference, pool_tiles),
}
