"""One case along a series: its findings from stack to stack, and the ranges in which it fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from layerlab.cases.case import Case
from layerlab.verdicts.findings import Finding, Side, compare
from layerlab.verdicts.metrics import METRICS, Metric, MetricName


@dataclass(frozen=True)
class Range:
    """Neighbouring stacks on which a case fails. None means that the series ends first."""

    last_good: str | None
    first_bad: str
    fixed_in: str | None

    def __str__(self) -> str:
        start = f"broke in {self.first_bad}" if self.last_good else f"already failing in {self.first_bad}"
        return f"{start}, " + (f"fixed in {self.fixed_in}" if self.fixed_in else "not fixed")


@dataclass(frozen=True)
class Course:
    case: Case
    sides: Sequence[Side]
    metrics: Mapping[MetricName, Metric] = field(default_factory=METRICS.copy)

    @cached_property
    def ran(self) -> list[Side]:
        """A stack that only built the case counts while no other got further."""
        found = [(side, side.history) for side in self.sides if side.history and side.history.runs]
        further = any(history.got_past_build for _, history in found)
        return [side for side, history in found if not (further and history.only_built)]

    @cached_property
    def findings(self) -> list[Finding]:
        """Between neighbours, passing over stacks on which the case was not run.

        Times are also compared across a failing stretch, so that a fix that costs speed shows.
        """
        if len(self.ran) < 2:
            return compare(self.case, self.sides[0], self.sides[-1]) if len(self.sides) > 1 else []
        found = []
        last_good = None
        for old, new in pairwise(self.ran):
            found += compare(self.case, old, new, self.metrics)
            if _passes(old):
                last_good = old
            elif last_good and _passes(new):
                found += [f for f in compare(self.case, last_good, new, self.metrics) if f.verdict != "same"]
        return found

    @cached_property
    def standing(self) -> list[Finding]:
        """The findings, less each `still_failing` that a later stack has fixed."""
        last_fix = max((index for index, one in enumerate(self.findings) if one.verdict == "fixed"), default=-1)
        return [one for index, one in enumerate(self.findings) if index > last_fix or one.verdict != "still_failing"]

    @cached_property
    def ranges(self) -> list[Range]:
        """From the stacks on which the case passes or fails steadily. Empty until its changes are confirmed."""
        if any(finding.need and finding.metric == "status" for finding in self.findings):
            return []
        steady = [side for side in self.ran if side.history and not side.history.is_flaky]
        return failing_ranges([(side.stack, _passes(side)) for side in steady])


def failing_ranges(stacks: Sequence[tuple[str, bool]]) -> list[Range]:
    """From the names of stacks in order, each with whether the case passes there."""
    ranges = []
    for index, (name, passes) in enumerate(stacks):
        if not passes and (index == 0 or stacks[index - 1][1]):
            fixed_in = next((later for later, is_good in stacks[index:] if is_good), None)
            ranges.append(Range(stacks[index - 1][0] if index else None, name, fixed_in))
    return ranges


def _passes(side: Side) -> bool:
    return side.history is not None and not side.history.failures
