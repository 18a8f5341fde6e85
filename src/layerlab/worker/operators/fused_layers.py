"""The plain definitions of the fast paths that MultiheadAttention and TransformerEncoderLayer take in inference."""

from __future__ import annotations

import math
from collections.abc import Iterator

import torch

from ..checking.rounding import Exact
from ..ops.base import Results, Shapes, Tensors, Tile, boxes
from .calling import Values

PADDING_MASK = 1  # the `mask_type` of a mask with a row for each sample, and not for each query
HIDDEN_BELOW = -1e4  # an additive mask's values at or below this count as masked out


def attention(r: Exact, v: Values) -> Results:
    output, weights = _attend(r, v, v["query"], v["key"], v["value"], v["num_head"])
    if not v["need_weights"]:
        return (output,)
    return output, weights.mean(1) if v["average_attn_weights"] else weights


def encoder_layer(r: Exact, v: Values) -> Results:
    def norm(x: torch.Tensor, number: int) -> torch.Tensor:
        x = x - r.wide(x.mean(-1, keepdim=True))
        x = x / (x.square().mean(-1, keepdim=True) + v["eps"]).sqrt()
        return r.stored(x * v[f"norm_weight_{number}"] + v[f"norm_bias_{number}"])

    def attend(x: torch.Tensor) -> torch.Tensor:
        return _attend(r, v, x, x, x, v["num_heads"])[0]

    def feed_forward(x: torch.Tensor) -> torch.Tensor:
        x = _linear(r, x, v["ffn_weight_1"], v["ffn_bias_1"])
        return _linear(r, _gelu(r, x) if v["use_gelu"] else r.relu(x), v["ffn_weight_2"], v["ffn_bias_2"])

    x = v["src"]
    for number, block in enumerate([attend, feed_forward], 1):
        x = r.stored(x + block(norm(x, number))) if v["norm_first"] else norm(r.stored(x + block(x)), number)
    return (x,)


def _attend(r: Exact, v: Values, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int) -> Results:
    query, key, value = (
        _linear(r, x, weight, bias).unflatten(2, (heads, -1)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), v["qkv_weight"].chunk(3), v["qkv_bias"].chunk(3))
    )
    scores = r.stored(r.stored(query / math.sqrt(query.shape[-1])) @ key.mT) + _bias(v)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    weights = r.stored(weights / weights.sum(-1, keepdim=True))
    return _linear(r, r.stored(weights @ value).transpose(1, 2).flatten(2), v["proj_weight"], v["proj_bias"]), weights


def _gelu(r: Exact, x: torch.Tensor) -> torch.Tensor:
    """cuBLAS has only the approximation by tanh."""
    erf = (x / 2**0.5).erf()
    if x.is_cuda:
        erf = r.approximated(erf, lambda: (math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)).tanh())
    return r.stored(x * (1 + erf) / 2)


def _linear(r: Exact, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return r.stored(r.stored(x @ weight.T) + bias)


def _bias(v: Values) -> torch.Tensor:
    """What the mask adds to the scores. As the layers' docs say, True hides a key, and a float is added."""
    mask = v["mask"]
    if mask is None:
        return v["self"].new_zeros(1, 1)
    if not mask.is_floating_point():
        mask = torch.where(mask.bool(), -math.inf, 0.0)
    return mask[:, None, None] if v["mask_type"] == PADDING_MASK and mask.dim() == 2 else mask


def queries_without_keys(name: str, v: Values, outputs: Tensors) -> Tensors:
    bias = _bias(v)
    is_blind = (bias <= HIDDEN_BELOW).all(-1, keepdim=True)[(None,) * (4 - bias.dim())]
    if not is_blind.any():
        return {}
    return {key: is_blind if output.dim() == 4 else is_blind.any(1) for key, output in outputs.items()}


def tiles(v: Values, shapes: Shapes, elements: int) -> Iterator[Tile]:
    """Each has some of the samples."""
    batch, length, width = v["self"].shape
    names = ["src", "query", "key", "value", "output", "output2"]
    if v["mask"] is not None and (v["mask"].dim() == 4 or v["mask_type"] == PADDING_MASK):
        names.append("mask")
    cost = length * (length * (v.get("num_heads") or v["num_head"]) + 8 * width)
    return (Tile(dict.fromkeys(names, box)) for box in boxes([batch], elements // cost))
