"""Reads the ONNX nodes that are no layer of ours as torch's operators."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from layerlab.cases.onnx.node import Node, NodeLayer, expressible
from layerlab.importers.onnx import moving

_POSITIVE, _BELOW_ONE = {"range": "0.5:2"}, {"range": "-0.9:0.9"}
_DOMAINS: dict[str, dict[str, str]] = {
    **dict.fromkeys(["Sqrt", "Log", "Reciprocal"], _POSITIVE),
    **dict.fromkeys(["Asin", "Acos", "Atanh"], _BELOW_ONE),
    "Acosh": {"range": "1.1:4"},
}
_UNARY = {
    **{name: name.lower() for name in (*_DOMAINS, "Abs", "Neg", "Exp", "Erf", "Floor", "Ceil", "Round", "Sign")},
    **{name: name.lower() for name in ("Sin", "Cos", "Tan", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "IsNaN")},
    **{name: name.lower() for name in ("Sigmoid", "Softplus", "Mish", "HardSwish", "Selu", "Relu")},
    "Not": "logical_not",
    "Identity": "clone",
}
_BINARY = {
    **{name: f"{name.lower()}.Tensor" for name in ("Add", "Sub", "Mul")},
    "Equal": "eq.Tensor",
    "Less": "lt.Tensor",
    "Greater": "gt.Tensor",
    "LessOrEqual": "le.Tensor",
    "GreaterOrEqual": "ge.Tensor",
    "Min": "minimum",
    "Max": "maximum",
    "And": "logical_and",
    "Or": "logical_or",
    "Xor": "logical_xor",
    "Sum": "add.Tensor",
    "MatMul": "matmul",
}
_REDUCTIONS = {"ReduceMean": "mean.dim", "ReduceSum": "sum.dim_IntList", "ReduceMax": "amax", "ReduceMin": "amin"}


def _unary(name: str, node: Node) -> NodeLayer:
    return f"aten.{name}", {"self": node.operand(0, **_DOMAINS.get(node.op_type, {}))}


def _binary(name: str, node: Node) -> NodeLayer:
    expressible(len(node.inputs) == 2, "that does not have exactly two tensors")
    return f"aten.{name}", {"self": node.operand(0), "other": node.operand(1)}


def _div(node: Node) -> NodeLayer:
    if "float" in node.dtype():
        return "aten.div.Tensor", {"self": node.operand(0), "other": node.operand(1, **_POSITIVE)}
    return "aten.div.Tensor_mode", {"self": node.operand(0), "other": node.operand(1), "rounding_mode": "trunc"}


def _pow(node: Node) -> NodeLayer:
    exponent = node.operand(1)
    expressible("float" in node.dtype(), "of whole numbers")
    if "mean" in exponent.values and len(exponent.shape) <= len(node.shape()) and math.prod(exponent.shape) == 1:
        number = float(exponent.values["mean"])
        base = node.operand(0) if number.is_integer() else node.operand(0, **_POSITIVE)
        return "aten.pow.Tensor_Scalar", {"self": base, "exponent": number}
    expressible(node.dtype(0) == node.dtype(1), "with an exponent of another dtype")
    return "aten.pow.Tensor_Tensor", {"self": node.operand(0, **_POSITIVE), "exponent": exponent}


def _reduce(name: str, node: Node) -> NodeLayer:
    axes = node.constant(1, "axes", [])
    expressible(not node.get("noop_with_empty_axes") or axes, "over no axes")
    expressible(node.shape() and 0 not in node.shape(), "of a scalar or of an empty tensor")
    expressible("float" in node.dtype() or node.op_type != "ReduceMean", "of whole numbers")
    keys = {
        "self": node.operand(),
        "dim": axes or list(range(len(node.shape()))),
        "keepdim": bool(node.get("keepdims", 1)),
    }
    return f"aten.{name}", keys | (_same_dtype(node) if node.op_type == "ReduceSum" else {})


def _same_dtype(node: Node) -> dict[str, Any]:
    """torch would add smaller integers up as int64."""
    return {} if "float" in node.dtype() or node.dtype() == "int64" else {"arg.dtype": node.dtype()}


def _extreme(name: str, node: Node) -> NodeLayer:
    return f"aten.{name}", {
        "self": node.operand(),
        "dim": node.get("axis", 0),
        "keepdim": bool(node.get("keepdims", 1)),
    }


def _log_softmax(node: Node) -> NodeLayer:
    axis, rank = node.get("axis", -1 if node.values.opset >= 13 else 1), len(node.shape())
    expressible(node.values.opset >= 13 or axis % rank == rank - 1, "over several dimensions")
    return "aten.log_softmax.int", {"self": node.operand(), "dim": axis}


def _clip(node: Node) -> NodeLayer:
    ends = {"min": node.constant(1, "min"), "max": node.constant(2, "max")}
    ends = {key: end[0] if isinstance(end, list) else end for key, end in ends.items() if end is not None}
    return "aten.clamp" if ends else "aten.clone", {"self": node.operand(), **ends}


def _cast(node: Node) -> NodeLayer:
    node.ignore("to", "saturate", "round_mode")
    dtype = node.values.dtype(node.outputs[0])
    expressible(dtype in ("float32", "float16", "bfloat16", "float64", "int64", "int32", "bool"), f"to {dtype}")
    return "aten._to_copy", {"self": node.operand(), "arg.dtype": dtype}


def _cumsum(node: Node) -> NodeLayer:
    axis = node.constant(1, "axis")
    return "aten.cumsum", {
        "self": node.operand(),
        "dim": axis[0] if isinstance(axis, list) else axis,
        **_same_dtype(node),
    }


def _where(node: Node) -> NodeLayer:
    condition = replace(node.operand(0), values={})
    return "aten.where.self", {"self": node.operand(1), "other": node.operand(2), "condition": condition}


def _with_attribute(name: str, key: str, attribute: str, default: object, node: Node) -> NodeLayer:
    return f"aten.{name}", {"self": node.operand(), key: node.get(attribute, default)}


OPERATORS: dict[str, Callable[[Node], NodeLayer]] = {
    **{node: partial(_unary, name) for node, name in _UNARY.items()},
    **{node: partial(_binary, name) for node, name in _BINARY.items()},
    **{node: partial(_reduce, name) for node, name in _REDUCTIONS.items()},
    **{node: partial(_extreme, node.lower()) for node in ("ArgMax", "ArgMin")},
    "LeakyRelu": partial(_with_attribute, "leaky_relu", "negative_slope", "alpha", 0.01),
    "Elu": partial(_with_attribute, "elu", "alpha", "alpha", 1.0),
    "Gelu": partial(_with_attribute, "gelu", "approximate", "approximate", "none"),
    "Div": _div,
    "Pow": _pow,
    "LogSoftmax": _log_softmax,
    "Clip": _clip,
    "Cast": _cast,
    "CumSum": _cumsum,
    "Where": _where,
    **moving.OPERATORS,
}
