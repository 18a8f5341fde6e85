"""Decides whether paired measurements differ. It works on plain numbers, not on results."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from layerlab.verdicts.student import t_quantile

CONFIDENCE = 0.995
CLEARING_CONFIDENCE = 0.975  # one-sided
LOOKS = (3, 6, 10)  # the numbers of rounds after which a decision is tried
LATE_LOOK = 18  # one more try, if rounds are cheap and a change still seems likely
QUICK_LOOKS = (18, 30, 50)  # further tries for a program, as far as its rounds fit into QUICK_SECONDS
QUICK_SECONDS = 60
SCREEN_SHARE = 0.7  # a change under this share of the threshold at screening is not followed up
SMALLEST_SUSPECT = 0.4  # share of `least` under which no change reaches SCREEN_SHARE, whatever its ratio
PLAIN_FACTOR = 3  # a busy machine does not make one side this much slower in six rounds out of six
SLACK = 0.5  # how far a confidence interval may reach across the threshold, as a share of the threshold

Decision = Literal["up", "down", "same", "unclear"]


@dataclass(frozen=True)
class Change:
    """The ratio of new to old, with its confidence interval from `low` to `high`.

    `old` and `new` are geometric means of the rounds that count, so their quotient is the ratio. If the ratio is
    understated they are medians, since one of them may be zero.
    """

    old: float
    new: float
    ratio: float
    low: float
    high: float
    rounds: int
    error: float = 0.0  # the standard error of the ratio's logarithm
    is_understated: bool = False  # a value near zero was clamped, so the true ratio is further from 1
    medians: tuple[float, float] | None = None  # of all rounds. One disturbed round does not move these

    def threshold(self, factor: float, least: float) -> float:
        return threshold(*(self.medians or (self.old, self.new)), factor, least)

    @property
    def counted_rounds(self) -> int:
        return self.rounds - 2 * _trimmed(self.rounds)


def threshold(old: float, new: float, factor: float, least: float) -> float:
    """The log ratio that a change must reach to be both `factor` and `least` in size."""
    return max(math.log(factor), math.log1p(least / _positive(min(old, new), least)))


def is_suspect(old: float, new: float, error: float, factor: float, least: float) -> bool:
    """Whether one old and one new value differ enough to measure again. `error` is their ratio's relative error."""
    if not error and abs(new - old) < SMALLEST_SUSPECT * least:
        return False
    return _may_reach(abs(log_ratio(old, new, least)), error, threshold(old, new, factor, least))


def log_ratio(old: float, new: float, least: float) -> float:
    return math.log(_positive(new, least) / _positive(old, least))


def first_decision(
    pairs: Sequence[tuple[float, float]], looks: Sequence[int], factor: float, least: float, was_screened: bool
) -> tuple[Decision, Change | None]:
    """Takes the rounds in order. A change is shown only at one of the `looks`, but may be cleared after any round."""
    change = None
    for count in range(looks[0], min(len(pairs), looks[-1]) + 1):
        change = estimate(pairs[:count], least)
        if _is_cleared(change, factor, least, was_screened):
            return "same", change
        if count in looks and (decision := decide(change, factor, least)) != "unclear":
            return decision, change
    return "unclear", change


def _is_cleared(change: Change, factor: float, least: float, was_screened: bool) -> bool:
    """Whether the rounds show too small a change to follow up, by the same test that screening applies.

    A few rounds may agree by chance, and their error is then too small. That is allowed for if the rounds are all there
    is. Beside what a screening misses it hardly counts, and allowing for it would leave more cases unclear.
    """
    size, limit = abs(math.log(change.ratio)), change.threshold(factor, least)
    if _may_reach(size, change.error, limit):
        return False
    if was_screened or change.rounds >= LOOKS[-1]:
        return True
    return size + change.error * t_quantile(change.counted_rounds - 1, CLEARING_CONFIDENCE) < limit


def seems_larger(change: Change, factor: float, least: float) -> bool:
    """Whether the estimate itself is an increase that screening would follow up."""
    return math.log(change.ratio) >= SCREEN_SHARE * change.threshold(factor, least)


def is_hopeless(change: Change, rounds: int, factor: float, least: float) -> bool:
    """Whether the noise is so large that even that many rounds would neither clear the change nor show it."""
    error = change.error * math.sqrt(change.rounds / rounds)
    return error > change.threshold(factor, least) and abs(math.log(change.ratio)) < 2 * error


def is_plain_increase(pairs: Sequence[tuple[float, float]], factor: float, least: float) -> bool:
    """Whether every round shows an increase that noise does not explain."""
    return all(new >= max(PLAIN_FACTOR, factor) * old and new - old >= least for old, new in pairs)


def quantile(ordered: Sequence[float], share: float) -> float:
    """The same as `statistics.quantiles(method="inclusive")`, which takes several times as long."""
    index, rest = divmod(share * (len(ordered) - 1), 1)
    below = ordered[int(index)]
    return below + rest * (ordered[int(index) + 1] - below) if rest else below


def relative_error(samples: Sequence[float]) -> float:
    """The relative standard error of the median, estimated from the interquartile range."""
    if len(samples) < 2:
        return 0.0
    ordered = sorted(samples)
    low, median, high = quantile(ordered, 0.25), quantile(ordered, 0.5), quantile(ordered, 0.75)
    return 0.93 * (high - low) / median / math.sqrt(len(samples)) if median else 0.0


def estimate(pairs: Sequence[tuple[float, float]], least: float) -> Change:
    """A t-interval for the log ratios. From six rounds on, the two extremes are trimmed (Tukey-McLaughlin)."""
    clamped = sorted(((_positive(a, least), _positive(b, least)) for a, b in pairs), key=lambda pair: pair[1] / pair[0])
    logs, trim = [math.log(new / old) for old, new in clamped], _trimmed(len(pairs))
    kept = logs[trim : len(logs) - trim]
    winsorized = kept[:trim] + kept + kept[len(kept) - trim :]
    centre = statistics.fmean(kept)
    error = math.sqrt(statistics.variance(winsorized) * (len(logs) - 1) / (len(kept) * (len(kept) - 1)))
    reach = error * t_quantile(len(kept) - 1, (1 + CONFIDENCE) / 2)
    old, new = medians = statistics.median(a for a, _ in pairs), statistics.median(b for _, b in pairs)
    if not (is_understated := _positive(min(old, new), least) > min(old, new)):
        old, new = map(_geometric_mean, zip(*clamped[trim : len(logs) - trim], strict=True))
    ratios = math.exp(centre), math.exp(centre - reach), math.exp(centre + reach)
    return Change(old, new, *ratios, len(logs), error, is_understated, medians)


def _trimmed(rounds: int) -> int:
    """How many rounds are left out at each end."""
    return int(rounds >= LOOKS[1])


def _geometric_mean(values: Sequence[float]) -> float:
    return values[0] if len(set(values)) == 1 else statistics.geometric_mean(values)


def decide(change: Change, factor: float, least: float) -> Decision:
    """Decides only if the whole interval supports the estimate. "same" needs evidence, just as a change does."""
    limit = change.threshold(factor, least)
    centre, low, high = (math.log(value) for value in (change.ratio, change.low, change.high))
    if abs(centre) < limit:
        return "same" if max(high, -low) < (1 + SLACK) * limit else "unclear"
    if low > (1 - SLACK) * limit:
        return "up"
    return "down" if high < -(1 - SLACK) * limit else "unclear"


def _may_reach(size: float, error: float, limit: float) -> bool:
    return size >= SCREEN_SHARE * limit or size + 2 * error >= limit


def _positive(value: float, least: float) -> float:
    """Clamps a value to at least a tenth of `least`. Smaller values do not matter, and zero has no logarithm."""
    return max(value, least / 10)
