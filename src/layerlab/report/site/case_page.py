"""The page of a case: on all stacks of its series or, for a finding's permanent page, on two."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, groupby

from layerlab.cases.interface import Case
from layerlab.report.model import reruns
from layerlab.report.model.addresses import Addresses
from layerlab.report.model.figures import Spread, is_disturbed, memory_on, of_finding, time_on
from layerlab.report.model.groups import Event, events
from layerlab.report.model.programs import ProgramReport, reports
from layerlab.report.model.summary import (
    build_figures,
    command,
    compare_command,
    notable,
    program_figures,
    rerun_command,
)
from layerlab.report.model.timeline import turns
from layerlab.report.model.views import View
from layerlab.report.site.cells import Cell, Line, line
from layerlab.report.site.plots import Label, Plot, plot
from layerlab.results.history import History
from layerlab.results.program import Culprit
from layerlab.results.records import Result
from layerlab.stacks.model import Stack
from layerlab.triage.wording import capitalized
from layerlab.util import units
from layerlab.verdicts.findings import CONFIRMING_REPEATS, failure_place
from layerlab.verdicts.metrics import HOST_TIME
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.series import CaseSeries

MAX_RUNS_PLOTTED = 14  # for each stack; the stack's page lists them all
_CHECKED = {"full": "Every value was checked", "partial": "Partly checked", "none": "Not checked"}


@dataclass(frozen=True)
class Stop:
    """The case on one stack."""

    side: Side
    cell: Cell
    facts: str
    kernels_as: str | None  # the previous stack's name, if the same kernels ran there


@dataclass(frozen=True)
class CasePage:
    line: Line
    events: list[Event]
    stops: list[Stop]
    stacks: list[Stack]
    time: Plot | None
    memory: Plot | None

    @property
    def has_steps(self) -> bool:
        """Whether the figures are those of a program's steps, and not of a single call."""
        return any(stop.side.history and stop.side.history.screen.program for stop in self.stops)

    @classmethod
    def of(cls, shown: Line, view: View, happened: list[Event] | None = None) -> "CasePage":
        sides = shown.case_series.sides
        labels = [
            Label(side.stack, None, side_cell.status, ("disturbed" if is_disturbed(side.history) else ""))
            for side, side_cell in zip(sides, shown.cells, strict=True)
        ]
        names = {side.stack for side in sides}
        times = [(label, cell.time) for label, cell in zip(labels, shown.cells, strict=True)]
        return cls(
            shown,
            events(shown.case_series) if happened is None else happened,
            list(_stops(shown)),
            [stack for stack in view.series.stacks if stack.name in names],
            plot(times, units.seconds),
            plot(_memory_rows(labels, shown.case_series), units.size),
        )

    @property
    def programs(self) -> list[ProgramReport]:
        """What a program computed, for each pair of stacks on which that was compared."""
        return [report for report in reports(self.line.case_series.findings) if report.values]

    def culprits_on(self, side: Side) -> Sequence[Culprit]:
        """A stack's culprits, unless the page's findings already name all their places."""
        named = {(culprit.op, culprit.where) for event in self.events for culprit in event.finding.culprits}
        found = side.history.result.culprits if side.history else []
        return [] if all((culprit.op, culprit.where) in named for culprit in found) else found

    def rerun_on(self, instead: Mapping[str, str] | None) -> str:
        """Only `compare` compares a program's values."""
        if changed := next((event.finding for event in self.events if event.finding.metric == "values"), None):
            pair = [stack for stack in self.stacks if stack.name in (changed.old.stack, changed.new.stack)]
            return compare_command(self.line.case, pair, instead)
        return rerun_command(self.line.case, self.stacks, instead)

    def triage(self, finding: Finding, instead: Mapping[str, str] | None = None) -> str:
        metric = "" if finding.metric == "status" else f" --metric {finding.metric}"
        return command("triage", self.line.case, self.stacks, instead) + metric

    @property
    def no_findings(self) -> str:
        case_series = self.line.case_series
        if not case_series.findings:
            return "There is one stack, so nothing to compare."
        if not case_series.findings[0].compared:
            return f"{capitalized(case_series.findings[0].reason)}."
        done = "was only built, not run," if case_series.ran[-1].only_built else "passes"
        left = len(case_series.sides) - len(case_series.ran)
        rest = f" It was not run on {left:,} more." if left else ""
        stacks = units.count(len(case_series.ran), "stack")
        return f"It {done} on {stacks}, and no metric changed by more than its threshold.{rest}"


def permanent(case_series: CaseSeries, view: View) -> Iterator[CasePage]:
    """Yields a page for each pair of screenings with a finding: all that a report could ever have shown.

    The pages are derived from the store, so they survive new runs, inserted versions and a deleted site.
    """
    states = (*reruns.earlier_states(case_series, view.runs), case_series)
    pairs = [(event.finding.old, event.finding.new) for state in states for event in events(state)]
    confirmed = [
        (Side(stack, history), ids)
        for stack, runs in view.runs.items()
        for run in runs
        if (point := run.points.get(case_series.case))
        and point.was_followed_up
        and (ids := _turns(history := point.history))
    ]
    pairs += [(a, b) for (a, rounds), (b, other) in combinations(confirmed, 2) if a.stack != b.stack and rounds & other]
    for old, new in {(_screening(old), _screening(new)): (old, new) for old, new in pairs}.values():
        pair = CaseSeries(case_series.case, [old, new])
        if found := [finding for finding in notable(pair.findings) if finding.compared]:
            versions = f"{old.stack} → {new.stack}"
            yield CasePage.of(line(pair), view, [Event(pair, finding, versions) for finding in found])


def over_time(case: Case, machines: Sequence[View]) -> list[tuple[str, list[Label], Plot | None]]:
    """The name, run labels and time plot of each stack that has run the case more than once, on any machine.

    It shows the latest runs, and every earlier one in which the case changed, with the run before that.
    """
    found, addresses = [], [(view, Addresses.of(view)) for view in machines] if _has_past(machines) else []
    for stack in machines[0].runs if addresses else ():
        runs = [(run, to) for view, to in addresses for run in view.runs[stack] if case in run.points]
        if len(runs) < 2:
            continue
        runs.sort(key=lambda pair: pair[0].started)
        changes: dict[float, list[str]] = {}
        for turn in (turn for view in machines for turn in turns(case, view.runs[stack])):
            changes.setdefault(turn.run.started, []).append(turn.words)
        rows = []
        for index, (run, to) in enumerate(runs):
            if len(runs) - index <= MAX_RUNS_PLOTTED or any(
                run.started in changes for run, _ in runs[index : index + 2]
            ):
                point = run.points[case]
                notes = [*changes.get(run.started, ()), *(["disturbed"] if point.is_disturbed else [])]
                notes += [str(run.machine)] if len(machines) > 1 else []
                time = Spread([], point.seconds, (point.seconds, point.seconds)) if point.seconds else None
                rows.append((Label(units.moment(run.started), to.run(run), point.word, "; ".join(notes)), time))
        found.append((stack, [label for label, _ in rows], plot(rows, units.seconds)))
    return found


def _memory_rows(labels: Sequence[Label], case_series: CaseSeries) -> list[tuple[Label, Spread | None]]:
    """The rows of the memory plot. Memory has no noise, so three or more adjacent stacks with equal use get one row."""
    rows: list[tuple[Label, Spread | None]] = []
    each = zip(labels, (memory_on(case_series, side) for side in case_series.sides), strict=True)
    for _, group in groupby(each, lambda row: row[1].interval if row[1] else row[0].status):
        alike = list(group)
        (first, spread), (last, _) = alike[0], alike[-1]
        rows += [(replace(first, note=f"through {last.text}"), spread)] if alike[2:] else alike
    return rows


def _has_past(machines: Sequence[View]) -> bool:
    return len(machines) > 1 or any(len(runs) > 1 for runs in machines[0].runs.values())


def _turns(history: History) -> set[str]:
    """The ids of the timing rounds and confirming runs in a history. Two that share an id were confirmed together."""
    is_confirmed = len(history.repeats) >= CONFIRMING_REPEATS
    return {*history.rounds, *(result.run for result in history.repeats if is_confirmed)}


def _screening(side: Side) -> int:
    return id(side.history and side.history.screen)


def _stops(shown: Line) -> Iterator[Stop]:
    before: Side | None = None
    for side, side_cell in zip(shown.case_series.sides, shown.cells, strict=True):
        history = side.history
        is_alike = history and before and before.history and history.result.kernels == before.history.result.kernels
        facts = _facts(shown.case_series, side, history) if history else ""
        yield Stop(side, side_cell, facts, before.stack if before and is_alike else None)
        before = side


def _facts(case_series: CaseSeries, side: Side, history: History) -> str:
    spreads = time_on(case_series, side), memory_on(case_series, side), of_finding(case_series, side, HOST_TIME)
    time, memory, host_time = (spread.centre if spread else None for spread in spreads)
    result, (failed, runs) = history.result, map(len, (history.failures, history.runs))
    place = failure_place(result) if result.program else f", in {result.phase}"
    facts = [
        f"Failed in {failed} of {runs} runs{place}" if failed else "",
        program_figures(result, time, memory) if result.program else _CHECKED[result.checked],
        _error(result),
        f"Backend {result.backend}" if result.backend else "",
        "" if result.program else _first_call(history),
        f"Host time {units.seconds(host_time)}" if (host_time := host_time or result.host_time) else "",
        f"Compared with: {', '.join(result.references)}" if result.references_to_show else "",
        ("TensorRT " if result.build.engine_bytes is not None else "") + build_figures(result.build)
        if result.build and result.build.passed
        else "",
        *(f"Disturbed: {cause}" for cause in (result.timing.disturbed if result.timing else ())),
        f"Run on {units.moment(result.recorded)}",
    ]
    return ". ".join(filter(None, facts)) + "."


def _error(result: Result) -> str:
    if result.severity == "not_finite":
        return "The error is not finite"
    return f"Largest relative error {max(result.errors.values()):.1e}" if result.errors else ""


def _first_call(history: History) -> str:
    """Describes the first call's time and how it was measured, since it depends on what ran before."""
    alone = [result for result in history.rounds.values() if result.cold and not result.shared_device]
    if cold := [result.first_call_time for result in alone if result.first_call_time]:
        return f"First call {units.seconds(statistics.median(cold))} in all, in a fresh process with cold caches"
    result = history.result
    where = "in a fresh process" if result.fresh else "after other cases had run in its process"
    if result.shared_device:
        where = "while other workers were running, so it is only a rough figure"
    return f"First call {units.seconds(result.first_call_time)} {where}" if result.first_call_time else ""
