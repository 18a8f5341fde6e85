"""Convolutions and transposed convolutions."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F

from ..checking.rounding import Exact
from .base import ALL, Call, Function, Op, Results, Shapes, Tensors, Tile, boxes, by_rank

if TYPE_CHECKING:
    from ..backends.trt_network import Network, Node

Sizes = list[int]
PLACES_PER_PART = 1024
MAX_PARTS = 256


def conv(
    t: Tensors,
    stride: Sizes,
    padding: Sizes,
    post_padding: Sizes,
    dilation: Sizes,
    groups: int,
    padding_mode: str,
) -> Function:
    function, weight, bias = getattr(F, f"conv{len(stride)}d"), t["weight"], t.get("bias")
    # As in torch's modules, whatever the convolution cannot pad by itself is padded first.
    shared = [min(pair) if padding_mode == "zeros" else 0 for pair in zip(padding, post_padding)]
    rest = [side[dim] - shared[dim] for dim in reversed(range(len(stride))) for side in (padding, post_padding)]
    if not any(rest):
        return lambda x: function(x, weight, bias, stride, shared, dilation, groups)
    mode = "constant" if padding_mode == "zeros" else padding_mode
    return lambda x: function(F.pad(x, rest, mode), weight, bias, stride, shared, dilation, groups)


def conv_reference(
    r: Exact,
    t: Tensors,
    stride: Sizes,
    padding: Sizes,
    post_padding: Sizes,
    dilation: Sizes,
    groups: int,
    padding_mode: str,
) -> Results:
    n, weight = len(stride), r.stored(t["weight"])
    if groups > 1 and weight.shape[1] == 1:  # cuDNN accumulates a depthwise weight's gradient from rounded partial sums
        weight = r.scattered(weight, min(MAX_PARTS, t["input"].numel() // groups // PLACES_PER_PART))
    x = r.stored(r.scattered(t["input"], math.prod(weight.shape[2:])))
    batch = x.shape[: -n - 1]
    x = pad(x.reshape(-1, *x.shape[-n - 1 :]), padding, post_padding, padding_mode)
    for dim, (kernel, step, gap) in enumerate(zip(weight.shape[2:], stride, dilation)):
        x = x.unfold(2 + dim, gap * (kernel - 1) + 1, step)[..., ::gap]
    size = x.shape[2 : 2 + n]
    patches = x.permute(1, *range(2 + n, 2 + 2 * n), 0, *range(2, 2 + n))  # channel, tap, sample, position
    weight = weight.reshape(groups, weight.shape[0] // groups, -1)
    y = (weight @ patches.reshape(groups, weight.shape[2], -1)).reshape(-1, x.shape[0], *size).transpose(0, 1)
    return (with_bias(r, y, t).reshape(*batch, -1, *size),)


def conv_tiles(shapes: Shapes, elements: int, **args: Any) -> Iterator[Tile]:
    n = len(args["stride"])
    cost = shapes["input"][-n - 1] * max(math.prod(shapes["weight"][2:]), math.prod(args["stride"]))
    positions = elements // (cost + shapes["output"][-n - 1])
    if args["padding_mode"] != "zeros":  # such padding may read the far side, so samples are not split
        for box in boxes(shapes["input"][: -n - 1], positions // math.prod(shapes["output"][-n:])):
            yield Tile({"input": box, "output": box})
        return
    for batch, places in _output_boxes(shapes, n, positions):
        taken, before, after = [], [], []
        for place, (size, span, step, padding) in zip(places, _geometry(shapes, args)):
            start, stop = place.start * step - padding, (place.stop - 1) * step + span - padding
            taken.append(_clipped(start, stop, size))
            before.append(taken[-1].start - start)
            after.append(stop - taken[-1].stop)
        index = {"input": (*batch, ALL, *taken), "output": (*batch, ALL, *places)}
        yield Tile(index, {"padding": before, "post_padding": after})


def conv_transpose(
    t: Tensors,
    stride: Sizes,
    padding: Sizes,
    post_padding: Sizes,
    output_padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> Function:
    function, weight, bias = getattr(F, f"conv_transpose{len(stride)}d"), t["weight"], t.get("bias")
    if padding == post_padding:
        return lambda x: function(x, weight, bias, stride, padding, output_padding, groups, dilation)
    shared = [min(pair) for pair in zip(padding, post_padding)]
    crop = (..., *(slice(a - both, both - b or None) for a, b, both in zip(padding, post_padding, shared)))
    return lambda x: function(x, weight, bias, stride, shared, output_padding, groups, dilation)[crop]


def conv_transpose_reference(
    r: Exact,
    t: Tensors,
    stride: Sizes,
    padding: Sizes,
    post_padding: Sizes,
    output_padding: Sizes,
    dilation: Sizes,
    groups: int,
) -> Results:
    n, x, weight = len(stride), r.stored(t["input"]), r.stored(t["weight"])
    batch, size, kernel = x.shape[: -n - 1], x.shape[-n:], weight.shape[2:]
    x = x.reshape(-1, groups, weight.shape[0] // groups, math.prod(size))
    samples = x.shape[0]
    x = x.permute(1, 2, 3, 0).flatten(2)
    terms = r.stored(weight.reshape(groups, x.shape[1], -1).transpose(1, 2) @ x)  # channel, tap, position, sample

    full = [(length - 1) * s + d * (k - 1) + 1 for length, s, d, k in zip(size, stride, dilation, kernel)]
    taps = places = torch.zeros((), dtype=torch.int64, device=x.device)
    for dim in range(n):
        taps = taps[..., None] * full[dim] + torch.arange(kernel[dim], device=x.device) * dilation[dim]
        places = places[..., None] * full[dim] + torch.arange(size[dim], device=x.device) * stride[dim]
    targets = (taps.reshape(-1, 1) + places.reshape(1, -1)).flatten()
    terms = terms.reshape(-1, len(targets), samples)
    y = terms.new_zeros(len(terms), math.prod(full), samples).index_add(1, targets, terms)
    y = y.permute(2, 0, 1).reshape(samples, -1, *full)
    y = pad(y, [-a for a in padding], [extra - b for extra, b in zip(output_padding, post_padding)], "zeros")
    return (with_bias(r, y, t).reshape(*batch, *y.shape[1:]),)


def conv_transpose_tiles(shapes: Shapes, elements: int, **args: Any) -> Iterator[Tile]:
    n = len(args["stride"])
    overlap = 1 + math.prod(shapes["weight"][2:]) // math.prod(args["stride"])
    cost = shapes["output"][-n - 1] * overlap + shapes["input"][-n - 1]
    for batch, places in _output_boxes(shapes, n, elements // cost):
        taken, before, after = [], [], []
        for place, (size, span, step, padding) in zip(places, _geometry(shapes, args)):
            start, stop = place.start + padding, place.stop + padding
            taken.append(_clipped((start - span) // step + 1, (stop - 1) // step + 1, size))
            before.append(start - taken[-1].start * step)
            after.append((taken[-1].stop - 1) * step + span - stop)
        index = {"input": (*batch, ALL, *taken), "output": (*batch, ALL, *places)}
        yield Tile(index, {"padding": before, "post_padding": after, "output_padding": [0] * n})


def pad(x: torch.Tensor, before: Sizes, after: Sizes, mode: str) -> torch.Tensor:
    """Pads the dimensions after the second. A negative amount crops."""
    for dim, (a, b) in enumerate(zip(before, after), 2):
        size = x.shape[dim]
        if mode == "zeros":
            if a > 0 or b > 0:
                left, right = (x.new_zeros(*x.shape[:dim], max(n, 0), *x.shape[dim + 1 :]) for n in (a, b))
                x = torch.cat([left, x, right], dim)
            x = x.narrow(dim, max(-a, 0), size + a + b)
            continue
        place = torch.arange(-a, size + b, device=x.device)
        sources = {
            "replicate": place.clamp(0, size - 1),
            "reflect": size - 1 - (size - 1 - place.abs()).abs(),
            "circular": place % size,
        }
        x = x.index_select(dim, sources[mode])
    return x


def with_bias(r: Exact, y: torch.Tensor, t: Tensors) -> torch.Tensor:
    return r.stored(y) + t["bias"].view(-1, *[1] * (y.dim() - 2)) if "bias" in t else y


def _output_boxes(shapes: Shapes, n: int, positions: int) -> Iterator[tuple[Any, Any]]:
    output = shapes["output"]
    for box in boxes((*output[: -n - 1], *output[-n:]), positions):
        yield box[:-n], box[-n:]


def _geometry(shapes: Shapes, args: dict[str, Any]) -> Iterator[tuple[int, int, int, int]]:
    """Yields, for each spatial dimension: the input size, the dilated kernel size, the stride and the padding."""
    spans = [gap * (kernel - 1) + 1 for gap, kernel in zip(args["dilation"], shapes["weight"][2:])]
    return zip(shapes["input"][-len(spans) :], spans, args["stride"], args["padding"])


def _clipped(start: int, stop: int, size: int) -> slice:
    """Clips a slice to the input, but never to nothing, so that a tile wholly in the padding still has an input."""
    start = min(max(start, 0), size - 1)
    return slice(start, min(max(stop, start + 1), size))


def _read_conv(
    op: str,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Call:
    sizes = {"in_channels": weight.shape[1] * groups, "out_channels": weight.shape[0], "kernel_size": weight.shape[2:]}
    params = {**sizes, "stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    return Call(op, {**params, "bias": bias is not None}, {"input": input, "weight": weight, "bias": bias})


def _read_conv_transpose(
    op: str,
    input: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Call:
    call = _read_conv(op, input, weight, bias, stride, padding, dilation, groups)
    call.params.update(
        in_channels=weight.shape[0], out_channels=weight.shape[1] * groups, output_padding=output_padding
    )
    return call


def conv_tensorrt(n: Network, x: Node, t: Tensors, output: Sequence[int], padding_mode: str, **a: Any) -> Node:
    before, after = a["padding"], a["post_padding"]
    if padding_mode != "zeros":
        x = n.pad(x, before, after, padding_mode)
        before = after = [0] * len(before)
    return n.unfolded(_convolve(n, "convolution_nd", x, t, t.get("bias"), len(t["weight"]), before, after, a), output)


def conv_transpose_tensorrt(
    n: Network, x: Node, t: Tensors, output: Sequence[int], output_padding: Sequence[int], **a: Any
) -> Node:
    """TensorRT has no output_padding, so this crops less. Any positions still missing get only the bias."""
    after = [max(0, crop - extra) for crop, extra in zip(a["post_padding"], output_padding)]
    rest = [max(0, extra - crop) for crop, extra in zip(a["post_padding"], output_padding)]
    bias, channels = t.get("bias"), t["weight"].shape[1] * a["groups"]
    y = _convolve(n, "deconvolution_nd", x, t, None if any(rest) else bias, channels, a["padding"], after, a)
    y = n.pad(y, n.wide([0] * len(rest), 0), n.wide(rest, 0))
    if any(rest) and bias is not None:
        y = n.combine("SUM", y, bias.view(-1, *[1] * max(2, len(rest))))
    return n.unfolded(y, output)


def _convolve(
    n: Network,
    kind: str,
    x: Node,
    t: Tensors,
    bias: Any,
    channels: int,
    before: Sequence[int],
    after: Sequence[int],
    a: dict[str, Any],
) -> Node:
    return n.add(
        *(kind, n.batched(x, len(before)), channels, n.wide(t["weight"].shape[2:], 1)),
        *(n.weights(t["weight"]), n.weights(bias)),
        stride_nd=n.wide(a["stride"], 1),
        dilation_nd=n.wide(a["dilation"], 1),
        pre_padding=n.wide(before, 0),
        post_padding=n.wide(after, 0),
        num_groups=a["groups"],
    )


# Without cuDNN, torch convolves through cuBLAS.
OPS = {
    "conv": Op(conv, conv_reference, conv_tiles, ("tf32", "matmul_tf32"), may_meet_only_padding=("weight",)),
    "conv_transpose": Op(
        conv_transpose,
        conv_transpose_reference,
        conv_transpose_tiles,
        ("tf32", "matmul_tf32"),
        may_meet_only_padding=("weight",),
    ),
}
READERS = {**by_rank(_read_conv, "conv"), **by_rank(_read_conv_transpose, "conv_transpose")}
TENSORRT = {"conv": conv_tensorrt, "conv_transpose": conv_transpose_tensorrt}
