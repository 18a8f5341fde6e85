"""Normalisation layers, as torch.nn.BatchNormNd, InstanceNormNd, GroupNorm, LayerNorm and RMSNorm."""

import math
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

from layerlab.cases import values as kinds
from layerlab.cases.onnx.node import Node, NodeLayer, expressible
from layerlab.cases.ops import drawing
from layerlab.cases.ops.base import (
    Op,
    Param,
    Plan,
    Shape,
    Tensor,
    Values,
    by_name,
    implied_size,
    library_rule,
    require,
    require_at_least,
    require_rank,
)
from layerlab.cases.values import shape_text


def _affine(shape: Shape, weight: bool, bias: bool = True) -> dict[str, Tensor]:
    tensors = {"weight": Tensor(shape, mean=1.0, std=0.25)} if weight else {}
    if weight and bias:
        tensors["bias"] = Tensor(shape, dtype_of="weight")
    return tensors


def _batch_norm(values: Values) -> Plan:
    shape = values["input"]
    require_rank(shape, (2, 3, 4, 5), "batch x channels, then up to three spatial sizes")
    channels = implied_size(values, "num_features", shape[1], "channels")
    from_batch = values["training"] or not values["track_running_stats"]
    library_rule(
        values,
        not from_batch or math.prod(shape) != channels,
        "input",
        "batch statistics need more than one value per channel. Use a larger batch, or training=false",
    )
    return _with_running_statistics(values, channels, from_batch)


def _instance_norm(values: Values) -> Plan:
    shape = values["input"]
    require_rank(shape, (3, 4, 5), "batch x channels, then one to three spatial sizes")
    channels = implied_size(values, "num_features", shape[1], "channels")
    from_input = values["training"] or not values["track_running_stats"]
    library_rule(
        values,
        not from_input or math.prod(shape[2:]) > 1,
        "input",
        "instance statistics need more than one value per sample and channel. Use a larger input",
    )
    return _with_running_statistics(values, channels, from_input)


def _with_running_statistics(values: Values, channels: int, from_input: bool) -> Plan:
    require(values["eps"] > 0, "eps", "eps must be above 0")
    tensors, state = _affine((channels,), values["affine"]), {}
    if values["track_running_stats"]:
        tensors["running_mean"] = Tensor((channels,), std=0.25, differentiable=False, dtype_of="weight")
        tensors["running_var"] = Tensor((channels,), 1.0, 0.1, differentiable=False, dtype_of="weight")
        if from_input:
            state = {"new_running_mean": (channels,), "new_running_var": (channels,)}
    args = {"training": from_input, "momentum": values["momentum"], "eps": values["eps"]}
    return Plan(args, tensors, {"output": values["input"]}, dict(state))


def _group_norm(values: Values) -> Plan:
    shape, groups = values["input"], values["num_groups"]
    require(len(shape) >= 2, "input", "input must be batch x channels, then any spatial sizes")
    channels = implied_size(values, "num_channels", shape[1], "channels")
    require_at_least(values, 1, "num_groups")
    require_at_least(values, 0, "eps")
    library_rule(
        values, channels % groups == 0, "num_groups", f"num_groups={groups} does not divide the {channels} channels"
    )
    library_rule(values, math.prod(shape) != groups, "input", "a batch of one needs more than one value per group")
    args = {"num_groups": groups, "eps": values["eps"]}
    return Plan(args, _affine((channels,), values["affine"]), {"output": shape})


def _layer_norm(values: Values) -> Plan:
    shape = values["input"]
    normalized = values["normalized_shape"] or shape[-1:]
    library_rule(
        values,
        shape[-len(normalized) :] == normalized,
        "normalized_shape",
        f"normalized_shape is {shape_text(normalized)}, but the input ({shape_text(shape)}) does not end in it",
    )
    require_at_least(values, 0, "eps")
    tensors = _affine(normalized, values["elementwise_affine"], values["bias"])
    return Plan({"normalized_shape": normalized, "eps": values["eps"]}, tensors, {"output": shape})


def _rms_norm(values: Values) -> Plan:
    """Always passes the default eps of newer torch releases, since the default differs between releases."""
    eps = values["eps"] if values["eps"] is not None else 2.0**-52 if values["dtype"] == "float64" else 2.0**-23
    return _layer_norm({**values, "eps": eps, "bias": False})


def _generate(rng: Random, op: str) -> drawing.Keys:
    sizes = [rng.randint(1, 4), rng.choice([1, 4, 6, 12]), *(rng.randint(1, 9) for _ in range(rng.randint(0, 3)))]
    keys: drawing.Keys = {"input": drawing.shape(sizes)} | drawing.some(rng, eps=[1e-3])
    if op == "batch_norm":
        options: drawing.Keys = {
            "training": [False],
            "track_running_stats": [False],
            "momentum": [0.5],
            "affine": [False],
        }
        return keys | drawing.some(rng, num_features=[sizes[1]] * 6 + [5], **options)
    if op == "instance_norm":
        options = {"training": [False], "track_running_stats": [True], "momentum": [0.5], "affine": [True]}
        return keys | {"input": drawing.shape([*sizes, rng.randint(1, 6)][:5])} | drawing.some(rng, **options)
    if op == "group_norm":
        return keys | {"num_groups": rng.randint(1, 4)} | drawing.some(rng, affine=[False])
    normalized = [drawing.shape(sizes[-2:]), drawing.shape(sizes[-1:]), drawing.shape(sizes), drawing.shape(sizes[:1])]
    extra_keys = {"bias": [False]} if op == "layer_norm" else {}
    return keys | drawing.some(rng, normalized_shape=normalized, elementwise_affine=[False], **extra_keys)


def _op(name: str, plan: Callable[[Values], Plan], *extra: Param, tensors: tuple[str, ...] = ("weight", "bias")) -> Op:
    params = by_name(Param("input", kinds.SHAPE, required=True), *extra)
    is_by_channel = name in ("batch_norm", "instance_norm")
    return Op(
        name,
        name,
        params,
        ("input", *tensors),
        plan,
        float32_parameters=True,
        libraries=("cudnn", "tensorrt") if is_by_channel else ("tensorrt",),
        independent=None if is_by_channel else "samples" if name == "group_norm" else "rows",
        generate=_generate,
    )


_EPS = Param("eps", kinds.NUMBER, 1e-5)

OPS = [
    *(
        _op(
            name,
            plan,
            Param("num_features", kinds.INTEGER, implied=True),
            _EPS,
            Param("momentum", kinds.NUMBER, 0.1),
            Param("affine", kinds.BOOLEAN, name == "batch_norm"),
            Param("track_running_stats", kinds.BOOLEAN, name == "batch_norm"),
            tensors=("weight", "bias", "running_mean", "running_var"),
        )
        for name, plan in (("batch_norm", _batch_norm), ("instance_norm", _instance_norm))
    ),
    _op(
        "group_norm",
        _group_norm,
        Param("num_groups", kinds.INTEGER, required=True),
        Param("num_channels", kinds.INTEGER, implied=True),
        _EPS,
        Param("affine", kinds.BOOLEAN, True),
    ),
    _op(
        "layer_norm",
        _layer_norm,
        Param("normalized_shape", kinds.NONEMPTY_SHAPE, implied=True),
        _EPS,
        Param("elementwise_affine", kinds.BOOLEAN, True),
        Param("bias", kinds.BOOLEAN, True),
    ),
    _op(
        "rms_norm",
        _rms_norm,
        Param("normalized_shape", kinds.NONEMPTY_SHAPE, implied=True),
        Param("eps", kinds.NUMBER, implied=True),
        Param("elementwise_affine", kinds.BOOLEAN, True),
        tensors=("weight",),
    ),
]


def _onnx_eps(node: Node) -> dict[str, Any]:
    return {"eps": node.get("epsilon", 1e-5)}


def _from_layer_norm(op: str, node: Node) -> NodeLayer:
    bias = {"bias": node.has(2)} if op == "layer_norm" else {}
    shape = node.shape()[node.get("axis", -1) :]
    is_shared = all(math.prod(node.shape(place)[: -len(shape)]) == 1 for place in (1, 2) if node.has(place))
    expressible(is_shared, "whose scale or bias differs between rows")
    return op, {"normalized_shape": shape, **bias, **_onnx_eps(node)}


def _from_batch_norm(node: Node) -> NodeLayer:
    expressible(not node.get("training_mode") and not any(node.outputs[1:]), "in training mode")
    node.ignore("momentum")
    return "batch_norm", {"training": False, **_onnx_eps(node)}


FROM_ONNX = {
    "BatchNormalization": _from_batch_norm,
    "InstanceNormalization": lambda node: ("instance_norm", {"affine": True, **_onnx_eps(node)}),
    "GroupNormalization": lambda node: ("group_norm", {"num_groups": node.get("num_groups"), **_onnx_eps(node)}),
    "LayerNormalization": partial(_from_layer_norm, "layer_norm"),
    "RMSNormalization": partial(_from_layer_norm, "rms_norm"),
}
