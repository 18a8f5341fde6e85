"""Checks that a case with `deterministic=true` gives the same bits on every call."""

from __future__ import annotations

from collections.abc import Callable

import torch

from .reference import Observed

REPEATS = 3


def variation(first: list[Observed], again: Callable[[], list[Observed]]) -> str | None:
    """Describes what differs in a repeated call, or returns None. Dropout and running statistics are exempt."""
    if any(layer.op.uncompared(layer.tensors, **layer.args)[1] is None for layer in first):
        return None
    for _ in range(REPEATS):
        for number, (before, after) in enumerate(zip(first, again()), 1):
            later = after.results()
            for name, seen in before.results().items():
                count = 0 if name.startswith("new_") else _differing(seen, later[name])
                if count:
                    tensor = f"layer {number} {name}" if len(first) > 1 else name
                    return (
                        f"{tensor}: {count:,} of {seen.numel():,} values vary between calls, under deterministic=true"
                    )
    return None


def _differing(a: torch.Tensor, b: torch.Tensor) -> int:
    return int(((a != b) & ~(a.isnan() & b.isnan())).sum())
