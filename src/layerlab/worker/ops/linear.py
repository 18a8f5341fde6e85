"""Matrix products."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F

from ..checking.rounding import Exact
from .base import (
    PRODUCT_SWITCHES,
    Call,
    Function,
    Inexpressible,
    Op,
    Results,
    Shapes,
    Tensors,
    Tile,
    boxes,
    leading_tiles,
    serving,
)

if TYPE_CHECKING:
    from ..backends.trt_network import Network, Node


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
        first, other = (serving(batch, output[:-2], shape[:-2]) for shape in (left, right))
        yield Tile({"input": (*first, rows), "other": other, "output": (*batch, rows)})


def _read_linear(input: Any, weight: Any, bias: Any = None) -> Call:
    out_features, in_features = weight.shape
    if bias is not None and bias.shape != (out_features,):
        raise Inexpressible("that adds more than a bias")
    params = {"in_features": in_features, "out_features": out_features, "bias": bias is not None}
    return Call("linear", params, {"input": input, "weight": weight, "bias": bias})


def _read_addmm(input: Any, mat1: Any, mat2: Any, beta: float = 1, alpha: float = 1) -> Call:
    """Reads addmm as a linear layer. torch's linear calls addmm, and so does GPT-2, with a transposed weight."""
    if (beta, alpha) != (1, 1):
        raise Inexpressible("with alpha or beta")
    return _read_linear(mat1, mat2.t(), input)


def _read_matmul(input: Any, other: Any = None, mat2: Any = None) -> Call:
    other = mat2 if other is None else other
    return Call("matmul", {"other": other.shape}, {"input": input, "other": other})


def linear_tensorrt(n: Network, x: Node, t: Tensors, output: Sequence[int]) -> Node:
    y = n.product(x, n.constant(t["weight"], 2), transposed=True)
    return n.unfolded(n.combine("SUM", y, t["bias"]) if "bias" in t else y, output)


def matmul_tensorrt(n: Network, x: Node, t: Tensors, output: Sequence[int]) -> Node:
    other = n.input(t["other"])
    return n.unfolded(n.product(x, n.reshape(other, (len(t["other"]), 1)) if t["other"].dim() == 1 else other), output)


OPS = {
    "linear": Op(linear, linear_reference, linear_tiles, PRODUCT_SWITCHES),
    "matmul": Op(matmul, matmul_reference, matmul_tiles, PRODUCT_SWITCHES),
}
READERS = {
    "linear": _read_linear,
    "addmm": _read_addmm,
    **dict.fromkeys(["matmul", "__matmul__", "mm", "bmm"], _read_matmul),
    "__rmatmul__": lambda right, left: _read_matmul(left, right),
}
TENSORRT = {"linear": linear_tensorrt, "matmul": matmul_tensorrt}
