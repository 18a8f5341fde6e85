"""Turns the times of a script's steps into samples whose mean is its throughput."""

from __future__ import annotations

import statistics

MAX_SAMPLES = 200
MAX_WARM_UP = 5  # steps, and at most a third of all
WARM_UP_FACTOR = 1.5


def warm_up_steps(times: list[float]) -> int:
    """How many of the first steps are warm-up: up to the last that is much slower than any step after it.

    A stall that comes back is no warm-up, since a later step is as slow.
    """
    first = range(min(MAX_WARM_UP, len(times) // 3))
    return max((n + 1 for n in first if times[n] > WARM_UP_FACTOR * max(times[n + 1 :])), default=0)


def samples_of(times: list[float]) -> list[float]:
    """Each sample is the mean of neighbouring steps, so that no stall is left out."""
    count = min(MAX_SAMPLES, len(times))
    edges = [n * len(times) // count for n in range(count + 1)]
    return [statistics.fmean(times[start:end]) for start, end in zip(edges, edges[1:])]
