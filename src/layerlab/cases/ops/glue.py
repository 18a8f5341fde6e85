"""The small ops between the layers of a chain: relu, softmax, add, cat and center_crop."""

import math
from collections.abc import Callable
from random import Random

from layerlab.cases import values as kinds
from layerlab.cases.onnx.node import Node, NodeLayer, expressible
from layerlab.cases.ops import drawing
from layerlab.cases.ops.base import (
    Independent,
    Op,
    Param,
    Plan,
    Tensor,
    Values,
    broadcast,
    by_name,
    dimension,
    library_rule,
    per_dimension,
    require,
    require_at_least,
)
from layerlab.cases.values import shape_text


def _relu(values: Values) -> Plan:
    return Plan({}, {}, {"output": values["input"]})


def _softmax(values: Values) -> Plan:
    return Plan({"dim": dimension(values, "dim")}, {}, {"output": values["input"]})


def _add(values: Values) -> Plan:
    shape = values["input"]
    other = values["other"] or shape
    output, unequal = broadcast(shape, other)
    library_rule(
        values,
        not unequal,
        "other",
        f"cannot add other ({shape_text(other)}) to an input of {shape_text(shape)}. "
        "Counted from the end, their sizes must be equal or 1",
    )
    return Plan({}, {"other": Tensor(other)}, {"output": output})


def _cat(values: Values) -> Plan:
    shape, other, dim = values["input"], values["other"], dimension(values, "dim")
    require(
        len(other) == len(shape),
        "other",
        f"other ({shape_text(other)}) must have as many dimensions as the input ({shape_text(shape)})",
    )
    fitting = (*shape[:dim], other[dim], *shape[dim + 1 :])
    can_crop = dim < 2 and other[:2] == fitting[:2] and all(a >= b for a, b in zip(shape[2:], other[2:], strict=True))
    library_rule(
        values,
        other == fitting,
        "other",
        f"cannot join the input ({shape_text(shape)}) and other ({shape_text(other)}) along dimension {dim}: "
        "all their other sizes must be equal. "
        + (f"Crop the input first with center_crop size={shape_text(other[2:])}, or set" if can_crop else "Set")
        + f" other={shape_text(fitting)}",
    )
    output = (*shape[:dim], shape[dim] + other[dim], *shape[dim + 1 :])
    return Plan({"dim": dim}, {"other": Tensor(other)}, {"output": output})


def _center_crop(values: Values) -> Plan:
    shape = values["input"]
    require(len(shape) >= 3, "input", "input must be batch x channels, then one or more spatial sizes")
    require_at_least(values, 1, "size")
    size = per_dimension(values, "size", len(shape) - 2)
    require(
        all(new <= old for new, old in zip(size, shape[2:], strict=True)),
        "size",
        f"cannot crop {shape_text(size)} out of an input that is only {shape_text(shape[2:])}. "
        f"Set size to {shape_text(shape[2:])} or less, or make the input larger",
    )
    start = tuple((old - new) // 2 for new, old in zip(size, shape[2:], strict=True))
    return Plan({"start": start, "size": size}, {}, {"output": (*shape[:2], *size)})


def _generate(rng: Random, op: str) -> drawing.Keys:
    sizes = [rng.randint(1, 9) for _ in range(rng.randint(3 if op == "center_crop" else 1, 4))]
    keys, dim = {"input": drawing.shape(sizes)}, rng.randint(-len(sizes), len(sizes))
    if op == "add":
        return keys | drawing.some(rng, other=[drawing.shape(drawing.near(rng, sizes)[rng.randrange(len(sizes)) :])])
    if op == "cat":
        other = drawing.near(rng, sizes)
        other[dim % len(sizes)] = rng.randint(1, 9)
        return keys | {"other": drawing.shape(other), "dim": dim}
    if op == "center_crop":
        return keys | {"size": drawing.shape(rng.randint(1, size + 1) for size in sizes[2:])}
    return keys | (drawing.some(rng, dim=[dim]) if op == "softmax" else {})


def _op(name: str, plan: Callable[[Values], Plan], *extra: Param, independent: Independent = None) -> Op:
    params = by_name(Param("input", kinds.SHAPE, required=True), *extra)
    tensors = tuple(key for key in ("input", "other") if key in params)
    return Op(name, name, params, tensors, plan, libraries=("tensorrt",), independent=independent, generate=_generate)


OPS = [
    _op("relu", _relu, independent="rows"),
    _op("softmax", _softmax, Param("dim", kinds.INTEGER, -1, implied=True)),
    _op("add", _add, Param("other", kinds.SHAPE, implied=True)),
    _op("cat", _cat, Param("other", kinds.SHAPE, required=True), Param("dim", kinds.INTEGER, 1, implied=True)),
    _op(
        "center_crop",
        _center_crop,
        Param("size", kinds.INTEGERS, required=True, per_dimension=True),
        independent="samples",
    ),
]


def _from_softmax(node: Node) -> NodeLayer:
    if node.values.opset >= 13:
        return "softmax", {"dim": node.get("axis", -1)}
    axis, shape = node.get("axis", 1), node.shape()  # before opset 13, softmax covers all dimensions from `axis` on
    return "softmax", {"input": (*shape[:axis], math.prod(shape[axis:]))}


def _from_add(node: Node) -> NodeLayer:
    expressible(node.shape(0) and node.shape(1), "of a single number")
    return "add", {"other": node.shape(1)}


def _from_concat(node: Node) -> NodeLayer:
    expressible(
        len(node.inputs) == 2 and 0 not in (*node.shape(0), *node.shape(1)), "that does not have exactly two tensors"
    )
    return "cat", {"other": node.shape(1), "dim": node.get("axis")}


FROM_ONNX = {"Softmax": _from_softmax, "Add": _from_add, "Concat": _from_concat, "Relu": lambda node: ("relu", {})}
