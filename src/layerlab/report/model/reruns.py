"""What a case that was run again still owes to its earlier runs: their confirmation, and their findings' pages."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from layerlab.cases.interface import Case, ProgramCase
from layerlab.report.model.runs import Point, Run
from layerlab.results.history import History
from layerlab.verdicts import signature
from layerlab.verdicts.findings import CONFIRMING_REPEATS
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.series import CaseSeries

Past = Callable[[Side], Sequence[History]]  # a side's histories on its stack as it is now, with its current one last


def with_earlier_confirmation(series: CaseSeries, past: Past) -> CaseSeries:
    """Counts a run that ended as a confirmed one did as one more repeat of it, where that settles a finding.

    A new screening on one stack has no repeats, and shares no rounds with the other stack.
    """
    waiting = {side.stack for finding in _unsettled(series) for side in (finding.old, finding.new) if side.history}
    if not waiting:
        return series
    sides = [
        replace(side, history=_continued(series.case, past(side)) or side.history) if side.stack in waiting else side
        for side in series.sides
    ]
    continued = replace(series, sides=sides)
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
            yield with_earlier_confirmation(replace(series, sides=sides), past)


def _unsettled(series: CaseSeries) -> list[Finding]:
    is_program = isinstance(series.case, ProgramCase)
    waiting = [finding for finding in series.findings if finding.need]
    without_values = {(f.old.stack, f.new.stack): f for f in series.findings if is_program and not f.values}
    return [*waiting, *without_values.values()]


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
