"""A finding, its two sides, and the run that it still needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from layerlab.cases.interface import Case
from layerlab.cases.known import KnownFailure
from layerlab.results.history import History
from layerlab.results.program import Culprit
from layerlab.results.values import Difference, ValueComparison
from layerlab.verdicts import signature
from layerlab.verdicts.known import known_failure
from layerlab.verdicts.metrics import METRICS, Metric, MetricName
from layerlab.verdicts.statistics import Change

# Most severe first.
Verdict = Literal[
    "broke",
    "changed",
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


@dataclass(frozen=True)
class Need:
    """The run that a finding still needs: a repeat on each stack, a round of timing, or a comparison of values."""

    purpose: Literal["repeat", "round", "values"]
    cold: bool = False  # with nothing loaded or compiled by an earlier case or run
    by_profiler: bool = False
    weighs: bool = False  # with the memory of each call of a script
    checks: bool = True  # in a repeat, the values too

    @property
    def is_alone(self) -> bool:
        return self.cold or self.purpose != "round"

    def joined(self, other: "Need") -> "Need":
        """One run for both, with this one's purpose."""
        cold, by_profiler = self.cold | other.cold, self.by_profiler | other.by_profiler
        return Need(self.purpose, cold, by_profiler, self.weighs | other.weighs, self.checks)


@dataclass(frozen=True)
class Side:
    stack: str
    history: History | None
    absence: str = "it has not been run"  # why there is no history
    follows: str | None = None  # the stack before it in its series' file
    is_excused: bool = False  # the case is not meant for this machine, so it needs no history
    is_stored: bool = False  # an earlier command ran it
    wants_values: bool = False  # a program's values are to be compared, if they have not been
    stops_at_a_break: bool = False  # a program that breaks here is not timed, since nothing would excuse that

    @property
    def is_lost(self) -> bool:
        """Whether a fault kept the case from being run or checked. A skip for its settings or its size is no fault."""
        if self.history is None:
            return not self.is_excused
        return not self.history.runs and self.history.screen.lost_its_check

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
    slow_calls: tuple[Culprit, ...] = field(default=(), hash=False)  # or, for memory, the large ones
    rounds: tuple[str, ...] = ()  # the ids of the rounds that `change` was worked out from

    differences: tuple[Difference, ...] = field(default=(), hash=False)  # in a program's values, one for each place

    @property
    def first_difference(self) -> Difference | None:
        return self.differences[0] if self.differences else None

    @property
    def values(self) -> ValueComparison | None:
        """The comparison of what a program computed on the two stacks."""
        old, new = self.old.history, self.new.history
        return new.values_against(old) if old and new else None

    @property
    def culprits(self) -> Sequence[Culprit]:
        """The calls of a script that account for the finding."""
        side = self.old if self.verdict == "fixed" else self.new
        return side.history.result.culprits if side.history and self.metric == "status" else self.slow_calls

    @property
    def is_same_stack(self) -> bool:
        """Whether both sides are one stack, and so share one result."""
        old, new = self.old.history, self.new.history
        return old is not None and new is not None and old.screen is new.screen

    @property
    def is_lost(self) -> bool:
        """Whether a result or a confirmation is missing, so that the comparison cannot rule out a regression."""
        if self.case.problem or self.verdict != "unclear" or self.is_same_stack:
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
        return None if self.metric == "values" else known_failure(self.case, self.new.history)

    @property
    def is_regression(self) -> bool:
        """Whether the case got worse, and this is neither a known failure nor an accepted finding."""
        return self.is_worse and not self.known and not self.accepted

    @property
    def spares_timing(self) -> bool:
        return self.verdict == "broke" and self.new.stops_at_a_break and self.is_regression

    @property
    def is_worse(self) -> bool:
        if self.verdict == "flaky":
            old, new = self.old.history, self.new.history
            return old is not None and new is not None and fails_anew(self.case, old, new)
        return self.verdict in ("broke", "changed", "slower", "more_memory")


def fails_anew(case: Case, old: History, new: History) -> bool:
    """Whether the case fails on the new stack and either passed on the old one or failed less harmfully there."""
    return bool(new.failures) and (not old.failures or signature.is_worse(case, old.failures, new.failures))
