"""A confirmed ratio in words, the same in every command, page and file."""

import math

from layerlab.verdicts.statistics import Change


def ratio(change: Change) -> str:
    """The quotient of the two figures. It is rough if one of them is near zero."""
    if not change.is_understated:
        return f"{change.ratio:.2f}x"
    if change.old <= 0 or change.new <= 0:
        return "up from nothing" if change.ratio > 1 else "down to nothing"
    return f"about {float(f'{change.new / change.old:.2g}'):,.10g}x"


def interval(change: Change) -> str:
    """Formats the confidence interval. If a figure is near zero, only the end that is nearer to 1 is known."""
    if not change.is_understated:
        return f"{change.low:.2f} to {change.high:.2f}"
    if change.ratio > 1:
        return f"at least {_rounded_towards_one(change.low)}x"
    return f"at most {_rounded_towards_one(change.high)}x"


def rounds(change: Change) -> str:
    counted = f"{change.counted_rounds} of " if change.counted_rounds < change.rounds else ""
    return f"{counted}{change.rounds} rounds"


def with_interval(change: Change) -> str:
    return f"{ratio(change)} ({interval(change)}, {rounds(change)})"


def _rounded_towards_one(bound: float) -> str:
    """Two digits, rounded towards 1 so that the bound still holds."""
    unit = 10.0 ** (math.floor(math.log10(bound)) - 1)
    return f"{(math.floor if bound > 1 else math.ceil)(round(bound / unit, 6)) * unit:g}"
