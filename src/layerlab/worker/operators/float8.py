"""Few kernels take float8, so its values are checked in float32, which holds each of them exactly."""

from __future__ import annotations

import torch


def is_float8(dtype: torch.dtype) -> bool:
    return "float8" in str(dtype)


def readable(x: torch.Tensor) -> torch.Tensor:
    return x.float() if is_float8(x.dtype) else x


def before_rounding(seen: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    """Returns the exact values, moved towards a float8 result by as much as its last rounding may have moved them.

    A tolerance of several such roundings would pass almost anything. Past the largest value, some kernels saturate.
    """
    if not is_float8(seen.dtype) or seen.shape != exact.shape:
        return exact
    limits, found, exact = torch.finfo(seen.dtype), seen.double(), exact.double()
    half_step = exact.abs().clamp(min=limits.tiny).log2().floor().exp2() * (limits.eps / 2)
    is_past = (exact.abs() > limits.max) & (found.isnan() | (found * exact.sign() >= limits.max))
    return torch.where(is_past, found, exact + (found - exact).nan_to_num(0, 0, 0).clamp(-half_step, half_step))
