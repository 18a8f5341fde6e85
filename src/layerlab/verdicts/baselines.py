"""Changes in time and memory against a baseline, whose runs cannot alternate with those of the new stack.

The machine may have been faster or busier on that day. So the threshold is wider, it grows with what a yardstick shows
of the machine's load, and every run on the new stack must lie beyond every run of the baseline.
"""

from collections.abc import Sequence
from dataclasses import replace

from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.verdicts import statistics
from layerlab.verdicts.metrics import MEMORY, MEMORY_GROWTH, Metric
from layerlab.verdicts.model import Finding, Need, Verdict

ROUNDS = 3
LEAST_TIME_FACTOR = 1.3
LOAD_POWER = 2  # threads that wait for each other lose more to a busy machine than the yardstick does
_OF_MEMORY = (MEMORY.name, MEMORY_GROWTH.name)


def changes(same: Finding, old: History, new: History) -> list[Finding]:
    """A finding for each metric that changed, or may have. `old` was read from a baseline."""
    metrics = (metric for metric in same.metrics.values() if not why_not_compared(metric, old, new))
    return [finding for metric in metrics if (finding := _finding(same, metric, old, new))]


def why_not_compared(metric: Metric, old: History, new: History) -> str | None:
    if old.screen.saved_on != "this machine" or old.screen.machine.id != new.screen.machine.id:
        return "the baseline was saved on another machine"
    before, later = old.screen.program, (result.program for result in _timed(new) or [new.screen])
    if before and any(after and before.has_other_steps(after) for after in later):
        return "the program's steps were found in different ways on the two stacks"
    if len(_readings(metric, _timed(old))) < ROUNDS:
        return "the baseline has no undisturbed measurement of it"
    if len(_timed(new)) >= ROUNDS > len(_readings(metric, _timed(new))):
        return "the new stack could not be measured undisturbed"
    return None


def factor(metric: Metric, smaller: History, larger: History) -> float:
    """The least ratio that counts as a change."""
    usual = metric.factor[larger.screen.machine.device]
    if metric.name in _OF_MEMORY:
        return usual
    then, now = (min((run.yardstick or 0 for run in _timed(side)), default=0) for side in (smaller, larger))
    return max(usual, LEAST_TIME_FACTOR) * (max(1, now / then) ** LOAD_POWER if then else 1)


def _finding(same: Finding, metric: Metric, old: History, new: History) -> Finding | None:
    least, has_rounds = metric.least[new.screen.machine.device], len(_timed(new)) >= ROUNDS
    before = _readings(metric, _timed(old))
    after = _readings(metric, _timed(new)) if has_rounds else [x for x in [metric.read(new.screen)] if x is not None]
    if not after:
        return None
    is_up = _is_above(before, after, factor(metric, old, new), least)
    if not is_up and not _is_above(after, before, factor(metric, new, old), least):
        return None
    found = replace(same, verdict="unclear", metric=metric.name)
    if not has_rounds:
        return replace(found, reason=f"a possible change in {metric.label} is not confirmed yet", need=Need("round"))
    words: tuple[Verdict, Verdict] = (
        ("less_memory", "more_memory") if metric.name in _OF_MEMORY else ("faster", "slower")
    )
    change = statistics.estimate(list(zip(before, after, strict=False)), least)
    return replace(found, verdict=words[is_up], change=change, reason="against the runs that the baseline holds")


def _is_above(low: Sequence[float], high: Sequence[float], times: float, least: float) -> bool:
    return min(high) >= times * max(low) and min(high) - max(low) >= least


def _timed(history: History) -> list[Result]:
    return [result for result in history.later if result.yardstick]


def _readings(metric: Metric, runs: Sequence[Result]) -> list[float]:
    sound = (run for run in runs if run.timing and (metric.name in _OF_MEMORY or not run.timing.disturbed))
    return [value for run in sound if (value := metric.read(run)) is not None]
