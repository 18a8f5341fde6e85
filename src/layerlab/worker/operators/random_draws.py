"""Checks random operators by what must hold of any draw. A reference here is the nearest output of which it holds."""

from __future__ import annotations

import math

import torch

from ..ops.base import Results
from .calling import Values

DEVIATIONS = 7  # a healthy statistic lies further from its expected value once in 10^11 draws
LEAST_SAMPLE = 256  # fewer values are too far from a normal distribution for that to hold
DROPOUTS = ("dropout", "native_dropout", "feature_dropout", "dropout1d", "dropout2d", "dropout3d")
_LONG_TAILED = ("log_normal", "cauchy")


def state(device: str | torch.device) -> bytes:
    """The state of torch's generators. An operator is random if and only if it changes them."""
    is_gpu = torch.device(device).type == "cuda"
    return bytes((torch.cuda.get_rng_state(device) if is_gpu else torch.get_rng_state()).tolist())


def dropout(name: str, v: Values, seen: Results, gradient: torch.Tensor | None) -> Results:
    """Returns the input, scaled where the kernel kept it. If it kept an unlikely share, everything counts as kept."""
    x, p = v["self"], v["p"]
    kept = seen[1] if name == "native_dropout" else (seen[0] != 0) | (False if gradient is None else gradient != 0)
    count = int((x != 0).sum())
    spread = count * p * (1 - p)
    if name in DROPOUTS[:2] and spread > LEAST_SAMPLE / 4:
        kept = kept | (abs(int((kept & (x != 0)).sum()) - count * (1 - p)) > DEVIATIONS * math.sqrt(spread))
    return (x * kept * (1 / (1 - p) if p < 1 else 0), kept)[: len(seen)]


def nearest_allowed(name: str, v: Values, seen: torch.Tensor) -> torch.Tensor:
    """Returns the output, moved into the operator's range, and onto its mean and deviation if those are unlikely."""
    name = name.removesuffix("_like")
    y = seen.double().nan_to_num(0, 0, 0) if seen.is_floating_point() else seen
    if name in _LONG_TAILED:  # a draw may be past the dtype's largest value
        y = torch.where(seen.isinf(), seen.double(), y) if seen.is_floating_point() else y
    if name == "randperm":
        return y.argsort().argsort().to(y.dtype)
    if (
        seen.is_complex()
        or seen.dtype == torch.bool
        or any(isinstance(v.get(key), torch.Tensor) for key in ("mean", "std", "high"))
    ):
        return y
    if name in ("rand", "uniform"):
        low, high = v.get("from", 0), v.get("to", 1)
        return _with_moments(y.clamp(low, high), (low + high) / 2, (high - low) / 12**0.5, seen.dtype)
    if name in ("randn", "normal"):
        return _with_moments(y, v.get("mean", 0), v.get("std", 1), seen.dtype)
    highest = v["high"] - 1 if name == "randint" else v["self"].shape[-1] - 1 if name == "multinomial" else None
    if name in ("bernoulli", "randint", "multinomial", "poisson", "geometric"):
        return y.round().clamp(v.get("low", 0), 1 if name == "bernoulli" else highest)
    return y.clamp(min=0) if name in ("exponential", "log_normal") else y


def _with_moments(y: torch.Tensor, mean: float, std: float, dtype: torch.dtype) -> torch.Tensor:
    if y.numel() < LEAST_SAMPLE:
        return y
    allowed = DEVIATIONS * std / math.sqrt(y.numel()) + torch.finfo(dtype).eps * (abs(mean) + 4 * std)
    if abs(float(y.mean()) - mean) <= allowed and abs(float(y.std()) - std) <= allowed:
        return y
    return (y - y.mean()) / y.std().clamp(min=1e-300) * std + mean
