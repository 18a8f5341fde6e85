"""Changes in time and memory between two stacks, and the rounds that confirm them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.verdicts import large_calls, slow_calls, statistics
from layerlab.verdicts.metrics import (
    BUILD_TIME,
    DEVICE_TIME,
    FIRST_CALL,
    HOST_TIME,
    MEMORY,
    MEMORY_GROWTH,
    Metric,
    share_after_steps,
)
from layerlab.verdicts.model import Finding, Need, Verdict
from layerlab.verdicts.statistics import LATE_LOOK, LOOKS

_OF_MEMORY = (MEMORY.name, MEMORY_GROWTH.name)
SPARE_ROUNDS = 2  # to replace those that were disturbed


def changes(same: Finding, a: History, b: History) -> list[Finding]:
    """A finding for each metric that changed, or may have. `same` is the finding if none did."""
    if same.metrics and any(screen.untimed and screen.status == "pass" for screen in (a.screen, b.screen)):
        return [replace(same, verdict="unclear", reason="its values were checked, but it was not timed")]
    changed = [finding for metric in same.metrics.values() if (finding := _metric_finding(same, metric, a, b))]
    return [_with_large_calls(_with_slow_calls(_with_payback(finding, changed), a, b), a, b) for finding in changed]


def _metric_finding(same: Finding, metric: Metric, a: History, b: History) -> Finding | None:
    device = a.screen.machine.device
    limits = metric.factor[device], metric.least[device]
    if not _is_suspect(metric, _timed(a), _timed(b), *limits):
        return None
    unclear = replace(same, verdict="unclear", metric=metric.name)
    rounds = a.rounds_with(b)
    if metric.cold:
        rounds = [pair for pair in rounds if pair[0].cold and pair[1].cold]
        # A first call is timed roughly on a shared device. Such rounds can clear a case, but cannot make a finding.
        rough = [_is_suspect(metric, *pair, *limits) for pair in rounds if pair[0].shared_device]
        if len(rough) >= LOOKS[0] and 2 * sum(rough) < len(rough):
            return None
        rounds = [pair for pair in rounds if not pair[0].shared_device]
    flaws = [_flaw(metric, *pair) for pair in rounds]
    values = [_read(metric, *pair) for pair, flaw in zip(rounds, flaws, strict=True) if not flaw]

    sound = tuple(x.round or "" for (x, _), flaw in zip(rounds, flaws, strict=True) if not flaw)
    # A layer was screened with many samples, but the rounds are all that is known of a program's step time.
    is_step_time = b.screen.program is not None and metric.name == DEVICE_TIME.name
    looks = _looks(metric, a, b, values, limits)
    decision, change = statistics.first_decision(values, looks, *limits, was_screened=not is_step_time)
    if decision == "same":
        return None
    unclear = replace(unclear, rounds=sound[: change.rounds]) if change else unclear
    if decision != "unclear":
        return replace(unclear, verdict=_verdict(metric, decision), change=change)

    measured = [pair for pair in rounds if not _mismatch(metric, *pair)]
    every = [_read(metric, *pair) for pair in measured]
    lower_bounds = [(before, _lower_bound(metric, new)) for (before, _), (_, new) in zip(every, measured, strict=True)]
    is_plain = bool(every) and statistics.is_plain_increase(lower_bounds, *limits)
    if is_plain and len(every) >= LOOKS[1]:
        why = f"the rounds were disturbed or varied widely, but each showed {statistics.PLAIN_FACTOR} times or more"
        change, ids = statistics.estimate(every, limits[1]), tuple(x.round or "" for x, _ in measured)
        return replace(unclear, verdict=_verdict(metric, "up"), change=change, reason=why, rounds=ids)
    is_too_noisy = len(values) >= looks[-1] or (
        is_step_time and change and len(values) >= LOOKS[1] and statistics.is_hopeless(change, looks[-1], *limits)
    )
    is_likely = is_step_time and change and change.ratio > limits[0] ** statistics.SLACK
    has_waited = looks == LOOKS or len(values) >= LOOKS[-1] or is_too_noisy  # quick rounds cost less than timing calls
    if is_likely and has_waited and (found := _despite_noise(replace(unclear, change=change), a, b, limits)):
        return found
    has_no_sound_round = len(flaws) >= LOOKS[0] and not values and not is_plain
    if not is_too_noisy and len(rounds) < looks[-1] + SPARE_ROUNDS and not has_no_sound_round:
        timers = {r.timing.timer for pair in [(a.screen, b.screen), *rounds] for r in pair if r.timing}
        need = Need("round", cold=metric.cold, by_profiler=len(timers) > 1)
        return replace(
            unclear, reason=f"a possible change in {metric.label} is not confirmed yet", change=change, need=need
        )
    too_noisy = f"{metric.label} varies too much to tell whether it changed"
    return replace(
        unclear, reason=next(filter(None, flaws), too_noisy) if len(values) < LOOKS[-1] else too_noisy, change=change
    )


def _verdict(metric: Metric, decision: statistics.Decision) -> Verdict:
    if metric.name in _OF_MEMORY:
        return "more_memory" if decision == "up" else "less_memory"
    return "slower" if decision == "up" else "faster"


def _looks(
    metric: Metric, a: History, b: History, values: Sequence[tuple[float, float]], limits: tuple[float, float]
) -> tuple[int, ...]:
    """The numbers of rounds after which to decide. A layer on a GPU gets LATE_LOOK if it still seems slower by then."""
    if metric.name != DEVICE_TIME.name:
        return LOOKS
    if b.screen.program:
        return _looks_of_program(a, b)
    usual = values[: LOOKS[-1]]
    is_late = b.screen.machine.device == "cuda" and len(usual) == LOOKS[-1]
    is_likely = is_late and statistics.seems_larger(statistics.estimate(usual, limits[1]), *limits)
    return (*LOOKS, LATE_LOOK) if is_likely else LOOKS


def _looks_of_program(a: History, b: History) -> tuple[int, ...]:
    first = a.rounds_with(b)[: LOOKS[0]]
    if not first or not all(result.program and result.program.started_warm for pair in first for result in pair):
        return LOOKS
    seconds = min(sum(result.seconds.get("forward", 0) for result in pair) for pair in first)
    return (*LOOKS, *(look for look in statistics.QUICK_LOOKS if look * seconds <= statistics.QUICK_SECONDS))


def _rounds_left(a: History, b: History) -> int:
    """Of those that a program may have for its step time. It is negative once more have been run."""
    return _looks_of_program(a, b)[-1] + SPARE_ROUNDS - len(a.rounds_with(b))


def _timed(history: History) -> Result:
    """The result to read metrics from: the screening or, if that failed, the first later run that was timed."""
    later = (
        result for result in history.later if result.timing and history.screen.failed and not history.screen.timing
    )
    return next(later, history.screen)


def _is_suspect(metric: Metric, old: Result, new: Result, factor: float, least: float) -> bool:
    before, after = metric.read(old), metric.read(new)
    if old.program and new.program and (old.timing is None or new.timing is None):
        return metric.name == DEVICE_TIME.name
    # A flaky failure left no measurement, so a change cannot be ruled out.
    if any(result.failed and not result.timing for result in (old, new)):
        return metric.name in (DEVICE_TIME.name, MEMORY.name)
    if before is None or after is None or old is new:
        return False
    if old.program and metric.name == DEVICE_TIME.name:  # a process's steps do not show how far the next may differ
        return max(before, after) > least
    if metric.name == FIRST_CALL.name and share_after_steps(old):
        return True
    is_modest = max(before, after) < factor**2 * min(before, after)
    if metric.name == HOST_TIME.name and is_modest and old.timing and new.timing:
        fastest = min(old.timing.host_samples), min(new.timing.host_samples)  # a busy host only ever adds time
        if not statistics.is_suspect(*fastest, 0, factor, least):
            return False
    error = 0.0
    if metric.name == DEVICE_TIME.name and old.timing and new.timing:
        if _mismatch(metric, old, new) or _disturbance(old, new):
            return True
        error = math.hypot(*(statistics.relative_error(t.device_samples) for t in (old.timing, new.timing)))
    return statistics.is_suspect(before, after, error, factor, least)


def _flaw(metric: Metric, old: Result, new: Result) -> str | None:
    """Why these two results cannot count as a sound round, or None if they can."""
    if mismatch := _mismatch(metric, old, new):
        return mismatch
    is_unmoved = metric.name in (*_OF_MEMORY, BUILD_TIME.name) or _cpu_times(metric, old, new)
    return None if is_unmoved else _disturbance(old, new)


def _disturbance(old: Result, new: Result) -> str | None:
    return next((why for result in (old, new) if result.timing for why in result.timing.disturbed), None)


def _cpu_times(metric: Metric, old: Result, new: Result) -> tuple[float, float] | None:
    """The two CPU times, which replace the wall times if another process was using the core."""
    before, after = (result.timing.cpu_time if result.timing else None for result in (old, new))
    return (before, after) if before and after and metric.name == DEVICE_TIME.name and _disturbance(old, new) else None


def _read(metric: Metric, old: Result, new: Result) -> tuple[float, float]:
    return _cpu_times(metric, old, new) or (metric.read(old) or 0, metric.read(new) or 0)


def _lower_bound(metric: Metric, result: Result) -> float:
    """A lower bound on the metric. A disturbance only adds time, but under the profiler it may add to every sample."""
    timing = result.timing
    if metric.name != DEVICE_TIME.name or timing is None or not timing.disturbed:
        return metric.read(result) or 0
    return 0 if timing.timer == "profiler" else timing.cpu_time or min(timing.device_samples)


def _mismatch(metric: Metric, old: Result, new: Result) -> str | None:
    if old.program and new.program and old.program.has_other_steps(new.program):
        return "the script's steps were found in different ways on the two stacks"
    if metric.name == BUILD_TIME.name and old.build_time and new.build_time:
        return None
    if not old.timing or not new.timing or metric.read(old) is None or metric.read(new) is None:
        return f"{metric.label} could not be measured again"
    if metric.name in _OF_MEMORY:
        return None
    if old.timing.timer != new.timing.timer:
        return "the two stacks were timed with different timers"
    if old.card and new.card and old.card.uuid != new.card.uuid:
        return "the two stacks ran on different cards"
    return None


def _with_payback(finding: Finding, changed: Sequence[Finding]) -> Finding:
    """Adds to a slower first call how many faster calls make up for it: it may have compiled a better kernel."""
    gain = next(
        (other.change for other in changed if (other.verdict, other.metric) == ("faster", DEVICE_TIME.name)), None
    )
    if (finding.verdict, finding.metric) != ("slower", FIRST_CALL.name) or not (gain and finding.change):
        return finding
    calls = math.ceil((finding.change.new - finding.change.old) / (gain.old * (1 - gain.ratio)))
    reason = f"each call takes {1 - gain.ratio:.0%} less time, which pays back the first after {calls:,} calls"
    return replace(finding, reason=reason, payback_calls=calls)


def _with_slow_calls(finding: Finding, a: History, b: History) -> Finding:
    """Adds to a script's slowdown which calls account for it, or else asks for the rounds that time them."""
    if (finding.verdict, finding.metric) != ("slower", DEVICE_TIME.name) or not b.screen.program:
        return finding
    timed = slow_calls.timed_rounds(a, b)
    if len(timed) < slow_calls.ROUNDS and _rounds_left(a, b) > -slow_calls.ROUNDS:
        return replace(finding, need=Need("round", by_profiler=True))
    if not timed or not finding.change:
        return finding
    placed = slow_calls.place(timed, finding.change, finding.case.text)
    return replace(
        finding, reason="; ".join(filter(None, [placed.sentence, finding.reason])), slow_calls=placed.culprits
    )


def _with_large_calls(finding: Finding, a: History, b: History) -> Finding:
    """Adds to a script's rise in memory which calls account for it, or else asks for the round that weighs them."""
    if (finding.verdict, finding.metric) != ("more_memory", MEMORY.name) or not b.screen.program or not finding.change:
        return finding
    if weighed := large_calls.weighed_round(a, b):
        placed = large_calls.place(weighed, finding.change, finding.case.text)
        return replace(finding, reason=placed.sentence, slow_calls=placed.culprits)
    if why := large_calls.why_not_weighed(a, b):
        return replace(finding, reason=f"no call is named, since the run that weighs them failed: {why}")
    may_run_more = _rounds_left(a, b) >= -slow_calls.ROUNDS
    return replace(finding, need=Need("round", weighs=True)) if may_run_more else finding


def _despite_noise(unclear: Finding, a: History, b: History, limits: tuple[float, float]) -> Finding | None:
    """Decides a script's likely slowdown by the call that grew most, or asks for the rounds that time its calls."""
    values = slow_calls.by_the_slowest_call(timed) if (timed := slow_calls.timed_rounds(a, b)) else []
    for count in (count for count in LOOKS if count <= len(values)):
        if statistics.decide(change := statistics.estimate(values[:count], limits[1]), *limits) == "up":
            why = "whole steps varied too much, so this ratio is worked out from that call's own time"
            return replace(unclear, verdict="slower", change=change, reason=why, rounds=())
    is_spread = len(values) >= LOOKS[0] and statistics.estimate(values, limits[1]).ratio < limits[0]
    may_run_more = len(timed) < LOOKS[-1] and _rounds_left(a, b) > -LOOKS[0]
    if may_run_more and not is_spread and len(values) == len(timed):
        reason = "a possible change in step time is not confirmed yet"
        return replace(unclear, reason=reason, need=Need("round", by_profiler=True))
    return None
