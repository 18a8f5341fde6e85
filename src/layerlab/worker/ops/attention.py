"""Scaled dot-product attention."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F

from ..checking.rounding import Exact
from .base import (
    DROPOUT,
    Call,
    Function,
    Identity,
    Op,
    Results,
    Shapes,
    Tensors,
    Tile,
    Uncompared,
    boxes,
    needs_torch,
    serving,
)

if TYPE_CHECKING:
    from ..backends.trt_network import Network, Node

MASKS = ("mask", "attn_mask", "attn_bias")  # as the layer and the operators name it


def sdpa(t: Tensors, is_causal: bool, dropout_p: float, scale: float | None, enable_gqa: bool) -> Function:
    key, value, mask = t["key"], t["value"], t.get("mask")
    newer: dict[str, Any] = {}
    if scale is not None:
        needs_torch(1, "attention takes scale")
        newer["scale"] = scale
    if enable_gqa:
        needs_torch(5, "attention takes enable_gqa")
        newer["enable_gqa"] = True
    return lambda q, k=key, v=value, m=mask: F.scaled_dot_product_attention(q, k, v, m, dropout_p, is_causal, **newer)


def sdpa_reference(
    r: Exact, t: Tensors, is_causal: bool, scale: float | None, enable_gqa: bool, first_row: int = 0, **rest: Any
) -> Results:
    query, key, value = t["query"], t["key"], t["value"]
    if enable_gqa:
        heads = torch.arange(query.shape[-3], device=query.device)
        key, value = (x.index_select(-3, heads * x.shape[-3] // len(heads)) for x in (key, value))
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    query, key = r.stored_unless_fused(query * scale), key.transpose(-1, -2)
    product = query @ key
    scores = r.stored_unless_fused(product)
    drift = r.recomputed(query, key, product) if scores.requires_grad or value.requires_grad else None
    del product  # it is as large as the scores
    if is_causal:
        rows, columns = (torch.arange(size, device=query.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(columns > rows[:, None] + first_row, -math.inf)
    if "mask" in t:
        blind = ~visible(t["mask"]).any(-1, keepdim=True)  # a fully masked row outputs zeros
        if t["mask"].is_floating_point():
            scores = r.stored_unless_fused(scores + t["mask"].masked_fill(~visible(t["mask"]), 0))
        scores = scores.masked_fill(~(visible(t["mask"]) | blind), -math.inf)
    weights = (scores - scores.detach().amax(-1, keepdim=True)).exp()
    mixing = weights * t["kept"] / (1 - rest["dropout_p"]) if "kept" in t else weights
    mixed = r.stored(mixing) @ value
    if drift is not None:  # the backward pass has weights of its own, which are off by that share
        mixed = mixed + (mixing.detach() * drift) @ torch.where(value.isfinite(), value - value.detach(), 0)
        if scores.requires_grad:
            scores.register_hook(lambda gradient: gradient * (1 + drift))
    if "mask" in t:
        mixed = mixed.masked_fill(blind, 0)
    # Kernels compute the softmax's gradient from the rounded output, which leaves an error where the
    # gradients of a row should cancel. That gradient flows through the divisor.
    divisor = weights.sum(-1, keepdim=True).expand_as(mixed)
    return (mixed / r.through_stored(r.stored(divisor), mixed / divisor),)


def sdpa_tiles(shapes: Shapes, elements: int, enable_gqa: bool, **_: Any) -> Iterator[Tile]:
    *batch, length, width = shapes["output"]
    keys, size = shapes["key"][-2:]
    cost = keys + (size + width) * (1 + keys // length)
    for *box, rows in boxes([*batch, length], elements // cost):
        pieces = [box]
        if enable_gqa and box[-1] != slice(0, batch[-1]):  # a range of heads may split a GQA group
            pieces = [[*box[:-1], slice(head, head + 1)] for head in range(box[-1].start, box[-1].stop)]
        for piece in pieces:
            index = {name: serving(piece, batch, shapes[name][:-2]) for name in ("query", "key", "value")}
            index.update(query=(*index["query"], rows), output=(*piece, rows), kept=(*piece, rows))
            if "mask" in shapes:
                index["mask"] = serving([*piece, rows], [*batch, length], shapes["mask"][:-1])
            yield Tile(index, {"first_row": rows.start})


def sdpa_uncompared(t: Tensors, dropout_p: float, output: torch.Tensor | None = None, **_: Any) -> Uncompared:
    if dropout_p and "kept" not in t:
        return DROPOUT
    blind = ~visible(t["mask"]).any(-1, keepdim=True) if "mask" in t else None
    if blind is None or not blind.any():
        return None, {}
    if output is not None and not (output.ne(0) & blind).any():  # this kernel gives zeros, as the reference does
        return "fully masked rows are zeros here, but other releases differ on purpose", {"output": blind}
    reason = "fully masked rows, and gradients that they feed, are not compared: releases differ on purpose"
    fed = dict.fromkeys(("grad_key", "grad_value", *(f"grad_{name}" for name in MASKS)), blind.any())
    return reason, {"output": blind, "grad_query": blind, **fed}


def sdpa_identities(t: Tensors, results: Tensors, incoming: Tensors, dropout_p: float, **_: Any) -> list[Identity]:
    """The output is linear in `value`, so sum(output * grad_output) = sum(value * grad_value) for any dropout mask."""
    if not dropout_p or "kept" in t or "grad_value" not in results:
        return []
    forward = results["output"].double() * incoming["output"]
    return [Identity("grad_value", forward, results["grad_value"].double() * t["value"])]


def visible(mask: torch.Tensor) -> torch.Tensor:
    return mask if mask.dtype == torch.bool else mask > -math.inf


def _read_sdpa(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Call:
    if scale is not None and abs(scale * query.shape[-1] ** 0.5 - 1) < 1e-6:
        scale = None  # torch 2.0 does not take one
    params = {"key": key.shape, "value": value.shape, "is_causal": is_causal, "dropout_p": dropout_p, "scale": scale}
    return Call(
        "sdpa", {**params, "enable_gqa": enable_gqa}, {"query": query, "key": key, "value": value, "mask": attn_mask}
    )


def sdpa_tensorrt(
    n: Network, x: Node, t: Tensors, output: Sequence[int], is_causal: bool, scale: float | None, **a: Any
) -> Node:
    """Adds matmul, softmax, matmul: the pattern in exported models, which TensorRT fuses where it can."""
    query = n.shape(x)
    key, value = (n.input(t[name]) for name in ("key", "value"))
    if a["enable_gqa"]:
        key, value = (_repeat_heads(n, node, query[-3]) for node in (key, value))
    scores = n.product(n.combine("PROD", x, query[-1] ** -0.5 if scale is None else scale), key, transposed=True)
    if is_causal or "mask" in t:
        keep = torch.ones(n.shape(scores)[-2:], dtype=torch.bool).tril() if is_causal else visible(t["mask"]).cpu()
        scores = n.combine("SUM", scores, torch.zeros(keep.shape).masked_fill(~keep, -math.inf))
    return n.product(n.add("softmax", scores, axes=1 << len(n.shape(scores)) - 1), value)


def _repeat_heads(n: Network, x: Node, heads: int) -> Node:
    *batch, given, length, size = n.shape(x)
    if given == heads:
        return x
    shape, strides = (*batch, given, heads // given, length, size), (*[1] * len(batch), 1, 0, 1, 1)
    x = n.add("slice", n.reshape(x, (*batch, given, 1, length, size)), (0,) * len(shape), shape, strides)
    return n.reshape(x, (*batch, heads, length, size))


OPS = {
    "sdpa": Op(
        sdpa, sdpa_reference, sdpa_tiles, ("matmul_tf32",), sdpa_uncompared, identities=sdpa_identities, masks=MASKS
    )
}
READERS = {"scaled_dot_product_attention": _read_sdpa}
TENSORRT = {"sdpa": sdpa_tensorrt}
