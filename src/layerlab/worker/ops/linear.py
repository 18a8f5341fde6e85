"""Matrix products."""

from __future__ import annotations

from collections.abc import Iterator

import torch
import torch.nn.functional as F

from ..rounding import Exact
from .base import Function, Op, Results, Shapes, Tensors, Tile, boxes, leading_tiles, serving


def linear(t: Tensors) -> Function:
    weight, bias = t["weight"], t.get("bias")
    return lambda x: F.linear(x, weight, bias)


def linear_reference(r: Exact, t: Tensors) -> Results:
    y = r.stored(t["input"]) @ r.stored(t["weight"]).t()
    return (r.stored(y) + t["bias"] if "bias" in t else y,)


def linear_tiles(shapes: Shapes, elements: int) -> Iterator[Tile]:
    return leading_tiles(shapes, elements, len(shapes["input"]) - 1)


def matmul(t: Tensors) -> Function:
    other = t["other"]
    return lambda x: torch.matmul(x, other)


def matmul_reference(r: Exact, t: Tensors) -> Results:
    return (r.stored(t["input"]) @ r.stored(t["other"]),)


def matmul_tiles(shapes: Shapes, elements: int) -> Iterator[Tile]:
    left, right, output = shapes["input"], shapes["other"], shapes["output"]
    if len(left) == 1 or len(right) == 1:
        yield from leading_tiles(shapes, elements, len(left) - 1)
        return
    cost = left[-1] + right[-1] + left[-1] * right[-1] // left[-2]
    for *batch, rows in boxes(output[:-1], elements // cost):
        own, other = (serving(batch, output[:-2], shape[:-2]) for shape in (left, right))
        yield Tile({"input": (*own, rows), "other": other, "output": (*batch, rows)})


OPS = {
    "linear": Op(linear, linear_reference, linear_tiles, ("matmul_tf32",)),
    "matmul": Op(matmul, matmul_reference, matmul_tiles, ("matmul_tf32",)),
}
