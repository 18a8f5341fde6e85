"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

from ..rounding import Exact
from .base import ALL, Function, Op, Results, Shapes, Tensors, Tile, boxes, leading_tiles, needs_torch


def batch_norm(t: Tensors, training: bool, momentum: float, eps: float, function: str = "batch_norm") -> Function:
    mean, variance, weight, bias = (t.get(name) for name in ("running_mean", "running_var", "weight", "bias"))
    normalize, updated = getattr(F, function), (mean, variance) if training and mean is not None else ()
    return lambda x: (normalize(x, mean, variance, weight, bias, training, momentum, eps), *updated)


def batch_norm_reference(
    r: Exact, t: Tensors, training: bool, momentum: float, eps: float, per_sample: bool = False
) -> Results:
    x = t["input"]
    by_channel = (-1, *[1] * (x.dim() - 2))
    if training:
        mean, variance = moments(r, x, [dim for dim in range(per_sample, x.dim()) if dim != 1])
    else:
        mean, variance = t["running_mean"].view(by_channel), t["running_var"].view(by_channel)
    y = affine(r, normalized(r, x, mean, variance, eps), t, by_channel)
    if not training or "running_mean" not in t:
        return (y,)
    count = x.numel() // mean.numel()
    new = {"running_mean": mean, "running_var": variance * (count / (count - 1))}
    new = {name: r.stored(value).sum(0).flatten() / len(value) for name, value in new.items()}
    return y, *((1 - momentum) * r.stored(t[name]) + momentum * value for name, value in new.items())


def batch_norm_tiles(shapes: Shapes, elements: int, **_: Any) -> Iterator[Tile]:
    channels = shapes["input"][1]
    for box in boxes([channels], elements * channels // math.prod(shapes["input"])):
        yield Tile({name: (ALL, *box) if name in ("input", "output") else box for name in shapes})


def group_norm(t: Tensors, num_groups: int, eps: float) -> Function:
    weight, bias = t.get("weight"), t.get("bias")
    return lambda x: F.group_norm(x, num_groups, weight, bias, eps)


def group_norm_reference(r: Exact, t: Tensors, num_groups: int, eps: float) -> Results:
    x = t["input"]
    groups = x.reshape(len(x), num_groups, -1)
    y = normalized(r, groups, *moments(r, groups, [2]), eps).view(x.shape)
    return (affine(r, y, t, (-1, *[1] * (x.dim() - 2))),)


def group_norm_tiles(shapes: Shapes, elements: int, num_groups: int, **_: Any) -> Iterator[Tile]:
    batch, channels, *size = shapes["input"]
    width = channels // num_groups
    for samples, groups in boxes([batch, num_groups], elements // (width * math.prod(size))):
        own = slice(groups.start * width, groups.stop * width)
        index = {name: (samples, own) if name in ("input", "output") else (own,) for name in shapes}
        yield Tile(dict(index), {"num_groups": groups.stop - groups.start})


def layer_norm(t: Tensors, normalized_shape: list[int], eps: float) -> Function:
    weight, bias = t.get("weight"), t.get("bias")
    return lambda x: F.layer_norm(x, normalized_shape, weight, bias, eps)


def layer_norm_reference(r: Exact, t: Tensors, normalized_shape: list[int], eps: float) -> Results:
    x = t["input"]
    y = normalized(r, x, *moments(r, x, list(range(-len(normalized_shape), 0))), eps)
    return (affine(r, y, t, tuple(normalized_shape)),)


def layer_norm_tiles(shapes: Shapes, elements: int, normalized_shape: list[int], **_: Any) -> Iterator[Tile]:
    return leading_tiles(shapes, elements, len(shapes["input"]) - len(normalized_shape))


def rms_norm(t: Tensors, normalized_shape: list[int], eps: float) -> Function:
    needs_torch(4, "there is an rms_norm")
    weight = t.get("weight")
    return lambda x: F.rms_norm(x, normalized_shape, weight, eps)


def rms_norm_reference(r: Exact, t: Tensors, normalized_shape: list[int], eps: float) -> Results:
    """In older releases it is made of several ops, each of which rounds."""
    x = t["input"]
    squares = r.stored(x.square()).sum(list(range(-len(normalized_shape), 0)), keepdim=True)
    y = r.stored(x) * r.stored((squares / math.prod(normalized_shape) + eps) ** -0.5)
    return (affine(r, r.stored(y), t, tuple(normalized_shape)),)


def moments(r: Exact, x: torch.Tensor, dims: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    count = math.prod(x.shape[dim] for dim in dims)
    mean = x.sum(dims, keepdim=True) / count
    # The variance does not change with the mean, so that gradient is left out, as it is in kernels.
    return mean, (x - r.stored(mean.detach())).square().sum(dims, keepdim=True) / count


def normalized(r: Exact, x: torch.Tensor, mean: torch.Tensor, variance: torch.Tensor, eps: float) -> torch.Tensor:
    """Some kernels keep the mean and the inverse deviation in the input's dtype."""
    return (x - r.stored(mean)) * r.stored((variance + eps) ** -0.5)


def affine(r: Exact, y: torch.Tensor, t: Tensors, shape: tuple[int, ...]) -> torch.Tensor:
    if "weight" in t:
        y = r.stored(y * t["weight"].view(shape))
    return y + t["bias"].view(shape) if "bias" in t else y


OPS = {
    "batch_norm": Op(batch_norm, batch_norm_reference, batch_norm_tiles),
    "instance_norm": Op(
        partial(batch_norm, function="instance_norm"), partial(batch_norm_reference, per_sample=True), batch_norm_tiles
    ),
    "rms_norm": Op(rms_norm, rms_norm_reference, layer_norm_tiles),
    "group_norm": Op(group_norm, group_norm_reference, group_norm_tiles),
    "layer_norm": Op(layer_norm, layer_norm_reference, layer_norm_tiles),
}
