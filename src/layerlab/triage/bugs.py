"""The thing that a triage is after: a failure, or too much time or memory. Each can tell whether it is still there."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from layerlab.cases.interface import Case
from layerlab.cases.symptom import Symptom, WrongValues
from layerlab.results.records import Result
from layerlab.runner.supervisor import Experiment
from layerlab.runner.target import Target
from layerlab.triage.outcome import Rate
from layerlab.triage.trials import CHECKED, ONCE, TIMED, Trials
from layerlab.verdicts.findings import failure_text
from layerlab.verdicts.metrics import Metric
from layerlab.verdicts.ranges import is_free_of
from layerlab.verdicts.signature import LATE_PHASES, Signature, of_runs, of_wrong_values, shows
from layerlab.verdicts.signature import gist as gist
from layerlab.verdicts.statistics import Change

MISS_CHANCE = 0.02  # that a flaky failure hides in all the attempts of a trial
MAX_ATTEMPTS = 20
RATE_RUNS = 20
REMEASUREMENTS = 2


@dataclass
class Bug(ABC):
    trials: Trials
    case: Case
    bad: Target
    good: Target | None
    seen: Result  # of the case on the bad stack
    evidence: dict[Case, Result] = field(default_factory=dict, kw_only=True)  # of the smaller cases that have it

    @property
    @abstractmethod
    def symptom(self) -> str: ...

    @property
    def as_symptom(self) -> Symptom:
        """What its case is told of it."""
        return self.seen.symptom(versions=self.bad.probe.versions, variables=self.bad.probe.variables)

    @abstractmethod
    def appears(self, variant: Case, target: Target) -> Result | None:
        """The result that shows it, for the case with other settings."""

    @abstractmethod
    def holds(self, candidate: Case) -> bool:
        """Whether a smaller case has it on the bad stack."""

    @abstractmethod
    def spares_good(self, candidate: Case) -> bool: ...

    @abstractmethod
    def is_cured(self, first: Result, variant: Case, target: Target, how: Experiment) -> bool:
        """Whether it is gone from a workaround whose first run passed."""

    def cleared_together(self, candidates: Sequence[Case]) -> tuple[int, bool]:
        """How many of the first candidates do not have it, and whether the next is sure to."""
        found = self.holds(candidates[0])
        return int(not found), found


@dataclass
class Failure(Bug):
    rate: Rate | None = None  # where it is flaky
    others: Sequence[Result] = ()  # the case's other failures there: one bug may crash now and give garbage then

    @property
    def symptom(self) -> str:
        return failure_text(self.seen)

    @property
    def attempts(self) -> int:
        return attempts_for(self.rate)

    @property
    def how(self) -> Experiment:
        """The cheapest run that reaches the phase of the failure."""
        failures = (self.seen, *self.others)
        if all(one.phase == "timing" for one in failures):
            return TIMED
        return CHECKED if any(one.status == "wrong" or one.phase in LATE_PHASES for one in failures) else ONCE

    @cached_property
    def signatures(self) -> list[Signature]:
        return of_runs(self.case, [self.seen, *self.others])

    def matches(self, case: Case, result: Result) -> bool:
        return shows(case, result, self.signatures)

    def same_wrong_values(self, case: Case, result: Result) -> WrongValues | None:
        own = (one for one in result.wrong if any(map(of_wrong_values(case, one).matches, self.signatures)))
        return next(own, None)

    def is_as_bad(self, case: Case, result: Result) -> bool:
        """A smaller case must keep the NaN that this one always gives, since that is what its report is about."""
        wrong = self.same_wrong_values(case, result)
        always = all(run.severity == "not_finite" for run in (self.seen, *self.others))
        return self.matches(case, result) and not (always and wrong and not wrong.not_finite)

    def appears(self, variant: Case, target: Target) -> Result | None:
        results = (self.trials.run(variant, target, self.how) for _ in range(self.attempts))
        return next((result for result in results if self.matches(variant, result)), None)

    def holds(self, candidate: Case) -> bool:
        results = (self.trials.run(candidate, self.bad, self.how) for _ in range(self.attempts))
        if result := next((result for result in results if self.is_as_bad(candidate, result)), None):
            self.evidence[candidate] = result
        return result is not None

    def cleared_together(self, candidates: Sequence[Case]) -> tuple[int, bool]:
        """On a GPU a process costs more than most cases do, so those that pass share one."""
        if self.rate:
            return super().cleared_together(candidates)
        results = self.trials.run_together(candidates, self.bad, self.how)
        for index, result in enumerate(results):
            if self.is_as_bad(candidates[index], result):
                self.evidence[candidates[index]] = result
                return index, result.fresh
        return len(results), False

    def spares_good(self, candidate: Case) -> bool:
        if self.good is None:
            return True
        how = CHECKED if self.how is ONCE else self.how
        return all(is_good(self.trials.run(candidate, self.good, how), self.seen) for _ in range(self.attempts))

    def is_cured(self, first: Result, variant: Case, target: Target, how: Experiment) -> bool:
        # With cudnn_benchmark, a race picks the kernel anew in each process.
        more = max(self.attempts - 1, REMEASUREMENTS * variant.setting("cudnn_benchmark"))
        return all(is_good(self.trials.run(variant, target, how), self.seen) for _ in range(more))

    def rate_of(self, case: Case) -> Rate:
        failures = sum(self.matches(case, self.trials.run(case, self.bad, self.how)) for _ in range(RATE_RUNS))
        return Rate(failures=failures, runs=RATE_RUNS)


@dataclass
class MetricRegression(Bug):
    """It is still there while at least half of it is, on a log scale."""

    good: Target
    metric: Metric
    change: Change  # from the good stack to the bad
    changes: dict[Case, Change] = field(default_factory=dict)  # of the smaller cases that have it

    @property
    def symptom(self) -> str:
        return self.in_words(self.change)

    @property
    def as_symptom(self) -> Symptom:
        return replace(super().as_symptom, metric=self.metric.name)

    def in_words(self, change: Change) -> str:
        show = self.metric.show
        bound = "at least " if change.is_understated else ""
        return (
            f"{self.metric.label} {show(change.new)} against {show(change.old)}, {bound}{change.ratio:.2f}x "
            f"({change.low:.2f} to {change.high:.2f}, {change.rounds} rounds)"
        )

    @property
    def how(self) -> Experiment:
        return replace(TIMED, cold=self.metric.cold)

    @property
    def halfway(self) -> float:
        return self.change.new / math.sqrt(self.change.ratio)

    def appears(self, variant: Case, target: Target) -> Result | None:
        for _ in range(REMEASUREMENTS):
            result = self.trials.run(variant, target, self.how)
            if (self.metric.read(result) or 0) < self.halfway:
                return None
        return result

    def holds(self, candidate: Case) -> bool:
        if change := self.measured(candidate, self.bad):
            self.changes[candidate] = change
        return change is not None

    def measured(self, case: Case, target: Target) -> Change | None:
        """The excess over the good stack, if rounds in fresh processes confirm it."""
        old, new = (self.trials.screening(case, side, self.metric) for side in (self.good, target))
        if (
            old.failures
            or new.failures
            or not (self.metric.read(old.screen) or 0) < (self.metric.read(new.screen) or 0)
        ):
            return None
        finding = self.trials.confirmed(case, old, new, (self.good, target), self.metric)
        is_there = finding.is_worse and finding.change and finding.change.ratio >= math.sqrt(self.change.ratio)
        return finding.change if is_there else None

    def spares_good(self, candidate: Case) -> bool:
        return True  # the good stack is what it was measured against

    def is_cured(self, first: Result, variant: Case, target: Target, how: Experiment) -> bool:
        def is_low(result: Result) -> bool:
            return (value := self.metric.read(result)) is not None and value < self.halfway

        again = replace(how, cold=self.metric.cold)
        return is_low(first) and all(is_low(self.trials.run(variant, target, again)) for _ in range(REMEASUREMENTS))


def attempts_for(rate: Rate | None) -> int:
    """How often a case is run before it counts as free of a failure."""
    if rate is None:
        return 1
    chance = rate.failures / (rate.runs + 1)  # a little low, since it is a small sample
    return min(MAX_ATTEMPTS, math.ceil(math.log(MISS_CHANCE) / math.log(1 - chance)))


def is_good(result: Result, failure: Result | None) -> bool:
    """Whether a run shows that the failure is gone. Without a failure, whether it can be timed."""
    if failure is None:
        return result.status == "pass" or result.only_built
    return is_free_of(result, [Signature(failure.status, failure.phase, is_imprecise=failure.severity == "imprecise")])
