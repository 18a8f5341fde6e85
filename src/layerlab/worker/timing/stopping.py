"""The stopping criterion: decides when there are enough timing samples."""

from __future__ import annotations

import statistics
from typing import Literal

Stop = Literal["tight", "budget", "limit"]

TIGHT_ERROR = 0.005  # the standard error of the median, as a fraction of the median
TIGHT_SAMPLES = 10
MIN_SAMPLES = 3  # this many are taken even if the time budget is spent
MAX_SAMPLES = 100
_MAD_TO_ERROR_OF_MEDIAN = 1.4826 * 1.2533


def reason_to_stop(samples: list[float], seconds_spent: float, seconds_allowed: float) -> Stop | None:
    if len(samples) >= TIGHT_SAMPLES:
        median = statistics.median(samples)
        deviation = statistics.median(abs(sample - median) for sample in samples)
        if _MAD_TO_ERROR_OF_MEDIAN * deviation / len(samples) ** 0.5 <= TIGHT_ERROR * median:
            return "tight"
    if len(samples) >= MAX_SAMPLES:
        return "limit"
    return "budget" if seconds_spent >= seconds_allowed and len(samples) >= MIN_SAMPLES else None
