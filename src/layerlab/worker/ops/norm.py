"""Normalisation layers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F

from ..checking.rounding import Exact
from .base import (
    ALL,
    Call,
    Function,
    Op,
    Results,
    Shapes,
    Tensors,
    Tile,
    boxes,
    leading_tiles,
    needs_torch,
)

if TYPE_CHECKING:
    from ..backends.trt_network import Network, Node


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
    """In older releases, rms_norm is composed of several ops, each of which rounds."""
    x = t["input"]
    squares = r.stored(x.square()).sum(list(range(-len(normalized_shape), 0)), keepdim=True)
    y = r.stored(x) * r.stored((squares / math.prod(normalized_shape) + eps) ** -0.5)
    return (affine(r, r.stored(y), t, tuple(normalized_shape)),)


def moments(r: Exact, x: torch.Tensor, dims: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
    count = math.prod(x.shape[dim] for dim in dims)
    mean = x.sum(dims, keepdim=True) / count
    # The variance's derivative with respect to the mean is zero, so the mean is detached, as kernels leave it out too.
    return mean, (x - r.stored(mean.detach())).square().sum(dims, keepdim=True) / count


def normalized(r: Exact, x: torch.Tensor, mean: torch.Tensor, variance: torch.Tensor, eps: float) -> torch.Tensor:
    """Some kernels store the mean and the inverse standard deviation in the input's dtype."""
    return (x - r.stored(mean)) * r.stored((variance + eps) ** -0.5)


def affine(r: Exact, y: torch.Tensor, t: Tensors, shape: tuple[int, ...]) -> torch.Tensor:
    if "weight" in t:
        y = r.stored(y * t["weight"].view(shape))
    return y + t["bias"].view(shape) if "bias" in t else y


def _read_batch_norm(
    op: str,
    input: Any,
    running_mean: Any = None,
    running_var: Any = None,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    use_input_stats: bool = False,
) -> Call:
    """The momentum is not recorded: it selects no kernel, and with a cumulative average it changes at every step."""
    tensors = {"input": input, "weight": weight, "bias": bias, "running_mean": running_mean, "running_var": running_var}
    features = next((len(t) for t in (weight, running_mean) if t is not None), None)
    params = {"num_features": features, "eps": eps, "affine": weight is not None}
    params.update(track_running_stats=running_mean is not None, training=training or use_input_stats)
    return Call(op, params, tensors)


def _read_built_in_batch_norm(op: str, input: Any, weight: Any, bias: Any, mean: Any, var: Any, *rest: Any) -> Call:
    return _read_batch_norm(op, input, mean, var, weight, bias, *rest[:3])


def _read_group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Call:
    params: dict[str, Any] = {"num_groups": num_groups, "eps": eps, "affine": weight is not None}
    params["num_channels"] = None if weight is None else len(weight)
    return Call("group_norm", params, {"input": input, "weight": weight, "bias": bias})


def _read_layer_norm(
    input: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Call:
    params = {"normalized_shape": normalized_shape, "eps": eps, "elementwise_affine": weight is not None}
    params["bias"] = weight is None or bias is not None
    return Call("layer_norm", params, {"input": input, "weight": weight, "bias": bias})


def _read_rms_norm(input: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Call:
    params = {"normalized_shape": normalized_shape, "eps": eps, "elementwise_affine": weight is not None}
    return Call("rms_norm", params, {"input": input, "weight": weight})


def batch_norm_tensorrt(
    n: Network, x: Node, t: Tensors, output: Sequence[int], training: bool, eps: float, first: int = 0, **_: Any
) -> Node:
    """`training` means there are no running statistics, so they are computed over non-channel dims from `first` on."""
    weight, bias = _affine(t, [output[1]])
    if training:
        axes = [dim for dim in range(first, len(output)) if dim != 1]
        by_channel = (-1, *[1] * (len(output) - 2))
        return _normalize(n, x, weight.view(by_channel), bias.view(by_channel), axes, eps)
    weight = weight / (t["running_var"].cpu().double() + eps).sqrt()
    return _scale(n, x, weight, bias - weight * t["running_mean"].cpu())


def instance_norm_tensorrt(n: Network, x: Node, t: Tensors, output: Sequence[int], **a: Any) -> Node:
    return batch_norm_tensorrt(n, x, t, output, first=2, **a)


def group_norm_tensorrt(n: Network, x: Node, t: Tensors, output: Sequence[int], num_groups: int, eps: float) -> Node:
    x = n.reshape(x, (*output, 1)[: max(3, len(output))])
    axes, by_channel = range(2, len(n.shape(x))), (-1, *[1] * (len(n.shape(x)) - 2))
    weight, bias = _affine(t, [output[1]])
    if num_groups == 1:  # in TensorRT, num_groups=1 normalizes each channel separately
        y = _scale(n, _normalize(n, x, *_affine({}, n.shape(x)[1:]), [1, *axes], eps), weight, bias)
    elif hasattr(n.definition, "add_normalization_v2"):
        y = _normalize(n, x, weight.view(by_channel), bias.view(by_channel), axes, eps, num_groups=num_groups)
    else:  # the older layer scales by group, not by channel
        ones, zeros = (plain.view(by_channel) for plain in _affine({}, [num_groups]))
        y = _scale(n, _normalize(n, x, ones, zeros, axes, eps, num_groups=num_groups), weight, bias)
    return n.unfolded(y, output)


def layer_norm_tensorrt(
    n: Network, x: Node, t: Tensors, output: Sequence[int], normalized_shape: Sequence[int], eps: float
) -> Node:
    axes = range(len(output) - len(normalized_shape), len(output))
    return _normalize(n, x, *_affine(t, normalized_shape), axes, eps)


def rms_norm_tensorrt(
    n: Network, x: Node, t: Tensors, output: Sequence[int], normalized_shape: Sequence[int], eps: float
) -> Node:
    """TensorRT has no RMS norm layer, so this composes one. It squares in float32, as torch does."""
    dtype, axes = n.dtype, range(len(output) - len(normalized_shape), len(output))
    x = n.cast(x, torch.float32)
    mean = n.add("reduce", n.combine("PROD", x, x), n.trt.ReduceOperation.AVG, _bits(axes), True)
    y = n.cast(n.combine("DIV", x, n.add("unary", n.combine("SUM", mean, eps), n.trt.UnaryOperation.SQRT)), dtype)
    return n.combine("PROD", y, t["weight"]) if "weight" in t else y


def _affine(t: Tensors, shape: Sequence[int]) -> tuple[torch.Tensor, torch.Tensor]:
    return t.get("weight", torch.ones(shape)).cpu().double(), t.get("bias", torch.zeros(shape)).cpu().double()


def _normalize(
    n: Network, x: Node, weight: torch.Tensor, bias: torch.Tensor, axes: Sequence[int], eps: float, **more: Any
) -> Node:
    kind = "normalization_v2" if hasattr(n.definition, "add_normalization_v2") else "normalization"
    constants = (n.constant(one, len(n.shape(x))) for one in (weight, bias))
    return n.add(kind, x, *constants, _bits(axes), epsilon=eps, **more)


def _scale(n: Network, x: Node, weight: torch.Tensor, bias: torch.Tensor) -> Node:
    shape = n.shape(x)
    x = n.reshape(x, (*shape, 1, 1)[: max(4, len(shape))])
    y = n.add("scale_nd", x, n.trt.ScaleMode.CHANNEL, n.weights(bias), n.weights(weight), n.weights(None), 1)
    return n.reshape(y, shape)


def _bits(axes: Sequence[int]) -> int:
    return sum(1 << axis for axis in axes)


OPS = {
    "batch_norm": Op(batch_norm, batch_norm_reference, batch_norm_tiles),
    "instance_norm": Op(
        partial(batch_norm, function="instance_norm"), partial(batch_norm_reference, per_sample=True), batch_norm_tiles
    ),
    "rms_norm": Op(rms_norm, rms_norm_reference, layer_norm_tiles),
    "group_norm": Op(group_norm, group_norm_reference, group_norm_tiles),
    "layer_norm": Op(layer_norm, layer_norm_reference, layer_norm_tiles),
}
READERS = {
    **{name: partial(_read_batch_norm, name) for name in ("batch_norm", "instance_norm")},
    **{f"torch.{name}": partial(_read_built_in_batch_norm, name) for name in ("batch_norm", "instance_norm")},
    "group_norm": _read_group_norm,
    "layer_norm": _read_layer_norm,
    "rms_norm": _read_rms_norm,
}
TENSORRT = {
    "batch_norm": batch_norm_tensorrt,
    "instance_norm": instance_norm_tensorrt,
    "group_norm": group_norm_tensorrt,
    "layer_norm": layer_norm_tensorrt,
    "rms_norm": rms_norm_tensorrt,
}
