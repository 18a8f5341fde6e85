"""Like retired.py, but for the worker: this module needs torch, and must run on Python 3.9."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from layerlab.worker.ops.base import Tensors, Uncompared
from layerlab.worker.ops.interpolate import interpolate_readings

Sizes = Sequence[int]


def interpolate_uncompared(
    t: Tensors, size: list[int], scale_factor: list[float] | None, mode: str, **_: Any
) -> Uncompared:
    if interpolate_readings(t, size, scale_factor, mode)[1:]:
        return f"torch's kernels disagree on a scale factor of {scale_factor}", None
    return None, {}
