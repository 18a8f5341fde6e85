"""The operators that are one of our layers under another name, and so have a reference that shares no kernel."""

from __future__ import annotations

import re
from typing import Any

import torch

from ..ops import OPS
from ..ops.attention import visible
from ..ops.base import Tensors

Layer = tuple[str, Tensors, dict[str, Any]]  # a family, its tensors and its arguments
Values = dict[str, Any]


def as_layer(name: str, v: Values) -> Layer | None:
    """Returns the layer whose output is the operator's first, or None."""
    layer = as_any_layer(name, v)
    if layer and "mask" in layer[1] and not visible(layer[1]["mask"]).any(-1).all():
        return None  # releases differ on purpose in what a fully masked row gives
    return layer


def has_reader(name: str) -> bool:
    return any(re.fullmatch(pattern, name) for pattern in _READERS)


def as_any_layer(name: str, v: Values) -> Layer | None:
    tensors = [one for one in v.values() if isinstance(one, torch.Tensor)]
    # With a head size of 0 attention still has an answer: every score is 0, so it is the mean of the values.
    last = -1 if "attention" in name and v.get("scale") is not None else None
    is_empty = any(0 in x.shape[: last if x is v.get("query") or x is v.get("key") else None] for x in tensors)
    if not v["self"].is_floating_point() or not v["self"].dim() or is_empty or any(x.is_complex() for x in tensors):
        return None
    for pattern, read in _READERS.items():
        if found := re.fullmatch(pattern, name):
            layer = read(v, int(found[1])) if found.lastindex else read(v)
            return layer and (layer[0], {key: x for key, x in layer[1].items() if x is not None}, layer[2])
    return None


def first_output(r: Any, layer: Layer) -> torch.Tensor:
    family, tensors, args = layer
    return OPS[family].reference(r, tensors, **args)[0]


def _each(sizes: list[int], count: int) -> list[int]:
    return list(sizes) * (count // len(sizes))


def _convolution(v: Values, is_transposed: bool = False) -> Layer | None:
    if isinstance(v["padding"], str):
        return None
    count = v["weight"].dim() - 2
    args: dict[str, Any] = {key: _each(v[key], count) for key in ("stride", "padding", "dilation")}
    args |= {"post_padding": args["padding"], "groups": v["groups"]}
    tensors = {key: v[key] for key in ("input", "weight", "bias")}
    if v.get("transposed", is_transposed):
        return "conv_transpose", tensors, {**args, "output_padding": _each(v["output_padding"], count)}
    return "conv", tensors, {**args, "padding_mode": "zeros"}


def _window(v: Values, count: int) -> dict[str, Any]:
    sizes = {"kernel_size": v["kernel_size"], "stride": v["stride"] or v["kernel_size"], "padding": v["padding"]}
    return {key: _each(value, count) for key, value in sizes.items()} | {"ceil_mode": v["ceil_mode"]}


def _max_pool(v: Values, count: int) -> Layer:
    return "max_pool", {"input": v["self"]}, {**_window(v, count), "dilation": _each(v["dilation"], count)}


def _avg_pool(v: Values, count: int) -> Layer:
    args = {"count_include_pad": v["count_include_pad"], "divisor_override": v.get("divisor_override")}
    return "avg_pool", {"input": v["self"]}, {**_window(v, count), **args}


def _adaptive_avg_pool(v: Values) -> Layer | None:
    args = {"output_size": v["output_size"]}
    return ("adaptive_avg_pool", {"input": v["self"]}, args) if all(v["output_size"]) else None


def _attention(v: Values) -> Layer | None:
    mask = next((v[key] for key in ("attn_mask", "attn_bias") if v.get(key) is not None), None)
    is_grouped = v["query"].dim() > 2 and v["query"].shape[-3] != v["key"].shape[-3] and v["query"].shape[-3] > 1
    tensors = {"query": v["query"], "key": v["key"], "value": v["value"], "mask": mask}
    return "sdpa", tensors, {"is_causal": v["is_causal"], "scale": v.get("scale"), "enable_gqa": is_grouped}


def _affine(v: Values) -> Tensors:
    return {key: v.get(key) for key in ("input", "weight", "bias")}


def _layer_norm(v: Values) -> Layer:
    return "layer_norm", _affine(v), {"normalized_shape": v["normalized_shape"], "eps": v["eps"]}


def _rms_norm(v: Values) -> Layer | None:
    args = {"normalized_shape": v["normalized_shape"], "eps": v["eps"]}
    return None if v["eps"] is None else ("rms_norm", _affine(v), args)


def _group_norm(v: Values) -> Layer:
    return "group_norm", _affine(v), {"num_groups": v.get("num_groups") or v["group"], "eps": v["eps"]}


def _batch_norm(v: Values) -> Layer:
    training = v.get("training", False)
    running = {} if training else {key: v[key] for key in ("running_mean", "running_var")}
    return "batch_norm", {**_affine(v), **running}, {"training": training, "momentum": v["momentum"], "eps": v["eps"]}


def _softmax(v: Values) -> Layer | None:
    return None if v.get("dtype") else ("softmax", {"input": v["self"]}, {"dim": v["dim"] % v["self"].dim()})


def _grid_sample(v: Values) -> Layer:
    mode = ("bilinear", "nearest", "bicubic")[v["interpolation_mode"]]
    args = {"mode": mode, "padding_mode": ("zeros", "border", "reflection")[v["padding_mode"]]}
    return "grid_sample", {"input": v["input"], "grid": v["grid"]}, {**args, "align_corners": v["align_corners"]}


_READERS: dict[str, Any] = {
    r"conv[123]d|_?convolution": _convolution,
    r"conv_transpose[123]d": lambda v: _convolution(v, is_transposed=True),
    r"max_pool([123])d(?:_with_indices)?": _max_pool,
    r"avg_pool([123])d": _avg_pool,
    r"_?adaptive_avg_pool[123]d": _adaptive_avg_pool,
    r"_?scaled_dot_product(?:_flash|_efficient|_cudnn)?_attention(?:_for_cpu)?": _attention,
    r"(?:native_)?layer_norm": _layer_norm,
    r"_fused_rms_norm": _rms_norm,
    r"cudnn_batch_norm": lambda v: _batch_norm(v | {"momentum": v["exponential_average_factor"], "eps": v["epsilon"]}),
    r"(?:native_)?group_norm": _group_norm,
    r"(?:native_)?batch_norm|_native_batch_norm_legit(?:_no_training)?": _batch_norm,
    r"_?softmax": _softmax,
    r"grid_sampler(?:_[23]d)?": _grid_sample,
    r"cudnn_grid_sampler": lambda v: _grid_sample(
        {**v, "interpolation_mode": 0, "padding_mode": 0, "align_corners": True}
    ),
}
