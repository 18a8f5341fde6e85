"""Finds out what a kernel with dropout dropped, so that its results have an exact reference.

A kernel keeps its mask to itself, but the mask does not depend on the values. So the same kernel is called again with
the same random numbers, on inputs that make each element of the mask show in the output.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ..operators.random_draws import DEVIATIONS, LEAST_SAMPLE
from ..ops.base import Tensors
from ..process.failures import WrongShape
from ..protocol import reach

# Takes a layer's tensors and any changed arguments, and returns its output with the random numbers of the real call.
Redraw = Callable[..., torch.Tensor]
RATE_STEP = 2**-7  # FlashAttention rounds the probability to a byte
MEMORY_FACTOR = 4  # the free memory that a check needs, over the size of the mask
# The biases that make a cell forget its state and pass on its candidate, and the place of that candidate.
_OPEN_GATES = {"lstm": ([30.0, -30.0, 0.0, 30.0], 2), "gru": ([0.0, -30.0, 0.0], 2)}
_DIRECTIONS = ("", "_reverse")


def has_dropout(args: dict[str, Any]) -> bool:
    between_layers = args.get("training") and args.get("num_layers", 1) > 1 and args.get("dropout")
    return 0 < (args.get("dropout_p") or between_layers or 0) < 1


def recovered(family: str, t: Tensors, output: torch.Tensor, redraw: Redraw, room: int, **args: Any) -> Tensors:
    """Returns the masks by the names that the layer's reference reads, or none. `room` is the free memory, in bytes."""
    if not has_dropout(args) or not output.numel():
        return {}
    if family == "rnn":
        return _between_layers(t, output, redraw, **args)
    fits = MEMORY_FACTOR * math.prod(output.shape[:-1]) * t["key"].shape[-2] <= room
    return _of_attention(t, output, redraw, **args) if fits else {}


def _of_attention(
    t: Tensors, output: torch.Tensor, redraw: Redraw, dropout_p: float, is_causal: bool, **_: Any
) -> Tensors:
    """With equal scores, and values that are a part of the identity matrix, the output is that part of the mask."""
    probe = {name: _filled_like(x, x.dtype == torch.bool) for name, x in t.items()}
    (rows, width), keys = output.shape[-2:], t["key"].shape[-2]
    value = probe["value"].detach()[tuple(slice(None if step else 1) for step in probe["value"].stride())]
    if value.shape[-2:] != (keys, width):
        return {}
    kept, count = output.new_empty(*output.shape[:-1], keys, dtype=torch.bool), 0
    for start in range(0, keys, width):
        value.zero_()[..., start : start + width, :].diagonal(0, -2, -1).fill_(1)
        kept[..., start : start + width] = shown = redraw(probe)[..., : keys - start] != 0
        count += int(shown.sum())
    visible = sum(min(row + 1, keys) for row in range(rows)) if is_causal else rows * keys
    _require_likely(count, math.prod(output.shape[:-2]) * visible, dropout_p, "attention weights")
    return {"kept": kept}


def _filled_like(x: torch.Tensor, value: float) -> torch.Tensor:
    """It has the same strides and alignment, which choose the kernel."""
    offset = x.storage_offset() % 64
    extent = offset + 1 + reach(x.shape, x.stride())
    return x.new_full((extent,), value).as_strided(x.shape, x.stride(), offset).detach().requires_grad_(x.requires_grad)


def _between_layers(
    t: Tensors, output: torch.Tensor, redraw: Redraw, num_layers: int, dropout: float, lengths: Any, **args: Any
) -> Tensors:
    """A layer that passes its input on, above layers with a constant output, shows the mask below it.

    cuDNN draws a mask for each direction that reads a layer's output.
    """
    count, masks = 1 + args["bidirectional"], Tensors()

    def shown(constant: int, layers: int, sources: Sequence[int]) -> torch.Tensor:
        probe = _passing_on(t, constant, layers, sources, **args)
        return (redraw(probe, num_layers=layers, bias=True).detach() > 1e-3).unflatten(-1, (count, -1))

    all_the_way = torch.ones_like(output, dtype=torch.bool).unflatten(-1, (count, -1))
    for layer in range(1, num_layers):
        found = torch.stack([shown(layer, layer + 1, [source] * count) for source in range(count)], -2)
        all_the_way &= found.diagonal(0, -3, -2).transpose(-1, -2)
        masks |= {f"kept_l{layer}{name}": mask.flatten(-2) for name, mask in zip(_DIRECTIONS, found.unbind(-3))}
    if num_layers > 2 and not torch.equal(shown(1, num_layers, range(count)), all_the_way):
        return {}  # with fewer layers the kernel draws other masks
    for mask in masks.values():
        size = sum(lengths) * output.shape[-1] if lengths else mask.numel()
        _require_likely(int(mask.sum()), size, dropout, "values between two layers")
    return masks


def _passing_on(
    t: Tensors, constant: int, layers: int, sources: Sequence[int], cell: str, hidden_size: int, **_: Any
) -> Tensors:
    """The tensors of an RNN whose first `constant` layers give a positive value, and whose others keep each zero.

    `sources` says which direction of the layer below each direction passes on.
    """
    x, width, directions = t["input"], t["weight_hh_l0"].shape[1], _DIRECTIONS[: len(sources)]
    gates, candidate = _OPEN_GATES.get(cell, ([0.0], 0))
    probe = {"input": _filled_like(x, 0)}
    for name in t.keys() & {"h_0", "c_0"}:
        probe[name] = t[name].new_zeros(layers * len(directions), *t[name].shape[1:])
    like, units = t["weight_hh_l0"], slice(candidate * hidden_size, (candidate + 1) * hidden_size)
    for layer in range(layers):
        for place, direction in zip(sources, directions):
            weight = like.new_zeros(len(like), width * len(directions) if layer else x.shape[-1])
            bias = like.new_tensor(gates).repeat_interleave(hidden_size)
            if layer < constant:
                bias[units] = 1
            else:
                weight[units, place * width : (place + 1) * width].diagonal().fill_(1)
            own = {"weight_ih": weight, "weight_hh": torch.zeros_like(like), "bias_ih": bias, "bias_hh": 0 * bias}
            if "weight_hr_l0" in t:
                own["weight_hr"] = torch.eye(width, hidden_size, dtype=like.dtype, device=like.device)
            probe |= {f"{name}_l{layer}{direction}": tensor for name, tensor in own.items()}
    return probe


def _require_likely(kept: int, count: int, p: float, what: str) -> None:
    spread = count * p * (1 - p)
    if spread > LEAST_SAMPLE / 4 and abs(kept - count * (1 - p)) > DEVIATIONS * math.sqrt(spread) + RATE_STEP * count:
        raise WrongShape(f"dropout keeps {kept / count:.1%} of the {what}, not {1 - p:.1%}")
