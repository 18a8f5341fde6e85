"""Finds an encoder layer whose fast path leaves out what the program changed in it, such as an adapter or a block."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from ...checking.comparison import Comparison
from ...checking.rounding import HALF_UNITS, TF32_UNIT, Precision
from ...checking.verdict import Verdict

OPERATOR = "aten._transformer_encoder_layer_fwd"
_BLOCKS = ("_sa_block", "_ff_block")
_USUAL_PARTS = {
    "MultiheadAttention",
    "NonDynamicallyQuantizableLinear",
    "Linear",
    "LayerNorm",
    "Dropout",
    "ReLU",
    "GELU",
}
_ARGUMENTS = ("src_mask", "src_key_padding_mask", "is_causal")
ROUNDINGS = 2  # both paths round at every step, so only a plain difference counts


def with_the_layers_own_path(compare: Callable[[], Verdict], output: torch.Tensor) -> Verdict:
    """`compare` checks the kernel for the weights that it was given."""
    verdict, frame = compare(), sys._getframe(1)
    while frame.f_back and frame.f_code is not nn.TransformerEncoderLayer.forward.__code__:
        frame = frame.f_back
    layer = frame.f_locals.get("self")
    if verdict.wrong or not isinstance(layer, nn.TransformerEncoderLayer) or not _is_changed(layer):
        return verdict
    src, options = frame.f_locals["src"], {key: frame.f_locals[key] for key in _ARGUMENTS if key in frame.f_locals}
    if src.is_nested:
        src, output = src.unbind()[0][None], output.unbind()[0][None]
    with torch.random.fork_rng([src.device] if src.is_cuda else []), torch.enable_grad():
        # The layer takes its ordinary path for an input that needs a gradient.
        plain = nn.TransformerEncoderLayer.forward(layer, src.detach().clone().requires_grad_(), **options).detach()
    unit = ROUNDINGS * max(TF32_UNIT, HALF_UNITS.get(output.dtype, 0.0))
    comparison = Comparison({"output": output}, Precision.of({output.dtype}, False, unit), "row")
    tally = comparison.add({"output": plain.where(output.isfinite() & plain.isfinite(), output).double()}, []).tallies
    name = "the fast path leaves out the program's changes to this layer; output"
    return replace(verdict, tallies={name: tally["output"]}) if tally["output"].wrong else verdict


def _is_changed(layer: Any) -> bool:
    stock = vars(nn.TransformerEncoderLayer)
    has_own_block = any(getattr(getattr(layer, name), "__func__", None) is not stock[name] for name in _BLOCKS)
    kinds = {type(part) for child in layer.children() for part in child.modules()}
    has_own_part = any(
        not kind.__module__.startswith("torch.nn.") or kind.__name__ not in _USUAL_PARTS for kind in kinds
    )
    return has_own_block or has_own_part
