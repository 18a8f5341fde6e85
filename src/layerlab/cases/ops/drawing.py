"""Helpers for the ops' generators of random cases. Some of what they draw breaks a rule, on purpose."""

from collections.abc import Iterable, Sequence
from random import Random
from typing import Any

Keys = dict[str, Any]  # as they would be typed


def shape(sizes: Iterable[object]) -> str:
    return "x".join(map(str, sizes))


def some(rng: Random, **options: Sequence[Any]) -> Keys:
    """Each option is left out half of the time."""
    return {key: rng.choice(values) for key, values in options.items() if rng.random() < 0.5}


def each_dimension(rng: Random, dimensions: int, low: int, high: int) -> str:
    """One value or one for each dimension, and now and then one too many."""
    count = rng.choice([1, dimensions]) if rng.random() < 0.97 else dimensions + 1
    return shape(rng.randint(low, high) for _ in range(count))


def near(rng: Random, sizes: Iterable[int]) -> list[int]:
    """Mostly the same sizes; now and then one of them is 1, or one more."""
    return [rng.choice([size] * 12 + [1, 1, size + 1]) for size in sizes]
