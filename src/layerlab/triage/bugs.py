"""The bug that a triage looks for: a failure, or a regression in time or memory. Each can test a case for itself."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from layerlab.cases.interface import Case, ProgramCase
from layerlab.cases.symptom import Symptom, WrongValues
from layerlab.cases.triage_support import support_for
from layerlab.cases.variants import Variants
from layerlab.results.records import Result
from layerlab.runner.supervisor import Experiment
from layerlab.runner.target import Target
from layerlab.triage.outcome import Cost, MixState, Rate
from layerlab.triage.trials import CHECKED, ONCE, TIMED, Trials
from layerlab.verdicts import statistics
from layerlab.verdicts.findings import failure_text
from layerlab.verdicts.metrics import Metric
from layerlab.verdicts.model import Finding
from layerlab.verdicts.ranges import State, is_free_of
from layerlab.verdicts.ratios import with_interval
from layerlab.verdicts.signature import (
    LATE_PHASES,
    Signature,
    may_be_the_rerun,
    of_culprits,
    of_runs,
    of_wrong_values,
    shows,
)
from layerlab.verdicts.statistics import Change

MISS_CHANCE = 0.02  # accepted chance that a flaky failure shows in none of a trial's attempts
MAX_ATTEMPTS = 20
RATE_RUNS = 20
REMEASUREMENTS = 2
CLEAR_RATIO = 1.5  # from this size on, single runs can tell a stack with a regression from one without
FINEST_STEP = 0.8  # once a regression is seen to fade, a case must shrink to this share of its bytes
_FAILED_IMPORT = re.compile(r"\b(ImportError|ModuleNotFoundError)\b|has no module|binary incompatibility")


class Sighting(NamedTuple):
    """What a program did on a mix of packages."""

    state: MixState
    detail: str = ""
    cost: Cost | None = None

    @classmethod
    def of_another_failure(cls, text: str, was_skipped: bool = False) -> "Sighting":
        return cls("unknown" if was_skipped or _FAILED_IMPORT.search(text) else "other", text.partition("\n")[0])

    @classmethod
    def of_failed_run(cls, result: Result) -> "Sighting":
        return cls.of_another_failure(failure_text(result) if result.failed else result.message, not result.failed)


@dataclass
class Bug(ABC):
    trials: Trials
    case: Case
    bad: Target
    good: Target | None
    seen: Result  # the case's result on the bad stack
    evidence: dict[Case, Result] = field(default_factory=dict, kw_only=True)  # results of smaller cases with the bug
    rejected: set[Case] = field(default_factory=set, kw_only=True)  # smaller cases that show nothing, as invalid ones

    @property
    @abstractmethod
    def symptom(self) -> str: ...

    @property
    def as_symptom(self) -> Symptom:
        """The bug as a `Symptom`, from which the case's variants and workarounds are chosen."""
        return self.seen.symptom(versions=self.bad.probe.versions, variables=self.bad.probe.variables)

    @cached_property
    def variants(self) -> Variants:
        return support_for(self.case).variants(self.case, self.as_symptom)

    @abstractmethod
    def appears(self, variant: Case, target: Target) -> Result | None:
        """Runs a variant of the case on `target`. Returns a result that shows the bug, or None."""

    @abstractmethod
    def holds(self, candidate: Case) -> bool:
        """Whether a smaller case has the bug on the bad stack."""

    @abstractmethod
    def spares_good(self, candidate: Case) -> bool:
        """Whether a smaller case is still free of the bug on the good stack."""

    @abstractmethod
    def is_cured(self, first: Result, variant: Case, target: Target, how: Experiment) -> bool:
        """Whether a workaround removes the bug. `first` is the workaround's first run, which passed."""

    @abstractmethod
    def state_on(self, target: Target) -> Sighting:
        """Whether a program has the bug on a mix of packages, from as few runs as can tell."""

    def shows_in_any_way(self, variant: Case) -> bool:
        """Whether a variant has the bug. It runs through other code, so its error message may differ."""
        return self.holds(variant)

    def cleared_together(self, candidates: Sequence[Case]) -> tuple[int, bool]:
        """Returns how many leading candidates are free of the bug, and whether the next one certainly has it."""
        found = self.holds(candidates[0])
        return int(not found), found


@dataclass
class Failure(Bug):
    rate: Rate | None = None  # set only for a flaky failure
    others: Sequence[Result] = ()  # other failed runs on the bad stack: one bug may crash or give wrong values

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
        if all(run.phase == "timing" for run in failures):
            return TIMED
        return CHECKED if any(run.status == "wrong" or run.phase in LATE_PHASES for run in failures) else ONCE

    @cached_property
    def signatures(self) -> list[Signature]:
        return of_runs(self.case, [self.seen, *self.others])

    def matches(self, case: Case, result: Result) -> bool:
        return shows(case, result, self.signatures)

    def same_wrong_values(self, case: Case, result: Result) -> WrongValues | None:
        same = (wrong for wrong in result.wrong if any(map(of_wrong_values(case, wrong).matches, self.signatures)))
        return next(same, None)

    def is_as_bad(self, case: Case, result: Result) -> bool:
        """Whether the result shows this failure. If the original case always gives NaN or inf, the result must too."""
        if may_be_the_rerun(case, result) and self.case.setting("dtype") == "float64":
            return False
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
        """Runs the candidates in one worker, since on a GPU starting a process takes longer than most cases do."""
        if self.rate:
            return super().cleared_together(candidates)
        results = self.trials.run_together(candidates, self.bad, self.how)
        self.rejected |= {case for case, result in zip(candidates, results, strict=False) if result.status == "invalid"}
        for index, result in enumerate(results):
            if self.is_as_bad(candidates[index], result):
                self.evidence[candidates[index]] = result
                return index, result.fresh
        return len(results), False

    def shows_in_any_way(self, variant: Case) -> bool:
        how = self.how if isinstance(variant, ProgramCase) else CHECKED
        runs = (self.trials.run(variant, self.bad, how) for _ in range(self.attempts))
        return any(run.status == self.seen.status and not is_good(run, self.seen) for run in runs)

    def spares_good(self, candidate: Case) -> bool:
        if self.good is None:
            return True
        how = CHECKED if self.how is ONCE else self.how
        return all(is_good(self.trials.run(candidate, self.good, how), self.seen) for _ in range(self.attempts))

    def is_cured(self, first: Result, variant: Case, target: Target, how: Experiment) -> bool:
        # With cudnn_benchmark, each process times the kernels again and may pick a different one.
        more = max(self.attempts - 1, REMEASUREMENTS * variant.setting("cudnn_benchmark"))
        return all(is_good(self.trials.run(variant, target, how), self.seen) for _ in range(more))

    def state_on(self, target: Target) -> Sighting:
        for _ in range(self.attempts):
            result = self.trials.run(self.case, target, self.how)
            if self.matches(self.case, result):
                return Sighting("bad")
            if not is_good(result, self.seen):
                return Sighting.of_failed_run(result)
        return Sighting("good", cost=Cost.of(result))

    def rate_of(self, case: Case) -> Rate:
        failures = sum(self.matches(case, self.trials.run(case, self.bad, self.how)) for _ in range(RATE_RUNS))
        return Rate(failures=failures, runs=RATE_RUNS)


@dataclass
class MetricRegression(Bug):
    """A regression in time or memory. It counts as present while at least half of it remains, on a log scale."""

    good: Target
    metric: Metric
    change: Change  # from the good stack to the bad
    changes: dict[Case, Change] = field(default_factory=dict)  # for each smaller case that has the regression
    _unconfirmed: set[Case] = field(default_factory=set, init=False)
    _fades_at: int = field(default=0, init=False)  # the bytes of the largest case that lay near the limit

    @property
    def symptom(self) -> str:
        return self.in_words(self.change)

    @property
    def as_symptom(self) -> Symptom:
        return replace(super().as_symptom, metric=self.metric.name)

    def in_words(self, change: Change) -> str:
        show = self.metric.show
        return f"{self.metric.label} {show(change.new)} against {show(change.old)}, {with_interval(change)}"

    @property
    def how(self) -> Experiment:
        return replace(TIMED, cold=self.metric.cold, check=not isinstance(self.case, ProgramCase))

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
        state, change = self.measured(candidate, self.bad, trusts_screening=True)
        if state == "bad" and change:
            self.changes[candidate] = change
        return state == "bad"

    def measured(self, case: Case, target: Target, trusts_screening: bool = False) -> tuple[State, Change | None]:
        """What rounds in fresh processes show of the regression on `target`, and the change from the good stack."""
        old, new = (self.trials.screening(case, side, self.metric) for side in (self.good, target))
        before, after = (self.metric.read(side.screen) for side in (old, new))
        if before is None or after is None or not all(run.reached_its_end for run in [*old.failures, *new.failures]):
            return "passed_over", None
        if trusts_screening and after <= before:
            return "good", None

        def is_enough(finding: Finding) -> bool:
            return finding.verdict != "unclear" or self._state_of(finding) == "good"

        finding = self.trials.confirmed(case, old, new, (self.good, target), self.metric, is_enough)
        return self._state_of(finding), finding.change

    def _state_of(self, finding: Finding) -> State:
        """A stack is good only if the rounds rule the regression out. Noise, or a part of it, shows no fix."""
        change, half = finding.change, math.sqrt(self.change.ratio)
        if change and finding.is_worse and change.ratio >= half:
            return "bad"
        is_open = finding.is_worse or finding.verdict == "unclear"
        return "passed_over" if is_open and not (change and change.high < half) else "good"

    def spares_good(self, candidate: Case) -> bool:
        """Confirms in rounds what single runs have let through. `holds` has measured any other against that stack."""
        return candidate not in self._unconfirmed or self.holds(candidate)

    def cleared_together(self, candidates: Sequence[Case]) -> tuple[int, bool]:
        """Single runs steer the search for a large regression, so that only a case that it keeps needs rounds."""
        if self.change.ratio < CLEAR_RATIO:
            return super().cleared_together(candidates)
        for index, case in enumerate(candidates):
            if seems_to_hold := None if self._is_too_fine_a_step(case) else self._seems_to_hold(case):
                self._unconfirmed.add(case)
                return index, True
            if seems_to_hold is None:
                self.rejected.add(case)
        return len(candidates), False

    def _seems_to_hold(self, case: Case) -> bool | None:
        """None if the case cannot be measured, or lies so near the limit that single runs cannot tell."""
        device, margin = self.bad.machine.device, math.log(min(self.change.ratio ** (1 / 6), CLEAR_RATIO))
        factor, least = self.metric.factor[device], self.metric.least[device]
        for _ in range(REMEASUREMENTS):
            runs = [self.trials.run(case, side, replace(self.how, check=False)) for side in (self.good, self.bad)]
            old, new = map(self.metric.read, runs)
            if old is None or new is None or any(run.status != "pass" for run in runs):
                return None
            limit = max(math.log(self.change.ratio) / 2, statistics.threshold(old, new, factor, least))
            if abs(excess := statistics.log_ratio(old, new, least) - limit) > margin:
                return excess > 0
        self._fades_at = max(self._fades_at, case.bytes_needed)
        return None

    def _is_too_fine_a_step(self, case: Case) -> bool:
        """A regression that fades as its case shrinks has no exact size at which it starts."""
        size, smallest = case.bytes_needed, min(held.bytes_needed for held in (self.case, *self._unconfirmed))
        return 0 < self._fades_at < smallest and size < smallest and not self._fades_at < size < FINEST_STEP * smallest

    def is_cured(self, first: Result, variant: Case, target: Target, how: Experiment) -> bool:
        def is_low(result: Result) -> bool:
            return (value := self.metric.read(result)) is not None and value < self.halfway

        again = replace(how, cold=self.metric.cold)
        return is_low(first) and all(is_low(self.trials.run(variant, target, again)) for _ in range(REMEASUREMENTS))

    def state_on(self, target: Target) -> Sighting:
        """Single runs decide where they lie close to one of the two stacks. Otherwise rounds do.

        A program's first run may take another time than its warm rounds do, so a run is held against both.
        """
        first_runs = self.trials.screening(self.case, self.good, self.metric).screen, self.seen
        limits = self.halfway, math.sqrt(math.prod(self.metric.read(run) or self.halfway for run in first_runs))
        margin, is_clear, values = self.change.ratio ** (1 / 6), self.change.ratio >= CLEAR_RATIO, []
        for _ in range(REMEASUREMENTS if is_clear else 1):
            result = self.trials.run(self.case, target, self.how)
            if not result.reached_its_end or (value := self.metric.read(result)) is None:
                return Sighting.of_failed_run(result)
            if is_clear and value < min(limits) / margin:
                return Sighting("good", self.metric.show(value), Cost.of(result))
            values.append(value)
        state = "bad" if is_clear and min(values) > max(limits) * margin else self.measured(self.case, target)[0]
        if state == "passed_over":
            return Sighting("other", f"its {self.metric.label} could not be told from either stack's")
        return Sighting("bad" if state == "bad" else "good", self.metric.show(min(values)), Cost.of(result))


def attempts_for(rate: Rate | None) -> int:
    """How many runs a case must pass before it counts as free of a failure with this rate."""
    if rate is None:
        return 1
    chance = rate.failures / (rate.runs + 1)  # deliberately a little low, since the sample is small
    return min(MAX_ATTEMPTS, math.ceil(math.log(MISS_CHANCE) / math.log(1 - chance)))


def is_good(result: Result, failure: Result | None) -> bool:
    """Whether a run shows that `failure` is gone. With no failure, whether it passed or at least built its engine."""
    if failure is None:
        return result.status == "pass" or result.only_built
    if failure.status == "wrong" and failure.culprits:
        return is_free_of(result, of_culprits(failure)[:1])
    return is_free_of(result, [Signature(failure.status, failure.phase, is_imprecise=failure.severity == "imprecise")])
