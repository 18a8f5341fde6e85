"""Each ONNX operator as one of our ops and its keys."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from onnx import helper

from layerlab.importers.onnx_shapes import Values

Layer = tuple[str, dict[str, Any]]


class Inexpressible(Exception):
    """Its text completes the operator's name."""


class Node:
    def __init__(self, node: Any, values: Values) -> None:
        self.values, self.inputs, self.outputs = values, list(node.input), list(node.output)
        given = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        self._attributes = {name: v.decode() if isinstance(v, bytes) else v for name, v in given.items()}

    def get(self, attribute: str, default: Any = None) -> Any:
        value = self._attributes.get(attribute, default)
        return float(f"{value:.6g}") if isinstance(value, float) else value  # it was stored as float32

    def has(self, place: int) -> bool:
        return place < len(self.inputs) and bool(self.inputs[place])

    def shape(self, place: int = 0) -> tuple[int, ...]:
        return self.values.shape(self.inputs[place])

    @property
    def output(self) -> tuple[int, ...]:
        return self.values.shape(self.outputs[0])


def _require(holds: object, what: str) -> None:
    if not holds:
        raise Inexpressible(what)


def _window(node: Node, kernel: tuple[int, ...], transposed: bool = False) -> dict[str, Any]:
    count = len(kernel)
    _require(1 <= count <= 3, "with more than three dimensions")
    stride, dilation = node.get("strides", [1] * count), node.get("dilations", [1] * count)
    pads, auto = node.get("pads", [0] * 2 * count), node.get("auto_pad", "NOTSET")
    if auto.startswith("SAME") or node.get("output_shape"):
        small, large = (node.shape(), node.output) if transposed else (node.output, node.shape())
        extra = node.get("output_padding", [0] * count)
        sizes = zip(small[2:], large[2:], stride, dilation, kernel, extra, strict=True)
        totals = [max(0, (few - 1) * s + d * (k - 1) + 1 + e - many) for few, many, s, d, k, e in sizes]
        before = [total // 2 if auto == "SAME_UPPER" else total - total // 2 for total in totals]
        pads = [*before, *(total - first for total, first in zip(totals, before, strict=True))]
    return {
        "kernel_size": kernel,
        "stride": stride,
        "dilation": dilation,
        "padding": pads[:count],
        "post_padding": pads[count:],
    }


def _conv(node: Node) -> Layer:
    (out_channels, _, *kernel), groups = node.shape(1), node.get("group", 1)
    keys = _window(node, tuple(kernel)) | {"out_channels": out_channels, "groups": groups, "bias": node.has(2)}
    return f"conv{len(kernel)}d", keys


def _conv_transpose(node: Node) -> Layer:
    (_, width, *kernel), groups = node.shape(1), node.get("group", 1)
    keys = _window(node, tuple(kernel), transposed=True) | {"output_padding": node.get("output_padding")}
    return f"conv_transpose{len(kernel)}d", keys | {
        "out_channels": width * groups,
        "groups": groups,
        "bias": node.has(2),
    }


def _pool(name: str, node: Node) -> Layer:
    keys = _window(node, tuple(node.get("kernel_shape")))
    _require(keys.pop("post_padding") == keys["padding"], "with uneven padding")
    if name == "avg_pool":
        _require(max(keys.pop("dilation")) == 1, "with dilation")
        keys["count_include_pad"] = bool(node.get("count_include_pad")) or not any(keys["padding"])
    return f"{name}{len(keys['kernel_size'])}d", keys | {"ceil_mode": bool(node.get("ceil_mode"))}


def _global_pool(name: str, node: Node) -> Layer:
    return f"{name}{len(node.shape()) - 2}d", {"kernel_size": node.shape()[2:]}


def _gemm(node: Node) -> Layer:
    _require((node.get("alpha", 1), node.get("beta", 1)) == (1, 1), "with alpha or beta")
    rows, features = node.shape()[:: -1 if node.get("transA") else 1]
    width = node.shape(1)[0 if node.get("transB") else 1]
    _require(not node.has(2) or math.prod(node.shape(2)[:-1]) == 1, "that adds more than a bias")
    keys = {"input": (rows, features), "input.strides": (1, rows) if node.get("transA") else None}
    return "linear", keys | {
        "out_features": width,
        "bias": node.has(2),
        "weight.strides": None if node.get("transB") else (1, width),
    }


def _matmul(node: Node) -> Layer:
    if node.inputs[1] in node.values.weights and len(node.shape(1)) == 2:
        return "linear", {"out_features": node.shape(1)[1], "bias": False}
    return "matmul", {"other": node.shape(1)}


def _eps(node: Node) -> dict[str, Any]:
    return {"eps": node.get("epsilon", 1e-5)}


def _layer_norm(op: str, node: Node) -> Layer:
    bias = {"bias": node.has(2)} if op == "layer_norm" else {}
    return op, {"normalized_shape": node.shape()[node.get("axis", -1) :], **bias, **_eps(node)}


def _softmax(node: Node) -> Layer:
    if node.values.opset >= 13:
        return "softmax", {"dim": node.get("axis", -1)}
    axis, shape = node.get("axis", 1), node.shape()  # it was over all the dimensions from this one on
    return "softmax", {"input": (*shape[:axis], math.prod(shape[axis:]))}


def _recurrent(op: str, node: Node) -> Layer:
    usual = {"lstm": ["sigmoid", "tanh", "tanh"], "gru": ["sigmoid", "tanh"], "rnn": ["tanh"]}[op]
    given = [name.decode().lower() for name in node.get("activations", [])][: len(usual)] or usual
    is_usual = given == usual or (op, given) == ("rnn", ["relu"])
    _require(is_usual and not (node.get("clip") or node.get("input_forget") or node.has(7)), "with its own cell")
    keys = {"hidden_size": node.shape(2)[2], "bias": node.has(3), "batch_first": bool(node.get("layout"))}
    keys |= {"bidirectional": node.get("direction") == "bidirectional", "training": False}
    return op, keys | ({"nonlinearity": given[0]} if op == "rnn" else {})


def _resize(node: Node) -> Layer:
    shape, mode = node.shape(), node.get("mode", "nearest")
    _require(3 <= len(shape) <= 5 and node.output[:2] == shape[:2], "of the batch or the channels")
    if mode == "nearest":
        return "interpolate", {"size": node.output[2:]}
    name = "bicubic" if mode == "cubic" else ("linear", "bilinear", "trilinear")[len(shape) - 3]
    is_aligned = node.get("coordinate_transformation_mode") == "align_corners"
    keys = {"size": node.output[2:], "mode": name, "align_corners": is_aligned}
    return "interpolate", keys | {"antialias": bool(node.get("antialias"))}


def _grid_sample(node: Node) -> Layer:
    mode = {"linear": "bilinear", "cubic": "bicubic"}.get(node.get("mode"), node.get("mode"))
    keys = {"grid": node.shape(1), "mode": mode, "padding_mode": node.get("padding_mode")}
    return "grid_sample", keys | {"align_corners": bool(node.get("align_corners"))}


def _attention(node: Node) -> Layer:
    _require(not any(map(node.has, (3, 4, 5))) and not node.get("softcap"), "with a mask, a cache or a soft cap")
    heads = node.get("q_num_heads"), node.get("kv_num_heads"), node.get("kv_num_heads")
    query, key, value = (
        shape if len(shape) == 4 else (shape[0], count, shape[1], shape[2] // count)
        for shape, count in zip(map(node.shape, range(3)), heads, strict=True)
    )
    keys = {"input": None, "query": query, "key": key, "value": value, "is_causal": bool(node.get("is_causal"))}
    return "sdpa", keys | {"scale": node.get("scale"), "enable_gqa": query[1] != key[1]}


LAYERS: dict[str, Callable[[Node], Layer]] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "MaxPool": partial(_pool, "max_pool"),
    "AveragePool": partial(_pool, "avg_pool"),
    "GlobalMaxPool": partial(_global_pool, "max_pool"),
    "GlobalAveragePool": partial(_global_pool, "avg_pool"),
    "BatchNormalization": lambda node: ("batch_norm", {"training": bool(node.get("training_mode")), **_eps(node)}),
    "InstanceNormalization": lambda node: ("instance_norm", {"affine": True, **_eps(node)}),
    "GroupNormalization": lambda node: ("group_norm", {"num_groups": node.get("num_groups"), **_eps(node)}),
    "LayerNormalization": partial(_layer_norm, "layer_norm"),
    "RMSNormalization": partial(_layer_norm, "rms_norm"),
    "Softmax": _softmax,
    "Relu": lambda node: ("relu", {}),
    **{name: partial(_recurrent, name.lower()) for name in ("RNN", "LSTM", "GRU")},
    **dict.fromkeys(["Resize", "Upsample"], _resize),
    "GridSample": _grid_sample,
    "Attention": _attention,
}
