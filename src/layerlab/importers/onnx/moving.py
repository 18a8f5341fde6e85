"""Reads the ONNX nodes that only move or pick elements as torch's operators."""

import math
from collections.abc import Callable
from dataclasses import replace

from layerlab.cases.onnx.node import Node, NodeLayer, Operand, expressible


def _reshape(node: Node) -> NodeLayer:
    node.ignore(1, "axes", "axis", "allowzero")
    return "aten.reshape", {"self": node.operand(), "shape": node.output}


def _expand(node: Node) -> NodeLayer:
    return "aten.expand_copy", {"self": node.operand(), "size": node.output}


def _transpose(node: Node) -> NodeLayer:
    return "aten.permute_copy", {"self": node.operand(), "dims": node.get("perm", [*range(len(node.shape()))][::-1])}


def _concat(node: Node) -> NodeLayer:
    return "aten.cat", {"tensors": list(map(node.operand, range(len(node.inputs)))), "dim": node.get("axis")}


def _split(node: Node) -> NodeLayer:
    node.ignore(1, "split", "num_outputs")
    axis = node.get("axis", 0)
    sizes = [node.values.shape(name)[axis] for name in node.outputs]
    return "aten.split_with_sizes_copy", {"self": node.operand(), "split_sizes": sizes, "dim": axis}


def _slice(node: Node) -> NodeLayer:
    starts, ends, shape = node.constant(1, "starts"), node.constant(2, "ends"), node.shape()
    axes, steps = node.constant(3, "axes", range(len(starts))), node.constant(4, "steps", [1] * len(starts))
    kept = {axis: range(shape[axis])[a:b:step] for axis, a, b, step in zip(axes, starts, ends, steps, strict=True)}
    cuts = {axis: indices for axis, indices in kept.items() if indices != range(shape[axis])} or {0: range(shape[0])}
    expressible(all(len(kept[axis]) == node.output[axis] for axis in kept), "that starts before its input")
    if all(indices == range(shape[axis])[::-1] for axis, indices in cuts.items()):
        return "aten.flip", {"self": node.operand(), "dims": list(cuts)}
    expressible(len(cuts) == 1 and min(steps) > 0, "along several axes, or backwards")
    ((axis, cut),) = cuts.items()
    keys = {"dim": axis, "start": cut.start, "end": cut.stop, "step": cut.step if cut.step > 1 else None}
    return "aten.slice_copy.Tensor", {"self": node.operand(), **keys}


def _indices(node: Node, size: int, shape: tuple[int, ...] | None = None) -> Operand:
    return Operand(1, node.shape(1) if shape is None else shape, "int64", {"range": f"0:{size}"})


def _gather(node: Node) -> NodeLayer:
    shape = node.shape()
    axis = node.get("axis", 0) % len(shape)
    if not node.shape(1) and node.inputs[1] in node.values.constants:
        return "aten.select_copy.int", {"self": node.operand(), "dim": axis, "index": node.constant(1, "index")}
    if (axis, len(shape)) == (0, 2):
        return "aten.embedding", {"weight": node.operand(), "indices": _indices(node, shape[0])}
    return "aten.index.Tensor", {"self": node.operand(), "indices": [*["none"] * axis, _indices(node, shape[axis])]}


def _gather_elements(node: Node) -> NodeLayer:
    axis = node.get("axis", 0)
    return "aten.gather", {"self": node.operand(), "dim": axis, "index": _indices(node, node.shape()[axis])}


def _coordinates(node: Node) -> list[Operand]:
    """ONNX keeps an element's coordinates side by side in one tensor, and torch takes a tensor for each."""
    *places, count = node.shape(1)
    return [_indices(node, size, tuple(places)) for size in node.shape()[:count]]


def _scatter_nd(node: Node) -> NodeLayer:
    expressible((reduction := node.get("reduction", "none")) in ("none", "add"), f"with the reduction {reduction}")
    keys = {"indices": _coordinates(node), "values": node.operand(2), "accumulate": reduction == "add" or None}
    return "aten.index_put", {"self": node.operand(), **keys}


def _pad(node: Node) -> NodeLayer:
    rank, pads, value = len(node.shape()), node.constant(1, "pads"), node.constant(2, "value", 0)
    axes = [axis % rank for axis in node.constant(3, "axes", range(rank))]
    ends = dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))
    first = min((axis for axis, padding in ends.items() if any(padding)), default=rank - 1)
    amounts = [amount for axis in reversed(range(first, rank)) for amount in ends.get(axis, (0, 0))]
    cropped = {axis: -sum(min(0, n) for n in padding) for axis, padding in ends.items()}
    expressible(all(count <= node.shape()[axis] for axis, count in cropped.items()), "that crops too much")
    if (mode := node.get("mode", "constant")) == "constant":
        value = value[0] if isinstance(value, list) else value
        return "aten.constant_pad_nd", {"self": node.operand(), "pad": amounts, "value": value or None}
    is_usual = first in (1, 2) and rank - first <= 3 and "float" in node.dtype() and min(amounts) >= 0
    expressible(is_usual and max(amounts) < min(node.shape()[first:]), f"with the mode {mode} in these dimensions")
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    return "aten.pad", {"self": node.operand(), "pad": amounts, "mode": mode}


def _nonzero(node: Node) -> NodeLayer:
    expressible(node.shape() and math.prod(node.shape()), "of a scalar or of an empty tensor")
    return "aten.nonzero", {"self": replace(node.operand(), values={})}


OPERATORS: dict[str, Callable[[Node], NodeLayer]] = {
    **dict.fromkeys(["Reshape", "Flatten", "Squeeze", "Unsqueeze"], _reshape),
    "Expand": _expand,
    "Transpose": _transpose,
    "Concat": _concat,
    "Split": _split,
    "Slice": _slice,
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": lambda node: ("aten.index.Tensor", {"self": node.operand(), "indices": _coordinates(node)}),
    "ScatterND": _scatter_nd,
    "Pad": _pad,
    "NonZero": _nonzero,
}
