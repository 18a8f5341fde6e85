"""What the kernels of a few operators do in a narrow dtype. Each function makes a float64 call do the same."""

from __future__ import annotations

import math
from typing import Any

import torch


def power(dtype: torch.dtype, func: Any, base: Any, exponent: Any, /, **kwargs: Any) -> Any:
    """Rounds a fractional exponent. A whole one stays, since it also decides the sign."""
    if isinstance(exponent, float) and not exponent.is_integer():
        exponent = float(torch.tensor(exponent, dtype=dtype))
    return func(base, exponent, **kwargs)


def norm(dtype: torch.dtype, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    y = func(*args, **kwargs)
    return y.masked_fill(y > torch.finfo(dtype).max, math.inf)


def product(dtype: torch.dtype, func: Any, x: torch.Tensor, /, *args: Any, **kwargs: Any) -> Any:
    """Makes a product infinite once its factors so far overflow, and takes off what their underflow loses."""
    if not x.numel():
        return func(x, *args, **kwargs)
    limits, (factors, dim) = torch.finfo(dtype), (x, args[0]) if args else (x.flatten(), 0)
    logs = (factors * 1.0).abs().log().nan_to_num_(0, 0, 0).cumsum(dim)  # a kernel may meet a zero last
    kept = (1 - (math.log(limits.tiny * limits.eps) - logs.cummin(dim).values).exp()).clamp_(min=0)
    kept.masked_fill_(logs.cummax(dim).values > math.log(limits.max), math.inf)
    y = func(x, *args, **kwargs)
    if y.numel() != kept.numel():
        kept = kept.select(dim, -1)
    return y.mul_(kept.reshape(y.shape)) if y.is_floating_point() or y.is_complex() else y
