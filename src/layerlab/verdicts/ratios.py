"""A confirmed ratio in words, the same in every command, page and file."""

import math

from layerlab.verdicts.statistics import Change


def ratio(change: Change) -> str:
    if not change.is_understated:
        return f"{change.ratio:.2f}x"
    return (
        f"at least {_rounded_towards_one(change.ratio)}x"
        if change.ratio > 1
        else f"at most {_rounded_towards_one(change.ratio)}x"
    )


def interval(change: Change) -> str:
    """Formats the confidence interval. If the ratio is only a bound, the interval is given as a bound too."""
    if not change.is_understated:
        return f"{change.low:.2f} to {change.high:.2f}"
    return (
        f"{_rounded_towards_one(change.low)} or more"
        if change.ratio > 1
        else f"{_rounded_towards_one(change.high)} or less"
    )


def with_interval(change: Change) -> str:
    return f"{ratio(change)} ({interval(change)}, {change.rounds} rounds)"


def _rounded_towards_one(bound: float) -> str:
    """Two digits, rounded towards 1 so that the bound still holds."""
    unit = 10.0 ** (math.floor(math.log10(bound)) - 1)
    return f"{(math.floor if bound > 1 else math.ceil)(round(bound / unit, 6)) * unit:g}"
