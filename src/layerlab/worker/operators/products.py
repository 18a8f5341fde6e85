"""References for the matrix products that have no float64 kernel: scaled, grouped, and of 8-bit or 4-bit weights."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import torch

from ..checking.rounding import Exact
from ..ops.base import Results, Tensors
from .calling import Values

# torch's ScalingType, with which the second form of a scaled product says how its scales are laid out.
TENSOR_WISE, ROW_WISE, BLOCKS_OF_32, BLOCKS_OF_128, SQUARES_OF_128 = 0, 1, 3, 4, 5
FLOAT8_SUM_UNIT = 2.0**-13  # tensor cores add float8 products in about 14 bits, and drop the rest
TERMS_IN_A_STEP, TERMS_IN_A_SHORT_SUM = 32, 128  # without `use_fast_accum`, each short sum is added in float32


def scaled(r: Exact, v: Values) -> Results:
    a, b = v["self"], v["mat2"]
    y = _product(r, v, a * _scales(v, "a", a), b * _scales(v, "b", b.T).T)
    y = y if v["bias"] is None else r.stored(y) + v["bias"]
    if v.get("scale_result") is not None and "float8" in str(v["out_dtype"] or "float8"):
        y = y * v["scale_result"] if y.is_cuda else y / v["scale_result"]  # torch defines it so for each device
    return (y,)


def _product(r: Exact, v: Values, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """With `use_fast_accum`, 4,096 terms of one sign come out 7% short on an H100, and those of both signs 0.4%."""
    y, loss = a @ b, FLOAT8_SUM_UNIT * a.shape[-1] / TERMS_IN_A_STEP
    if not (y.is_cuda and v.get("use_fast_accum")):
        return y
    return r.approximated(y, lambda: y * (1 - loss * (y.abs() / (a.abs() @ b.abs())).nan_to_num(0)))


def _scales(v: Values, side: str, matrix: torch.Tensor) -> torch.Tensor:
    """The scale of each element of a matrix whose last dimension is the one that is summed."""
    scale, (rows, terms) = _first(v[f"scale_{side}"]), matrix.shape
    if scale is None or scale.numel() == 1:
        return matrix.new_ones(1, 1) if scale is None else scale.reshape(1, 1)
    recipe = _first(v.get(f"recipe_{side}"))
    if recipe is None:  # the first form tells it by the shape
        scale = scale.T if side == "b" and scale.dim() == 2 else scale
        recipe = ROW_WISE if scale.shape in [(rows,), (rows, 1)] else BLOCKS_OF_128
    elif recipe == SQUARES_OF_128:
        scale = scale.T
    if recipe == ROW_WISE:
        return scale.reshape(rows, 1)
    height, width = 1 if len(scale) == rows else 128, 32 if recipe == BLOCKS_OF_32 else 128
    return scale.repeat_interleave(height, 0)[:rows].repeat_interleave(width, 1)[:, :terms]


def _first(value: Any) -> Any:
    return next(iter(value), None) if isinstance(value, list) else value


def has_packed_scales(v: Values, t: Tensors) -> bool:
    """The scales of the MX and NV formats are swizzled for the GPU, and their 4-bit values come in pairs."""
    if "recipe_a" in v:
        is_known = {*v["recipe_a"], *v["recipe_b"]} <= {TENSOR_WISE, ROW_WISE, BLOCKS_OF_128, SQUARES_OF_128}
        is_known |= v["recipe_a"] == v["recipe_b"] == [BLOCKS_OF_32] and "offs" not in v
        is_transposed = list(v["contraction_dim"]) not in ([], [1, 0])
        return not is_known or any(v["swizzle_a"]) or is_transposed or "float4" in str(v["self"].dtype)
    return any(x.element_size() == 1 for name, x in t.items() if name.startswith("scale"))


def float8_sum_unit(v: Values) -> float:
    terms = v["self"].shape[-1] if v.get("use_fast_accum") else TERMS_IN_A_SHORT_SUM
    return FLOAT8_SUM_UNIT * math.sqrt(max(1, terms / TERMS_IN_A_STEP)) if v["self"].is_cuda else 0.0


def grouped(r: Exact, v: Values) -> Results:
    """`offs` cuts the rows of `self`, the columns of `mat2` or, if both are matrices, the terms of the sums."""
    a, b = r.stored(v["self"]), r.stored(v["mat2"])
    scale_a, scale_b = (_first(v.get(f"scale_{side}")) for side in "ab")
    ends = [] if v["offs"] is None else v["offs"].tolist()
    cuts = [slice(start, end) for start, end in zip([0, *ends], ends)]
    cuts_terms, times = a.dim() == b.dim() == 2, partial(_product, r, v)
    if scale_a is not None and not cuts_terms:
        a, b = a * scale_a[..., None], b * scale_b[..., None, :]
    if cuts_terms:
        y = torch.stack([times(a[:, cut], b[cut]) for cut in cuts])
        y = y if scale_a is None else y * scale_a.view(len(y), -1, 1) * scale_b.view(len(y), 1, -1)
    elif a.dim() == 2:
        rest = a.new_zeros(len(a) - ends[-1], b.shape[2])
        y = torch.cat([*(times(a[cut], matrix) for cut, matrix in zip(cuts, b)), rest])
    elif b.dim() == 2:
        rest = a.new_zeros(a.shape[1], b.shape[1] - ends[-1])
        y = torch.cat([*(times(matrix, b[:, cut]) for cut, matrix in zip(cuts, a)), rest], 1)
    else:
        y = times(a, b)
    return (y,)


def outside_every_group(name: str, v: Values, outputs: Tensors) -> Tensors:
    """The kernel leaves what lies after the last offset unwritten, in its output and in the gradients."""
    a, b = v["self"], v["mat2"]
    if v["offs"] is None:
        return {}
    rows, terms, columns = (torch.arange(n, device=a.device) >= v["offs"][-1] for n in (*a.shape[-2:], b.shape[-1]))
    masks = {
        (2, 3): dict.fromkeys(["output", "grad_self"], rows[:, None]),
        (3, 2): dict.fromkeys(["output", "grad_mat2"], columns),
        (2, 2): {"grad_self": terms, "grad_mat2": terms[:, None]},
    }[a.dim(), b.dim()]
    return {key: mask for key, mask in masks.items() if mask.any()}


def of_int8(r: Exact, v: Values) -> Results:
    """float64 holds these sums exactly."""
    return ((v["self"].double() @ v["mat2"].double()).long().int(),)


def with_int8_weights(r: Exact, v: Values) -> Results:
    return (v["self"] @ r.stored(v["mat2"] * v["scales"][:, None]).T,)


def with_int4_weights(r: Exact, v: Values) -> Results:
    scales, zeros = v["qScaleAndZeros"].repeat_interleave(v["qGroupSize"], 0).unbind(2)
    return (v["self"] @ r.stored((_unpacked(v["mat2"], *scales.shape) - 8) * scales + zeros),)


def packed_int4(v: Values, packed: torch.Tensor) -> tuple[Results, Results]:
    """What the packed weights hold, and what they should."""
    given = v["self"]
    whole = torch.stack([given >> 4, given & 15], 2).flatten(1) if given.dtype == torch.uint8 else given
    return (_unpacked(packed, *whole.T.shape).T.int(),), (whole.int(),)


def _unpacked(packed: torch.Tensor, terms: int, columns: int) -> torch.Tensor:
    """Reads 4-bit weights by multiplying them with the identity, since their order depends on the processor.

    A fault in that reading shows in the check of the call that packed them.
    """
    is_for_cpu = not packed.is_cuda and hasattr(torch, "_weight_int4pack_mm_for_cpu")
    multiply = torch._weight_int4pack_mm_for_cpu if is_for_cpu else torch._weight_int4pack_mm
    like = {"dtype": torch.bfloat16, "device": packed.device}
    unscaled = torch.tensor([1, 8], **like).repeat(terms // 32, columns, 1)
    read = multiply(torch.eye(terms, **like), packed, 32, unscaled).double()
    return read.round().clamp(0, 15)
