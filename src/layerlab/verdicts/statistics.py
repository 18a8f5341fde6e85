"""Decides whether paired measurements differ. Sees only numbers."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

CONFIDENCE = 0.995
LOOKS = (3, 6, 10)  # numbers of rounds after which a decision is tried
SCREEN_SHARE = 0.7  # of the threshold: a smaller change at screening is not followed up
SMALLEST_SUSPECT = 0.4  # of the least change: no smaller one reaches that share, whatever its ratio
SLACK = 0.5  # of the threshold: how far past it an interval may reach

Decision = Literal["up", "down", "same", "unclear"]


@dataclass(frozen=True)
class Change:
    """New over old."""

    old: float
    new: float
    ratio: float
    low: float
    high: float
    rounds: int
    error: float = 0.0  # the standard error of the ratio's logarithm
    is_understated: bool = False  # a value near zero was raised, so the true ratio is further from 1


def threshold(old: float, new: float, factor: float, least: float) -> float:
    """The log ratio that a change must reach to be both `factor` and `least` in size."""
    return max(math.log(factor), math.log1p(least / _positive(min(old, new), least)))


def is_suspect(old: float, new: float, error: float, factor: float, least: float) -> bool:
    """From one value a side, with the relative standard error of their ratio."""
    if not error and abs(new - old) < SMALLEST_SUSPECT * least:
        return False
    size = abs(math.log(_positive(new, least) / _positive(old, least)))
    return _may_reach(size, error, threshold(old, new, factor, least))


def is_cleared(change: Change, factor: float, least: float) -> bool:
    """Whether the rounds pass the test that every unsuspected case passed at screening."""
    limit = threshold(change.old, change.new, factor, least)
    return not _may_reach(abs(math.log(change.ratio)), change.error, limit)


def quantile(ordered: Sequence[float], share: float) -> float:
    """As the standard library's inclusive quantiles, which take several times as long."""
    index, rest = divmod(share * (len(ordered) - 1), 1)
    below = ordered[int(index)]
    return below + rest * (ordered[int(index) + 1] - below) if rest else below


def relative_error(samples: Sequence[float]) -> float:
    """Of the median, from the spread of the middle half."""
    if len(samples) < 2:
        return 0.0
    ordered = sorted(samples)
    low, median, high = quantile(ordered, 0.25), quantile(ordered, 0.5), quantile(ordered, 0.75)
    return 0.93 * (high - low) / median / math.sqrt(len(samples)) if median else 0.0


def estimate(pairs: Sequence[tuple[float, float]], least: float) -> Change:
    """A Student interval for the log ratios. From six rounds on, the two extremes are trimmed (Tukey-McLaughlin)."""
    from scipy.special import stdtrit

    logs = sorted(math.log(_positive(new, least) / _positive(old, least)) for old, new in pairs)
    trim = int(len(logs) >= LOOKS[1])
    kept = logs[trim : len(logs) - trim]
    winsorized = kept[:trim] + kept + kept[len(kept) - trim :]
    centre = statistics.fmean(kept)
    error = math.sqrt(statistics.variance(winsorized) * (len(logs) - 1) / (len(kept) * (len(kept) - 1)))
    reach = error * float(stdtrit(len(kept) - 1, (1 + CONFIDENCE) / 2))
    old, new = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios = math.exp(centre), math.exp(centre - reach), math.exp(centre + reach)
    return Change(old, new, *ratios, len(logs), error, _positive(min(old, new), least) > min(old, new))


def decide(change: Change, factor: float, least: float) -> Decision:
    """Both "changed" and "same" need evidence: the whole interval must bear the estimate out."""
    limit = threshold(change.old, change.new, factor, least)
    centre, low, high = (math.log(value) for value in (change.ratio, change.low, change.high))
    if abs(centre) < limit:
        return "same" if max(high, -low) < (1 + SLACK) * limit else "unclear"
    if low > (1 - SLACK) * limit:
        return "up"
    return "down" if high < -(1 - SLACK) * limit else "unclear"


def _may_reach(size: float, error: float, limit: float) -> bool:
    return size >= SCREEN_SHARE * limit or size + 2 * error >= limit


def _positive(value: float, least: float) -> float:
    """Values far below what matters are all alike, and may be zero."""
    return max(value, least / 10)
