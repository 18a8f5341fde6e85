"""The operators that are one of our layers under another name, and so have a reference that shares no kernel."""

from __future__ import annotations

import re
from functools import cache, partial
from typing import Any, NamedTuple

import torch

from ..ops.base import Tensors
from .calling import Values


class Layer(NamedTuple):
    family: str
    tensors: Tensors
    args: dict[str, Any]


Read = tuple[str, dict[str, Any], dict[str, Any]]  # the same, with None for a tensor that is not given


def has_reader(name: str) -> bool:
    return bool(_readers_of(name))


@cache
def _readers_of(name: str) -> list[tuple[Any, list[int]]]:
    """Each reader of this operator, with the numbers in its name."""
    matches = ((reader, re.fullmatch(pattern, name)) for pattern, reader in _READERS.items())
    return [(reader, list(map(int, found.groups()))) for reader, found in matches if found]


def as_layer(name: str, v: Values, has_readings: bool = False) -> Layer | None:
    """Returns the layer whose output is the operator's first, or None.

    Some layers need their `Op.readings`, which only the check of a layer tries, and not that of an operator.
    """
    if not has_reader(name) or ("upsample" in name and not has_readings):
        return None
    tensors = [x for x in v.values() if isinstance(x, torch.Tensor)]
    # With a head size of 0 attention still has an answer: every score is 0, so it is the mean of the values.
    last = -1 if "attention" in name and v.get("scale") is not None else None
    is_empty = any(0 in x.shape[: last if x is v.get("query") or x is v.get("key") else None] for x in tensors)
    if not v["self"].is_floating_point() or not v["self"].dim() or is_empty or any(x.is_complex() for x in tensors):
        return None
    for reader, numbers in _readers_of(name):
        if read := reader(v, *numbers):
            return Layer(read[0], {key: x for key, x in read[1].items() if x is not None}, read[2])
    return None


def _each(sizes: list[int], count: int) -> list[int]:
    return list(sizes) * (count // len(sizes))


def _convolution(v: Values, is_transposed: bool = False) -> Read | None:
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


def _max_pool(v: Values, count: int) -> Read:
    return "max_pool", {"input": v["self"]}, {**_window(v, count), "dilation": _each(v["dilation"], count)}


def _avg_pool(v: Values, count: int) -> Read:
    args = {"count_include_pad": v["count_include_pad"], "divisor_override": v.get("divisor_override")}
    return "avg_pool", {"input": v["self"]}, {**_window(v, count), **args}


def _adaptive_avg_pool(v: Values) -> Read | None:
    args = {"output_size": v["output_size"]}
    return ("adaptive_avg_pool", {"input": v["self"]}, args) if all(v["output_size"]) else None


def _attention(v: Values) -> Read | None:
    mask = next((v[key] for key in ("attn_mask", "attn_bias") if v.get(key) is not None), None)
    is_grouped = v["query"].dim() > 2 and v["query"].shape[-3] != v["key"].shape[-3] and v["query"].shape[-3] > 1
    tensors = {"query": v["query"], "key": v["key"], "value": v["value"], "mask": mask}
    args = {"is_causal": v["is_causal"], "scale": v.get("scale"), "dropout_p": v.get("dropout_p") or 0.0}
    return "sdpa", tensors, {**args, "enable_gqa": is_grouped}


def _flash_attention(v: Values) -> Read | None:
    """Called directly, it aligns a causal mask with the last row and not the first."""
    return None if v["is_causal"] and v["query"].shape[-2] != v["key"].shape[-2] else _attention(v)


def _addmm(v: Values) -> Read | None:
    if (v["beta"], v["alpha"]) != (1, 1) or v["self"].shape != v["mat2"].shape[1:] or v.get("out_dtype"):
        return None
    return "linear", {"input": v["mat1"], "weight": v["mat2"].t(), "bias": v["self"]}, {}


def _linear(v: Values) -> Read | None:
    is_plain = v["weight"].dim() == 2 and (v["bias"] is None or v["bias"].shape == v["weight"].shape[:1])
    return ("linear", _affine(v), {}) if is_plain else None


def _affine(v: Values) -> Tensors:
    return {key: v.get(key) for key in ("input", "weight", "bias")}


def _layer_norm(v: Values) -> Read:
    return "layer_norm", _affine(v), {"normalized_shape": v["normalized_shape"], "eps": v["eps"]}


def _rms_norm(v: Values) -> Read | None:
    args = {"normalized_shape": v["normalized_shape"], "eps": v["eps"]}
    return None if v["eps"] is None else ("rms_norm", _affine(v), args)


def _group_norm(v: Values) -> Read:
    return "group_norm", _affine(v), {"num_groups": v.get("num_groups") or v["group"], "eps": v["eps"]}


def _batch_norm(v: Values) -> Read:
    training = v.get("training", False)
    running = {} if training else {key: v[key] for key in ("running_mean", "running_var")}
    return "batch_norm", {**_affine(v), **running}, {"training": training, "momentum": v["momentum"], "eps": v["eps"]}


def _softmax(v: Values) -> Read | None:
    return None if v.get("dtype") else ("softmax", {"input": v["self"]}, {"dim": v["dim"] % v["self"].dim()})


def _grid_sample(v: Values) -> Read:
    mode = ("bilinear", "nearest", "bicubic")[v["interpolation_mode"]]
    args = {"mode": mode, "padding_mode": ("zeros", "border", "reflection")[v["padding_mode"]]}
    return "grid_sample", {"input": v["input"], "grid": v["grid"]}, {**args, "align_corners": v["align_corners"]}


def _interpolate(mode: str, antialias: bool, v: Values) -> Read | None:
    scales = v.get("scale_factors") or [scale for key, scale in v.items() if key.startswith("scales") and scale]
    scaled = [int(old * scale) for old, scale in zip(v["self"].shape[2:], scales)]
    size = v["output_size"] or scaled
    args = {"mode": mode, "align_corners": v.get("align_corners"), "antialias": antialias}
    args |= {"size": size, "scale_factor": scales or None}
    return None if scales and scaled != size else ("interpolate", {"input": v["self"]}, args)


_READERS: dict[str, Any] = {
    r"conv[123]d|_?convolution": _convolution,
    r"conv_transpose[123]d": lambda v: _convolution(v, is_transposed=True),
    r"max_pool([123])d(?:_with_indices)?": _max_pool,
    r"avg_pool([123])d": _avg_pool,
    r"_?adaptive_avg_pool[123]d": _adaptive_avg_pool,
    r"_?scaled_dot_product(?:_efficient|_cudnn)?_attention|_scaled_dot_product_flash_attention_for_cpu": _attention,
    r"_scaled_dot_product_flash_attention": _flash_attention,
    r"b?mm|matmul": lambda v: ("matmul", {"input": v["self"], "other": v.get("mat2", v.get("other"))}, {}),
    r"addmm": _addmm,
    r"linear": _linear,
    r"(?:native_)?layer_norm": _layer_norm,
    r"_fused_rms_norm": _rms_norm,
    r"cudnn_batch_norm": lambda v: _batch_norm(v | {"momentum": v["exponential_average_factor"], "eps": v["epsilon"]}),
    r"(?:native_)?group_norm": _group_norm,
    r"(?:native_)?batch_norm|_native_batch_norm_legit(?:_no_training)?": _batch_norm,
    r"_?softmax": _softmax,
    r"_upsample_nearest_exact[123]d": partial(_interpolate, "nearest-exact", False),
    **{
        rf"upsample_{mode}[123]d": partial(_interpolate, mode, False)
        for mode in ("nearest", "linear", "bilinear", "trilinear", "bicubic")
    },
    **{f"_upsample_{mode}2d_aa": partial(_interpolate, mode, True) for mode in ("bilinear", "bicubic")},
    r"grid_sampler(?:_[23]d)?": _grid_sample,
    r"cudnn_grid_sampler": lambda v: _grid_sample(
        {**v, "interpolation_mode": 0, "padding_mode": 0, "align_corners": True}
    ),
}
