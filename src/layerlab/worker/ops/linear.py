"""The fully connected layer."""

from __future__ import annotations

from collections.abc import Iterator

import torch.nn.functional as F

from ..rounding import Exact
from .base import Function, Op, Results, Shapes, Tensors, Tile, leading_tiles


def linear(t: Tensors) -> Function:
    weight, bias = t["weight"], t.get("bias")
    return lambda x: F.linear(x, weight, bias)


def linear_reference(r: Exact, t: Tensors) -> Results:
    y = r.stored(t["input"]) @ r.stored(t["weight"]).t()
    return (r.stored(y) + t["bias"] if "bias" in t else y,)


def linear_tiles(shapes: Shapes, elements: int) -> Iterator[Tile]:
    return leading_tiles(shapes, elements, len(shapes["input"]) - 1)


OPS = {"linear": Op(linear, linear_reference, linear_tiles, ("matmul_tf32",))}
