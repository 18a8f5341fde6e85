"""Student's t distribution, for a whole number of degrees of freedom."""

import math
from functools import cache


@cache
def t_quantile(degrees: int, probability: float) -> float:
    """The value that t is below with this probability. It is found by bisecting the angle atan(t / sqrt(degrees))."""
    wanted, low, high = abs(2 * probability - 1), 0.0, math.pi / 2
    while wanted and low < (angle := (low + high) / 2) < high:
        low, high = (angle, high) if _probability_within(angle, degrees) < wanted else (low, angle)
    return math.copysign(math.sqrt(degrees) * math.tan(low), probability - 0.5)


def _probability_within(angle: float, degrees: int) -> float:
    """The probability that |t| < sqrt(degrees) * tan(angle), by Abramowitz and Stegun's 26.7.3 and 26.7.4."""
    first_power, cosine = degrees % 2, math.cos(angle)
    total, term = 0.0, math.sin(angle) * cosine**first_power
    for power in range(first_power, degrees - 1, 2):
        total += term
        term *= cosine**2 * (power + 1) / (power + 2)
    return (angle + total) * 2 / math.pi if first_power else total
