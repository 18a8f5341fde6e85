"""What changed for one case between two stacks, and what must still be run to be sure."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, get_args

from layerlab.cases.interface import Case
from layerlab.cases.known import KnownFailure
from layerlab.results.history import TELLING_RUNS, History, mostly_passes
from layerlab.results.records import Result
from layerlab.verdicts import signature, statistics
from layerlab.verdicts.known import known_failure
from layerlab.verdicts.metrics import BUILD_TIME, DEVICE_TIME, FIRST_CALL, MEMORY, METRICS, Metric, MetricName
from layerlab.verdicts.statistics import LOOKS, Change

# Most severe first.
Verdict = Literal[
    "broke",
    "flaky",
    "slower",
    "more_memory",
    "still_failing",
    "unclear",
    "fixed",
    "faster",
    "less_memory",
    "same",
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)

CONFIRMING_REPEATS = 2  # repeats on each of the two stacks, to confirm a change of status
MAX_ROUNDS = LOOKS[-1] + 2  # including rounds that were disturbed


@dataclass(frozen=True)
class Need:
    """The run that a finding still needs: a repeat on each stack, or a round of timing."""

    purpose: Literal["repeat", "round"]
    cold: bool = False  # with nothing loaded or compiled by an earlier case or run
    by_profiler: bool = False

    @property
    def is_alone(self) -> bool:
        return self.cold or self.purpose == "repeat"


@dataclass(frozen=True)
class Side:
    stack: str
    history: History | None
    absence: str = "it has not been run"  # why there is no history
    follows: str | None = None  # the stack before it in its series' file

    @property
    def is_lost(self) -> bool:
        """Whether a fault kept the case from being run or checked. A skip for its settings or its size is no fault."""
        return self.history is None or (not self.history.runs and self.history.screen.lost_its_check)

    @property
    def only_built(self) -> bool:
        return self.history is not None and self.history.only_built


@dataclass(frozen=True)
class Finding:
    case: Case
    old: Side
    new: Side
    verdict: Verdict
    metric: MetricName
    reason: str = ""
    change: Change | None = None
    need: Need | None = None
    compared: bool = True  # False if a side was not run, or ran on another machine
    accepted: str | None = None  # the reason that a file of accepted findings gives for it
    metrics: Mapping[MetricName, Metric] = field(
        default_factory=lambda: METRICS, hash=False, repr=False
    )  # thresholds used
    payback_calls: int | None = None  # the number of faster calls that make up for a slower first call

    @property
    def is_lost(self) -> bool:
        """Whether a result or a confirmation is missing, so that the comparison cannot rule out a regression."""
        if self.case.problem or self.verdict != "unclear":
            return False
        if self.need or self.old.is_lost or self.new.is_lost:
            return True
        old, new = self.old.history, self.new.history
        if self.compared or old is None or new is None:
            return False
        stopped_running = old.runs and not old.failures and not new.got_past_build and new.screen.phase != "check"
        return bool(stopped_running or (new.failures and not self.known))

    @property
    def known(self) -> KnownFailure | None:
        return known_failure(self.case, self.new.history)

    @property
    def is_regression(self) -> bool:
        """Whether the case got worse, and this is neither a known failure nor an accepted finding."""
        return self.is_worse and not self.known and not self.accepted

    @property
    def is_worse(self) -> bool:
        if self.verdict == "flaky":
            old, new = self.old.history, self.new.history
            return old is not None and new is not None and fails_anew(self.case, old, new)
        return self.verdict in ("broke", "slower", "more_memory")


def compare(case: Case, old: Side, new: Side, metrics: Mapping[MetricName, Metric] = METRICS) -> list[Finding]:
    """The findings for one case between two stacks: at least one. If nothing changed, the only finding is `same`."""
    finding = partial(Finding, case, old, new, metrics=metrics)
    if case.problem:
        return [finding("unclear", "status", f"invalid: {case.problem.message}", compared=False)]
    a, b = old.history, new.history
    if a and b and a.runs and not a.failures and b.screen.status == "invalid" and b.screen.phase != "set-up":
        return [finding("broke", "status", failure_text(b.screen))]  # torch now rejects a call that it took
    if a is None or b is None or not a.runs or not b.runs:
        absent = old if a is None or not a.runs else new
        why = absent.history.screen.message if absent.history else absent.absence
        return [finding("unclear", "status", f"not run on {absent.stack}: {why}", compared=False)]
    if a.screen.machine.id != b.screen.machine.id:
        why = f"the two stacks ran on different machines: {a.screen.machine}, and {b.screen.machine}"
        return [finding("unclear", "status", why, compared=False)]
    for side, built, other in ((old, a, b), (new, b, a)):
        if built.only_built and other.got_past_build:
            return [finding("unclear", "status", f"on {side.stack}: {built.result.message}", compared=False)]
    found = [_status_finding(finding("unclear", "status"), a, b)] if a.failures or b.failures else []
    if not found and (changed_values := _changed_values(a.screen, b.screen)):
        why = "Each stack agrees with its own float64 rerun, so either the operator's meaning changed or one is wrong"
        return [finding("broke", "status", f"{changed_values} has other values on the same inputs. {why}")]
    # A flaky failure that is not itself a regression must not hide a regression in time or memory.
    if found and (found[0].verdict != "flaky" or found[0].is_worse or b.fails_steadily or a.fails_steadily):
        return found
    same = finding("same", "build_time" if b.only_built else "device_time")
    changed = [one for metric in metrics.values() if (one := _metric_finding(same, metric, a, b))]
    return found + [_with_payback(one, changed) for one in changed] or [same]


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    def rank(finding: Finding) -> tuple[object, ...]:
        history, ratio = finding.new.history, finding.change.ratio if finding.change else 1
        failure = signature.rank(history.result) if history and history.failures else 0
        metric = list(METRICS).index(finding.metric) if finding.metric in METRICS else 0
        return (
            not finding.compared,
            VERDICTS.index(finding.verdict),
            finding.known is not None,
            failure,
            metric,
            -max(ratio, 1 / ratio),
            finding.case.text,
        )

    return sorted(findings, key=rank)


def _changed_values(old: Result, new: Result) -> str | None:
    """The first tensor whose reference differs between the stacks. Only torch itself defines such a reference."""
    for name in (name for name in old.sketches if name in new.sketches):
        (finite, others, allowed), (new_finite, new_others, new_allowed) = old.sketches[name], new.sketches[name]
        if abs(finite - new_finite) > allowed + new_allowed or not math.isclose(others, new_others, abs_tol=1e-6):
            return name
    return None


def _status_finding(unclear: Finding, a: History, b: History) -> Finding:
    case, old, new = unclear.case, unclear.old, unclear.new
    has_become_steady = a.is_flaky and b.fails_steadily
    broke = bool(b.failures) and (fails_anew(case, a, b) or (has_become_steady and mostly_passes(a.runs)))
    differ = broke or bool(a.failures) != bool(b.failures)
    wanted = TELLING_RUNS - 1 if has_become_steady and not broke else CONFIRMING_REPEATS if differ else 0
    if a.needs_repeat or b.needs_repeat or min(len(a.repeats), len(b.repeats)) < wanted:
        reason = f"{a.word} on the old stack, {b.word} on the new one; not confirmed yet"
        return replace(unclear, reason=reason, need=Need("repeat"))
    if b.is_flaky or (a.is_flaky and not broke):
        side, history = (new, b) if b.is_flaky else (old, a)
        return replace(unclear, verdict="flaky", reason=f"{_rate(side, history)}. {failure_text(history.result)}")
    if not b.failures:
        return replace(unclear, verdict="fixed", reason=f"was {failure_text(a.result)}")
    before, now = signature.status_text(a.result), signature.status_text(b.result)
    was = f" ({_rate(old, a)} too)" if a.is_flaky else f" (was {before})" if a.failures and before != now else ""
    return replace(unclear, verdict="broke" if broke else "still_failing", reason=failure_text(b.result) + was)


def fails_anew(case: Case, old: History, new: History) -> bool:
    """Whether the case fails on the new stack and either passed on the old one or failed less harmfully there."""
    return bool(new.failures) and (not old.failures or signature.is_worse(case, old.failures, new.failures))


def _rate(side: Side, history: History) -> str:
    return f"{len(history.failures)} of {len(history.runs)} runs on {side.stack} failed"


def _with_payback(finding: Finding, changed: Sequence[Finding]) -> Finding:
    """Adds to a slower first call how many faster calls make up for it: it may have compiled a better kernel."""
    gain = next((one.change for one in changed if (one.verdict, one.metric) == ("faster", DEVICE_TIME.name)), None)
    if (finding.verdict, finding.metric) != ("slower", FIRST_CALL.name) or not (gain and finding.change):
        return finding
    calls = math.ceil((finding.change.new - finding.change.old) / (gain.old * (1 - gain.ratio)))
    reason = f"each call takes {1 - gain.ratio:.0%} less time, which pays back the first after {calls:,} calls"
    return replace(finding, reason=reason, payback_calls=calls)


def failure_text(result: Result) -> str:
    where = "" if result.status in ("wrong", "invalid", "skipped") else f" in {result.phase}"
    first_line = result.message.partition("\n")[0]
    return f"{result.status}{where}: {first_line}"


def _metric_finding(same: Finding, metric: Metric, a: History, b: History) -> Finding | None:
    device = a.screen.machine.device
    limits = metric.factor[device], metric.least[device]
    if not _is_suspect(metric, _timed(a), _timed(b), *limits):
        return None
    unclear = replace(same, verdict="unclear", metric=metric.name)
    rounds = [(result, b.rounds[key]) for key, result in a.rounds.items() if key in b.rounds]
    if metric.cold:
        rounds = [pair for pair in rounds if pair[0].cold and pair[1].cold]
    flaws = [_flaw(metric, *pair) for pair in rounds]
    values = [
        (metric.read(x) or 0, metric.read(y) or 0) for (x, y), flaw in zip(rounds, flaws, strict=True) if not flaw
    ]

    change = None
    for count in range(LOOKS[0], min(len(values), LOOKS[-1]) + 1):
        change = statistics.estimate(values[:count], limits[1])
        decision = statistics.decide(change, *limits) if count in LOOKS else "unclear"
        if decision == "same" or statistics.is_cleared(change, *limits):
            return None
        if decision != "unclear":
            worse, better = ("more_memory", "less_memory") if metric.name == MEMORY.name else ("slower", "faster")
            return replace(unclear, verdict=worse if decision == "up" else better, change=change)  # type: ignore[arg-type]

    is_hopeless = len(flaws) >= LOOKS[0] and not values
    if len(values) < LOOKS[-1] and len(rounds) < MAX_ROUNDS and not is_hopeless:
        timers = {r.timing.timer for pair in [(a.screen, b.screen), *rounds] for r in pair if r.timing}
        need = Need("round", cold=metric.cold, by_profiler=len(timers) > 1)
        return replace(
            unclear, reason=f"a possible change in {metric.label} is not confirmed yet", change=change, need=need
        )
    too_noisy = f"{metric.label} varies too much to tell whether it changed"
    return replace(unclear, reason=too_noisy if len(values) >= LOOKS[-1] else next(filter(None, flaws)), change=change)


def _timed(history: History) -> Result:
    """The result to read metrics from: the screening or, if that failed, the first later run that was timed."""
    later = (result for result in history.later if result.timing and history.screen.failed)
    return next(later, history.screen)


def _is_suspect(metric: Metric, old: Result, new: Result, factor: float, least: float) -> bool:
    before, after = metric.read(old), metric.read(new)
    if old.failed or new.failed:  # a flaky failure left no measurement, so a change cannot be ruled out
        return metric.name in (DEVICE_TIME.name, MEMORY.name)
    if before is None or after is None or old is new:
        return False
    error = 0.0
    if metric.name == DEVICE_TIME.name and old.timing and new.timing:
        if _flaw(metric, old, new):
            return True
        error = math.hypot(*(statistics.relative_error(t.device_samples) for t in (old.timing, new.timing)))
    return statistics.is_suspect(before, after, error, factor, least)


def _flaw(metric: Metric, old: Result, new: Result) -> str | None:
    """Why these two results cannot be compared."""
    if metric.name == BUILD_TIME.name and old.build_time and new.build_time:
        return None
    if not old.timing or not new.timing or metric.read(old) is None or metric.read(new) is None:
        return f"{metric.label} could not be measured again"
    if metric.name == MEMORY.name:
        return None
    if old.timing.timer != new.timing.timer:
        return "the two stacks were timed with different timers"
    if old.card and new.card and old.card.uuid != new.card.uuid:
        return "the two stacks ran on different cards"
    return next(iter(old.timing.disturbed + new.timing.disturbed), None)
