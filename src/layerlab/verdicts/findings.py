"""What changed for one case between two stacks, and what must still be run to be sure."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, get_args

from layerlab.cases.case import Case
from layerlab.cases.known import KnownFailure
from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.verdicts import statistics
from layerlab.verdicts.known import known_failure
from layerlab.verdicts.metrics import BUILD_TIME, DEVICE_TIME, MEMORY, METRICS, Metric, MetricName
from layerlab.verdicts.statistics import LOOKS, Change
from layerlab.worker.protocol import FAILING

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

CONFIRMING_REPEATS = 2  # on each side of a change of status
MAX_ROUNDS = LOOKS[-1] + 2  # disturbed ones included


@dataclass(frozen=True)
class Need:
    """More evidence: a repeat on each side, or a round of timing."""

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
    accepted: str | None = None  # why a file of accepted findings lets it pass

    @property
    def known(self) -> KnownFailure | None:
        return known_failure(self.case, self.new.history)

    @property
    def is_regression(self) -> bool:
        """A new one: a known failure or an accepted finding does not count."""
        return self.is_worse and not self.known and not self.accepted

    @property
    def is_worse(self) -> bool:
        if self.verdict == "flaky":
            return self.old.history is not None and not self.old.history.failures
        return self.verdict in ("broke", "slower", "more_memory")


def compare(case: Case, old: Side, new: Side, metrics: Mapping[MetricName, Metric] = METRICS) -> list[Finding]:
    """At least one finding. `same` stands alone, for a case in which nothing changed."""
    finding = partial(Finding, case, old, new)
    if case.problem:
        return [finding("unclear", "status", f"invalid: {case.problem.message}", compared=False)]
    a, b = old.history, new.history
    if a is None or b is None or not a.runs or not b.runs:
        absent = old if a is None or not a.runs else new
        why = absent.history.screen.message if absent.history else absent.absence
        return [finding("unclear", "status", f"not run on {absent.stack}: {why}", compared=False)]
    if a.screen.machine.id != b.screen.machine.id:
        why = f"they ran on different machines: {a.screen.machine}, and {b.screen.machine}"
        return [finding("unclear", "status", why, compared=False)]
    for side, built, other in ((old, a, b), (new, b, a)):
        if built.only_built and other.got_past_build:
            return [finding("unclear", "status", f"on {side.stack}: {built.result.message}", compared=False)]
    if a.failures or b.failures:
        return [_status_finding(case, old, new, a, b)]
    same = finding("same", "build_time" if b.only_built else "device_time")
    changed = [found for metric in metrics.values() if (found := _metric_finding(same, metric, a, b))]
    return changed or [same]


def by_severity(findings: Iterable[Finding]) -> list[Finding]:
    def rank(finding: Finding) -> tuple[object, ...]:
        history, ratio = finding.new.history, finding.change.ratio if finding.change else 1
        failure = FAILING.index(history.result.status) if history and history.failures else 0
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


def _status_finding(case: Case, old: Side, new: Side, a: History, b: History) -> Finding:
    finding = partial(Finding, case, old, new, metric="status")
    differ = bool(a.failures) != bool(b.failures)
    if a.needs_repeat or b.needs_repeat or (differ and min(len(a.repeats), len(b.repeats)) < CONFIRMING_REPEATS):
        return finding("unclear", reason=f"{a.word}, then {b.word}; not confirmed yet", need=Need("repeat"))
    for side, history in ((new, b), (old, a)):
        if history.is_flaky:
            rate = f"{len(history.failures)} of {len(history.runs)} runs on {side.stack}"
            return finding("flaky", reason=f"{rate} failed. {failure_text(history.result)}")
    if not b.failures:
        return finding("fixed", reason=f"was {failure_text(a.result)}")
    was = "" if not a.failures or a.word == b.word else f" (was {a.word})"
    return finding("broke" if differ else "still_failing", reason=failure_text(b.result) + was)


def failure_text(result: Result) -> str:
    where = "" if result.status in ("wrong", "invalid", "skipped") else f" in {result.phase}"
    first_line = result.message.partition("\n")[0]
    return f"{result.status}{where}: {first_line}"


def _metric_finding(same: Finding, metric: Metric, a: History, b: History) -> Finding | None:
    device = a.screen.machine.device
    limits = metric.factor[device], metric.least[device]
    if not _is_suspect(metric, a.screen, b.screen, *limits):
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
        return replace(unclear, reason=f"{metric.label} is not confirmed yet", change=change, need=need)
    too_noisy = f"{metric.label} varies too much to tell"
    return replace(unclear, reason=too_noisy if len(values) >= LOOKS[-1] else next(filter(None, flaws)), change=change)


def _is_suspect(metric: Metric, old: Result, new: Result, factor: float, least: float) -> bool:
    before, after = metric.read(old), metric.read(new)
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
        return "the two sides needed different timers"
    if old.card and new.card and old.card.uuid != new.card.uuid:
        return "the two sides ran on different cards"
    return next(iter(old.timing.disturbed + new.timing.disturbed), None)
