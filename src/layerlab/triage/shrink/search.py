"""Chooses which values to try for one size of a case."""

from collections.abc import Callable, Iterable

from layerlab.cases.interface import ShrinkableCase
from layerlab.cases.sizes import Axis

MAX_ALIGNMENT = 128


def lowest_with(
    axis: Axis, first: Callable[[Iterable[ShrinkableCase]], ShrinkableCase | None]
) -> ShrinkableCase | None:
    """Bisects one axis, and returns the smallest case found that has the bug.

    The bug must be absent at `axis.lowest` and present at `axis.below`. `first` returns the first of its cases that has
    the bug. It is given every midpoint that bisection would visit if none had the bug, so that they can share a worker.
    """
    low, high = axis.lowest or 0, axis.below or 0
    while True:
        path = [low]
        while (middle := axis.near((path[-1] + high) // 2, path[-1], high)) is not None:
            path.append(middle)
        places = {case: place for place, value in enumerate(path) if place and (case := axis.at(value))}
        if not (found := first(places)):
            return axis.at(high)
        low, high = path[places[found] - 1], path[places[found]]


def round_values(value: int) -> list[int]:
    """Smaller values to try: 3, half the value, powers of two, and numbers with the same remainder or alignment."""
    powers = [2**n for n in range(1, value.bit_length())]
    remainders = [value % power + more for power in powers if power >= 8 for more in (0, power)]
    aligned = [value - power for power in powers if power == 2 or (power <= MAX_ALIGNMENT and value % power == 0)]
    return sorted({n for n in (3, value // 2, *powers, *remainders, *aligned) if 1 < n < value})
