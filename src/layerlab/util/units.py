"""Formats numbers for people to read."""

import time
from collections.abc import Sequence


def seconds(value: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if value >= 0.9995 * size:  # so that 999.7 ms shows as 1.00 s, not 1000 ms
            return f"{_three_digits(value / size)} {unit}"
    return f"{_three_digits(value * 1e6)} µs"


def size(value: float) -> str:
    for unit, power in (("TiB", 40), ("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if value >= 2**power:
            return f"{_three_digits(value / 2**power)} {unit}"
    return f"{value:.0f} B"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def listed(names: Sequence[str], most: int, noun: str = "") -> str:
    """As in "a, b and 3 more", or "a, b and 3 more tests"."""
    left = len(names) - most
    more = count(left, f"more {noun}") if noun else f"{left:,} more"
    return ", ".join(names[:most]) + (f" and {more}" if left > 0 else "")


def moment(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(timestamp))


def _three_digits(value: float) -> str:
    return f"{value:.{0 if value >= 99.95 else 1 if value >= 9.995 else 2}f}"


def share(fraction: float) -> str:
    """A percentage, rounded down, so that 100% means all."""
    return f"{int(fraction * 1000 + 1e-6) / 10:g}%"
