"""What a case that was run again still owes to its earlier runs: their confirmation, and their findings' pages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from layerlab.cases.interface import Case
from layerlab.report.model.programs import reports
from layerlab.report.model.runs import Point, Run
from layerlab.results.history import History
from layerlab.verdicts import signature, statistics
from layerlab.verdicts.findings import CONFIRMING_REPEATS
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.series import CaseSeries

Past = Callable[[Side], Sequence[History]]  # a side's histories on its stack as it is now, with its current one last


def with_earlier_confirmation(series: CaseSeries, past: Past) -> CaseSeries:
    """Counts a run that ended as a confirmed one did as one more repeat of it, where that settles a finding.

    A new screening on one stack has no repeats, and shares no rounds with the other stack.
    What it newly suggests, such as a slowdown where there was none, stays unconfirmed.
    """
    waiting = {side.stack for finding in _unsettled(series) for side in (finding.old, finding.new) if side.history}
    if not waiting:
        return series
    sides = [
        replace(side, history=_continued(series.case, past(side)) or side.history) if side.stack in waiting else side
        for side in series.sides
    ]
    earlier = replace(series, sides=sides).findings
    new = [finding for finding in series.findings if finding.need and not _was_found(finding, earlier)]
    continued = replace(series, sides=sides, unconfirmed=new)
    return continued if len(_unsettled(continued)) < len(_unsettled(series)) else series


def earlier_states(series: CaseSeries, runs: Mapping[str, Sequence[Run]]) -> Iterator[CaseSeries]:
    """The series as it stood after each earlier command, leaving out the times when all were plain passes."""
    points = [
        (point, stack) for stack, of_stack in runs.items() for run in of_stack if (point := run.points.get(series.case))
    ]
    points.sort(key=lambda pair: pair[0].recorded)
    so_far: dict[str, list[Point]] = {stack: [] for stack in runs}

    def past(side: Side) -> list[History]:
        histories = [point.history for point in so_far[side.stack]]
        return [history for history in histories if history.screen.stack_key == histories[-1].screen.stack_key]

    for group in [list(group) for _, group in groupby(points, lambda pair: pair[0].run)][:-1]:
        for point, stack in group:
            so_far[stack].append(point)
        latest = {stack: of_stack[-1] for stack, of_stack in so_far.items() if of_stack}
        if len(latest) > 1 and not all(point.is_plain for point in latest.values()):
            sides = [replace(side, history=latest[side.stack].history) for side in series.sides if side.stack in latest]
            yield with_earlier_confirmation(replace(series, sides=sides, unconfirmed=()), past)


def _unsettled(series: CaseSeries) -> list[Finding]:
    """The findings that need another run, and one for each pair of stacks whose values are not compared."""
    programs = (report for report in reports(series.findings) if not any(f.values for f in report.findings))
    return [*(finding for finding in series.findings if finding.need), *(report.findings[0] for report in programs)]


def _was_found(suspicion: Finding, earlier: Sequence[Finding]) -> bool:
    """Whether an earlier finding is about the same stacks and metric, and points the same way."""
    key = suspicion.old.stack, suspicion.new.stack, suspicion.metric
    alike = [f for f in earlier if (f.old.stack, f.new.stack, f.metric) == key and f.verdict != "same"]
    metric, old, new = suspicion.metrics.get(suspicion.metric), suspicion.old.history, suspicion.new.history
    if not (metric and old and new):
        return bool(alike)
    before, after, device = metric.read(old.screen) or 0, metric.read(new.screen) or 0, new.screen.machine.device
    if not statistics.is_suspect(before, after, 0, metric.factor[device], metric.least[device]):
        return True  # a program is always timed again, whatever its screening shows
    return any(finding.change is None or (finding.change.ratio > 1) == (after > before) for finding in alike)


def _continued(case: Case, histories: Sequence[History]) -> History | None:
    """The last confirmed history with all runs since, or None if one of those ended in another way."""
    for start in reversed(range(len(histories))):
        first = histories[start]
        if not _ends_alike(case, first, histories[-1]):
            return None
        if first.rounds or len(first.repeats) >= CONFIRMING_REPEATS:
            later = list(first.later)
            for history in histories[start + 1 :]:
                later += [history.screen.model_copy(update={"purpose": "repeat"}), *history.later]
            return History(first.screen, later)
    return None


def _ends_alike(case: Case, old: History, new: History) -> bool:
    before, after = old.screen.program, new.screen.program
    if not (old.runs and new.runs) or (before and after and before.sources != after.sources):
        return False
    if not new.failures:
        return not old.failures
    return all(signature.shows(case, run, signature.of_runs(case, old.failures)) for run in new.failures)
