"""Each op as TensorRT layers: `add(n, x, t, output, **args)`, where `output` is the shape that it should have."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..ops.attention import visible
from ..ops.base import Tensors
from .trt_network import Network, Node

Sizes = Sequence[int]


def conv(n: Network, x: Node, t: Tensors, output: Sizes, padding_mode: str, **a: Any) -> Node:
    before, after = a["padding"], a["post_padding"]
    if padding_mode != "zeros":
        x = n.pad(x, before, after, padding_mode)
        before = after = [0] * len(before)
    return _unfolded(n, _convolve(n, "convolution_nd", x, t, t.get("bias"), len(t["weight"]), before, after, a), output)


def conv_transpose(n: Network, x: Node, t: Tensors, output: Sizes, output_padding: Sizes, **a: Any) -> Node:
    """TensorRT has no output padding: it is a smaller crop, and what is left over gets only the bias."""
    after = [max(0, crop - extra) for crop, extra in zip(a["post_padding"], output_padding)]
    rest = [max(0, extra - crop) for crop, extra in zip(a["post_padding"], output_padding)]
    bias, channels = t.get("bias"), t["weight"].shape[1] * a["groups"]
    y = _convolve(n, "deconvolution_nd", x, t, None if any(rest) else bias, channels, a["padding"], after, a)
    y = n.pad(y, _wide([0] * len(rest), 0), _wide(rest, 0))
    if any(rest) and bias is not None:
        y = n.combine("SUM", y, bias.view(-1, *[1] * max(2, len(rest))))
    return _unfolded(n, y, output)


def max_pool(n: Network, x: Node, t: Tensors, output: Sizes, dilation: Sizes, **a: Any) -> Node:
    if max(dilation) > 1:
        raise NotImplementedError("TensorRT has no dilated pooling")
    return _pool(n, x, output, "MAX", a["padding"], a)


def avg_pool(n: Network, x: Node, t: Tensors, output: Sizes, **a: Any) -> Node:
    padding, overhang = a["padding"], _overhang(n, x, output, a["padding"], a)
    if a["divisor_override"]:  # an average over whole windows, scaled
        y = _pool(n, n.pad(x, padding, overhang), output, "AVERAGE", [0] * len(padding), a)
        return n.combine("PROD", y, math.prod(a["kernel_size"]) / a["divisor_override"])
    if a["count_include_pad"] and overhang != list(padding):  # torch counts the padding, but not what hangs over it
        return _pool(n, n.pad(x, padding, padding), output, "AVERAGE", [0] * len(padding), a)
    return _pool(n, x, output, "AVERAGE", padding, a, average_count_excludes_padding=not a["count_include_pad"])


def linear(n: Network, x: Node, t: Tensors, output: Sizes) -> Node:
    y = n.product(x, n.constant(t["weight"], 2), transposed=True)
    return _unfolded(n, n.combine("SUM", y, t["bias"]) if "bias" in t else y, output)


def matmul(n: Network, x: Node, t: Tensors, output: Sizes) -> Node:
    other = n.input(t["other"])
    return _unfolded(
        n, n.product(x, n.reshape(other, (len(t["other"]), 1)) if t["other"].dim() == 1 else other), output
    )


def sdpa(n: Network, x: Node, t: Tensors, output: Sizes, is_causal: bool, scale: float | None, **a: Any) -> Node:
    """The two products around a softmax that an exported model has, and that TensorRT fuses where it can."""
    query = n.shape(x)
    key, value = (n.input(t[name]) for name in ("key", "value"))
    if a["enable_gqa"]:
        key, value = (_repeat_heads(n, one, query[-3]) for one in (key, value))
    scores = n.product(n.combine("PROD", x, query[-1] ** -0.5 if scale is None else scale), key, transposed=True)
    if is_causal or "mask" in t:
        keep = torch.ones(n.shape(scores)[-2:], dtype=torch.bool).tril() if is_causal else visible(t["mask"]).cpu()
        scores = n.combine("SUM", scores, torch.zeros(keep.shape).masked_fill(~keep, -math.inf))
    return n.product(n.add("softmax", scores, axes=1 << len(n.shape(scores)) - 1), value)


def batch_norm(
    n: Network, x: Node, t: Tensors, output: Sizes, training: bool, eps: float, first: int = 0, **_: Any
) -> Node:
    """`training` here means that there are no running statistics. They are then taken from dimension `first` on."""
    weight, bias = _affine(t, [output[1]])
    if training:
        axes = [dim for dim in range(first, len(output)) if dim != 1]
        by_channel = (-1, *[1] * (len(output) - 2))
        return _normalize(n, x, weight.view(by_channel), bias.view(by_channel), axes, eps)
    weight = weight / (t["running_var"].cpu().double() + eps).sqrt()
    return _scale(n, x, weight, bias - weight * t["running_mean"].cpu())


def instance_norm(n: Network, x: Node, t: Tensors, output: Sizes, **a: Any) -> Node:
    return batch_norm(n, x, t, output, first=2, **a)


def group_norm(n: Network, x: Node, t: Tensors, output: Sizes, num_groups: int, eps: float) -> Node:
    x = n.reshape(x, (*output, 1)[: max(3, len(output))])
    axes, by_channel = range(2, len(n.shape(x))), (-1, *[1] * (len(n.shape(x)) - 2))
    weight, bias = _affine(t, [output[1]])
    if num_groups == 1:  # to TensorRT, one group means that each channel stands alone
        y = _scale(n, _normalize(n, x, *_affine({}, n.shape(x)[1:]), [1, *axes], eps), weight, bias)
    elif hasattr(n.definition, "add_normalization_v2"):
        y = _normalize(n, x, weight.view(by_channel), bias.view(by_channel), axes, eps, num_groups=num_groups)
    else:  # the older layer scales by group, not by channel
        ones, zeros = (plain.view(by_channel) for plain in _affine({}, [num_groups]))
        y = _scale(n, _normalize(n, x, ones, zeros, axes, eps, num_groups=num_groups), weight, bias)
    return _unfolded(n, y, output)


def layer_norm(n: Network, x: Node, t: Tensors, output: Sizes, normalized_shape: Sizes, eps: float) -> Node:
    axes = range(len(output) - len(normalized_shape), len(output))
    return _normalize(n, x, *_affine(t, normalized_shape), axes, eps)


def rms_norm(n: Network, x: Node, t: Tensors, output: Sizes, normalized_shape: Sizes, eps: float) -> Node:
    """TensorRT has no such layer. The squares are taken in float32, as torch takes them."""
    dtype, axes = n.dtype, range(len(output) - len(normalized_shape), len(output))
    x = n.cast(x, torch.float32)
    mean = n.add("reduce", n.combine("PROD", x, x), n.trt.ReduceOperation.AVG, _bits(axes), True)
    y = n.cast(n.combine("DIV", x, n.add("unary", n.combine("SUM", mean, eps), n.trt.UnaryOperation.SQRT)), dtype)
    return n.combine("PROD", y, t["weight"]) if "weight" in t else y


def softmax(n: Network, x: Node, t: Tensors, output: Sizes, dim: int) -> Node:
    x = n.reshape(x, (*output, 1)[: max(2, len(output))])  # TensorRT's takes two dimensions or more
    return _unfolded(n, n.add("softmax", x, axes=1 << dim), output)


def relu(n: Network, x: Node, t: Tensors, output: Sizes) -> Node:
    return n.add("activation", x, n.trt.ActivationType.RELU)


def add(n: Network, x: Node, t: Tensors, output: Sizes) -> Node:
    return n.combine("SUM", x, n.input(t["other"]))


def cat(n: Network, x: Node, t: Tensors, output: Sizes, dim: int) -> Node:
    return n.add("concatenation", [x, n.input(t["other"])], axis=dim)


def center_crop(n: Network, x: Node, t: Tensors, output: Sizes, start: Sizes, size: Sizes) -> Node:
    return n.add("slice", x, (0, 0, *start), (*n.shape(x)[:2], *size), (1,) * len(output))


def _wide(values: Sizes, fill: int) -> tuple[int, ...]:
    """TensorRT's windows have two or three dimensions, so one of size 1 is added to a single one."""
    return (*values, fill)[: max(2, len(values))]


def _batched(n: Network, x: Node, dimensions: int) -> Node:
    shape = n.shape(x)
    return n.reshape(x, (*(1, *shape)[-dimensions - 2 : -dimensions], *_wide(shape[-dimensions:], 1)))


def _unfolded(n: Network, y: Node, output: Sizes) -> Node:
    """Without the dimensions of size 1 that were added. Any other difference is left for the caller to see."""
    is_alike = [size for size in n.shape(y) if size != 1] == [size for size in output if size != 1]
    return n.reshape(y, output) if is_alike else y


def _convolve(
    n: Network, kind: str, x: Node, t: Tensors, bias: Any, channels: int, before: Sizes, after: Sizes, a: dict[str, Any]
) -> Node:
    return n.add(
        *(kind, _batched(n, x, len(before)), channels, _wide(t["weight"].shape[2:], 1)),
        *(n.weights(t["weight"]), n.weights(bias)),
        stride_nd=_wide(a["stride"], 1),
        dilation_nd=_wide(a["dilation"], 1),
        pre_padding=_wide(before, 0),
        post_padding=_wide(after, 0),
        num_groups=a["groups"],
    )


def _overhang(n: Network, x: Node, output: Sizes, before: Sizes, a: dict[str, Any]) -> list[int]:
    """The padding at the end that gives torch's number of windows, whose ceil_mode is not TensorRT's."""
    sizes = zip(n.shape(x)[-len(before) :], output[-len(before) :], a["kernel_size"], a["stride"], before)
    return [max(pad, (count - 1) * step + kernel - size - pad) for size, count, kernel, step, pad in sizes]


def _pool(n: Network, x: Node, output: Sizes, kind: str, before: Sizes, a: dict[str, Any], **more: Any) -> Node:
    y = n.add(
        *("pooling_nd", _batched(n, x, len(before)), getattr(n.trt.PoolingType, kind), _wide(a["kernel_size"], 1)),
        stride_nd=_wide(a["stride"], 1),
        pre_padding=_wide(before, 0),
        post_padding=_wide(_overhang(n, x, output, before, a), 0),
        **more,
    )
    return _unfolded(n, y, output)


def _repeat_heads(n: Network, x: Node, heads: int) -> Node:
    *batch, own, length, size = n.shape(x)
    if own == heads:
        return x
    shape, strides = (*batch, own, heads // own, length, size), (*[1] * len(batch), 1, 0, 1, 1)
    x = n.add("slice", n.reshape(x, (*batch, own, 1, length, size)), (0,) * len(shape), shape, strides)
    return n.reshape(x, (*batch, heads, length, size))


def _affine(t: Tensors, shape: Sizes) -> tuple[torch.Tensor, torch.Tensor]:
    return t.get("weight", torch.ones(shape)).cpu().double(), t.get("bias", torch.zeros(shape)).cpu().double()


def _normalize(
    n: Network, x: Node, weight: torch.Tensor, bias: torch.Tensor, axes: Sizes, eps: float, **more: Any
) -> Node:
    kind = "normalization_v2" if hasattr(n.definition, "add_normalization_v2") else "normalization"
    constants = (n.constant(one, len(n.shape(x))) for one in (weight, bias))
    return n.add(kind, x, *constants, _bits(axes), epsilon=eps, **more)


def _scale(n: Network, x: Node, weight: torch.Tensor, bias: torch.Tensor) -> Node:
    shape = n.shape(x)
    x = n.reshape(x, (*shape, 1, 1)[: max(4, len(shape))])
    y = n.add("scale_nd", x, n.trt.ScaleMode.CHANNEL, n.weights(bias), n.weights(weight), n.weights(None), 1)
    return n.reshape(y, shape)


def _bits(axes: Sizes) -> int:
    return sum(1 << axis for axis in axes)


_ALL = (conv, conv_transpose, max_pool, avg_pool, linear, matmul, sdpa, softmax, relu, add, cat, center_crop)
_NORMS = (batch_norm, instance_norm, group_norm, layer_norm, rms_norm)
LAYERS: dict[str, Callable[..., Node]] = {function.__name__: function for function in (*_ALL, *_NORMS)}
