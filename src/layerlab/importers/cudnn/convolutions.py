"""A convolution as cuDNN describes it, and the case that it is."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from layerlab.cases.recorded.writing import layout_keys, with_shared_layout
from layerlab.importers.cudnn.api_log import DATA, FILTER, Fields

_DTYPES = {"float": "float32", "half": "float16", "double": "float64"}

Sizes = tuple[int, ...]


@dataclass(frozen=True)
class Tensor:
    shape: Sizes
    strides: Sizes | None
    dtype: str


@dataclass(frozen=True)
class Geometry:
    """The sizes that a convolution's forward and two backward operations share. If transposed, it maps `y` to `x`."""

    x: Sizes
    weight: Sizes
    y: Sizes
    dtype: str
    stride: Sizes
    dilation: Sizes
    before: Sizes
    after: Sizes
    groups: int | None = None  # None: as many as the channels imply


def dtype_name(word: str) -> str:
    word = word.removeprefix("CUDNN_DATA_").lower()
    return _DTYPES.get(word, word)


def channels_last_strides(shape: Sizes) -> Sizes:
    return math.prod(shape[1:]), 1, *(shape[1] * math.prod(shape[dim + 1 :]) for dim in range(2, len(shape)))


def read_tensor(fields: Fields) -> Tensor:
    shape = tuple(fields["dimA"])
    strides = tuple(fields["strideA"]) if "strideA" in fields else None
    strides = channels_last_strides(shape) if fields.get("format") == "CUDNN_TENSOR_NHWC" else strides
    return Tensor(shape, strides, dtype_name(fields.get("type") or fields["dataType"]))


def read_convolution(fields: Fields, earlier: Iterable[Geometry]) -> tuple[Geometry, dict[str, Tensor]]:
    """An entry that was cut short lacks its last tensor, which follows from the rest or from an earlier call."""
    described = {name: fields.get(f"{name[0]}Desc") or fields.get(f"d{name[0]}Desc") for name in ("x", "weight", "y")}
    whole = {name: desc for name, desc in described.items() if desc and desc.keys() & {"strideA", "format"}}
    tensors, sizes = {name: read_tensor(descriptor) for name, descriptor in whole.items()}, fields["convDesc"]
    before, after = (sizes.get(name, sizes.get("padA")) for name in ("lowerPadA", "upperPadA"))
    window = tuple(tuple(values) for values in (sizes["strideA"], sizes["dilationA"], before, after))
    groups = int(sizes["groupCount"]) if "groupCount" in sizes else None
    if missing := [name for name in described if name not in tensors]:
        (name,) = missing
        alike = (g for g in earlier if (g.stride, g.dilation, g.before, g.after) == window)
        same = next((g for g in alike if all(getattr(g, key) == tensor.shape for key, tensor in tensors.items())), None)
        shape = getattr(same, name) if same else _implied_shape(name, tensors, window, groups or 1)
        other = tensors["x" if name == "y" else "y"]
        is_last = other.strides == channels_last_strides(other.shape)
        tensors[name] = Tensor(shape, channels_last_strides(shape) if is_last else None, other.dtype)
    x, weight, y = (tensors[name] for name in described)
    if any(len(values) != len(x.shape) - 2 for values in window):
        raise ValueError
    groups = None if groups and groups * weight.shape[1] == x.shape[1] else groups
    return Geometry(
        x.shape, weight.shape, y.shape, x.dtype, window[0], window[1], window[2], window[3], groups
    ), tensors


def _implied_shape(name: str, tensors: dict[str, Tensor], window: tuple[Sizes, ...], groups: int) -> Sizes:
    weight, other = tensors["weight"].shape, tensors["x" if name == "y" else "y"].shape
    sizes = list(zip(other[2:], weight[2:], *window, strict=True))
    if name == "y":
        return other[0], weight[0], *((n + a + b - d * (k - 1) - 1) // s + 1 for n, k, s, d, a, b in sizes)
    return other[0], weight[1] * groups, *((n - 1) * s + d * (k - 1) + 1 - a - b for n, k, s, d, a, b in sizes)


def left_over(g: Geometry) -> list[int]:
    """Returns, per dimension, how many elements at the end of `x` no window reaches."""
    sizes = zip(g.x[2:], g.y[2:], g.weight[2:], g.stride, g.dilation, g.before, g.after, strict=True)
    return [x + a + b - (y - 1) * s - d * (k - 1) - 1 for x, y, k, s, d, a, b in sizes]


def case_keys(g: Geometry, first: str, tensors: dict[str, Tensor], backward: set[str]) -> tuple[str, dict[str, Any]]:
    """`first` is the operation that is the layer's forward pass, and `backward` are those of its backward pass."""
    is_transposed, groups = first == DATA, g.groups or max(1, g.x[1] // g.weight[1])
    source = g.y if is_transposed else g.x
    channels = [g.weight[1] * groups, g.weight[0]][:: -1 if is_transposed else 1]
    keys: dict[str, Any] = {"input": source, "in_channels": channels[0], "out_channels": channels[1], "bias": False}
    keys |= {"kernel_size": g.weight[2:], "stride": g.stride, "dilation": g.dilation}
    keys |= {"padding": g.before, "post_padding": g.after, "groups": groups, "dtype": g.dtype}
    keys |= {"output_padding": left_over(g)} if is_transposed else {}
    parts = {"input": tensors["y" if is_transposed else "x"], "weight": tensors["weight"]}
    if backward:
        parts["grad_output"] = tensors["x" if is_transposed else "y"]
        keys |= {"pass": "backward", "input.requires_grad": bool(backward - {FILTER})}
        keys["weight.requires_grad"] = FILTER in backward
    op = f"conv{'_transpose' if is_transposed else ''}{len(g.stride)}d"
    return op, with_shared_layout(keys | placements(parts), list(parts))


def placements(tensors: dict[str, Tensor]) -> dict[str, Any]:
    laid_out = (layout_keys(name, t.shape, t.strides) for name, t in tensors.items() if t.strides)
    return {key: value for keys in laid_out for key, value in keys.items()}
