"""Normalisation layers, as torch.nn.BatchNormNd, GroupNorm and LayerNorm."""

import math
from collections.abc import Callable

from layerlab.cases import values as kinds
from layerlab.cases.ops.base import (
    Op,
    Param,
    Plan,
    Shape,
    Tensor,
    Values,
    by_name,
    implied_size,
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
    require(
        not from_batch or math.prod(shape) > channels,
        "input",
        "batch statistics need more than one value per channel. Use a larger batch, or training=false",
    )
    require(values["eps"] > 0, "eps", "eps must be above 0")
    tensors, state = _affine((channels,), values["affine"]), {}
    if values["track_running_stats"]:
        tensors["running_mean"] = Tensor((channels,), std=0.25, differentiable=False, dtype_of="weight")
        tensors["running_var"] = Tensor((channels,), 1.0, 0.1, differentiable=False, dtype_of="weight")
        if from_batch:
            state = {"new_running_mean": (channels,), "new_running_var": (channels,)}
    args = {"training": from_batch, "momentum": values["momentum"], "eps": values["eps"]}
    return Plan(args, tensors, {"output": shape}, dict(state))


def _group_norm(values: Values) -> Plan:
    shape, groups = values["input"], values["num_groups"]
    require(len(shape) >= 2, "input", "input must be batch x channels, then any spatial sizes")
    channels = implied_size(values, "num_channels", shape[1], "channels")
    require_at_least(values, 1, "num_groups")
    require_at_least(values, 0, "eps")
    require(channels % groups == 0, "num_groups", f"num_groups={groups} does not divide the {channels} channels")
    require(math.prod(shape) > groups, "input", "a batch of one needs more than one value per group")
    args = {"num_groups": groups, "eps": values["eps"]}
    return Plan(args, _affine((channels,), values["affine"]), {"output": shape})


def _layer_norm(values: Values) -> Plan:
    shape = values["input"]
    normalized = values["normalized_shape"] or shape[-1:]
    require(
        shape[-len(normalized) :] == normalized,
        "normalized_shape",
        f"normalized_shape is {shape_text(normalized)}, but the input ({shape_text(shape)}) does not end in it",
    )
    require_at_least(values, 0, "eps")
    tensors = _affine(normalized, values["elementwise_affine"], values["bias"])
    return Plan({"normalized_shape": normalized, "eps": values["eps"]}, tensors, {"output": shape})


def _op(name: str, plan: Callable[[Values], Plan], *own: Param, buffers: tuple[str, ...] = ()) -> Op:
    params = by_name(Param("input", kinds.SHAPE, required=True), *own)
    return Op(name, name, params, ("input", "weight", "bias", *buffers), plan, float32_parameters=True)


_EPS = Param("eps", kinds.NUMBER, 1e-5)

OPS = [
    _op(
        "batch_norm",
        _batch_norm,
        Param("num_features", kinds.INTEGER, implied=True),
        _EPS,
        Param("momentum", kinds.NUMBER, 0.1),
        Param("affine", kinds.BOOLEAN, True),
        Param("track_running_stats", kinds.BOOLEAN, True),
        buffers=("running_mean", "running_var"),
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
        Param("normalized_shape", kinds.SHAPE, implied=True),
        _EPS,
        Param("elementwise_affine", kinds.BOOLEAN, True),
        Param("bias", kinds.BOOLEAN, True),
    ),
]
