"""Which values of one size to try."""

from collections.abc import Callable, Iterable

from layerlab.cases.interface import Case
from layerlab.cases.sizes import Axis

MAX_ALIGNMENT = 128


def lowest_with(axis: Axis, first: Callable[[Iterable[Case]], Case | None]) -> Case | None:
    """By halving, between the lowest value, which lacks the bug, and the next below, which has it.

    `first` gets all the steps that halving takes for as long as they lack it, so that they can share a worker.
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
    """Small and round numbers, and those that keep the value's remainders or its alignment."""
    powers = [2**n for n in range(1, value.bit_length())]
    remainders = [value % power + more for power in powers if power >= 8 for more in (0, power)]
    aligned = [value - power for power in powers if power == 2 or (power <= MAX_ALIGNMENT and value % power == 0)]
    return sorted({n for n in (3, value // 2, *powers, *remainders, *aligned) if 1 < n < value})
