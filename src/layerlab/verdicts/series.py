"""One case along a series: its findings from stack to stack, and the ranges in which it fails."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.verdicts import signature
from layerlab.verdicts.findings import compare
from layerlab.verdicts.metrics import METRICS, Metric, MetricName
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.ranges import Range, ranges_of, states_of, stops
from layerlab.verdicts.signature import Signature


@dataclass(frozen=True)
class CaseSeries:
    case: Case
    sides: Sequence[Side]
    metrics: Mapping[MetricName, Metric] = field(default_factory=METRICS.copy)
    unconfirmed: Sequence[Finding] = ()  # suspicions from runs that are newer than the sides' screenings

    @cached_property
    def ran(self) -> list[Side]:
        """The stacks on which the case ran. One that only built an engine counts if no other got further."""
        found = [(side, side.history) for side in self.sides if side.history and side.history.runs]
        further = any(history.got_past_build for _, history in found)
        return [side for side, history in found if not (further and history.only_built)]

    @cached_property
    def findings(self) -> list[Finding]:
        """The findings between neighbouring stacks, skipping those on which the case was not run.

        The passing stacks before and after a range of failures are compared too, to show a fix that costs speed.
        """
        if len(self.ran) < 2:
            return compare(self.case, self.sides[0], self.sides[-1], self.metrics) if len(self.sides) > 1 else []
        found = []
        last_good = None
        for old, new in pairwise(self.ran):
            found += compare(self.case, old, new, self.metrics)
            if _passes(old):
                last_good = old
            elif last_good and _passes(new):
                found += [f for f in compare(self.case, last_good, new, self.metrics) if f.verdict != "same"]
        return [*found, *self.unconfirmed]

    @cached_property
    def standing(self) -> list[Finding]:
        """The findings, without any `still_failing` whose failure a later stack has fixed or made worse."""
        changes = (index for index, finding in enumerate(self.findings) if finding.verdict in ("fixed", "broke"))
        last_change = max(changes, default=-1)
        return [
            finding
            for index, finding in enumerate(self.findings)
            if index > last_change or finding.verdict != "still_failing"
        ]

    @cached_property
    def ranges(self) -> list[Range]:
        """The version ranges of every steady failure, in order. Empty until all changes of status are confirmed."""
        order = [side.stack for side in self.sides]
        return sorted(dict.fromkeys(self.range_at.values()), key=lambda span: order.index(span.first_bad))

    @cached_property
    def range_at(self) -> dict[str, Range]:
        """Maps each failing stack to the range of the bug that it shows."""
        steady = [side for side in reversed(self.ran) if side.history and side.history.fails_steadily]
        if not steady or any(finding.need and finding.metric == "status" for finding in self.findings):
            return {}
        ran = {side.stack: side.history.runs for side in self.ran if side.history}
        runs = [ran.get(side.stack, []) for side in self.sides]
        bugs: list[tuple[str, dict[str, Range]]] = []
        for side in sorted(steady, key=lambda side: signature.rank(ran[side.stack][-1])):
            if not any(side.stack in claimed for _, claimed in bugs):
                bug = signature.of_runs(self.case, ran[side.stack])
                bugs.append((signature.status_text(ran[side.stack][-1]), self._ranges_of(bug, runs)))
        # Drop "unsupported" in the oldest releases if another bug follows: that bug's range already mentions it.
        bugs = [
            (status, found)
            for status, found in bugs
            if not (status == "unsupported" and bugs[1:] and _only_precedes_another_bug(found))
        ]
        return {
            stack: replace(span, failure=status) if bugs[1:] else span
            for status, found in reversed(bugs)
            for stack, span in found.items()
        }

    def _ranges_of(self, bug: list[Signature], runs: list[list[Result]]) -> dict[str, Range]:
        states = states_of(self.case, [stack_runs or None for stack_runs in runs], bug, is_steady=True)
        series = stops([(side.stack, side.follows) for side in self.sides], states, runs)
        starts, found, current = {span.first_bad: span for span in ranges_of(series)}, {}, None
        for stop in series:
            if stop.state == "bad" and (current := starts.get(stop.stack, current)):
                found[stop.stack] = current
        return found


def _only_precedes_another_bug(ranges: Mapping[str, Range]) -> bool:
    return all(span.last_good is None and span.last_seen for span in ranges.values())


def _passes(side: Side) -> bool:
    return side.history is not None and not side.history.failures
