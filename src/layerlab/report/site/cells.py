"""The matrix: a cell for each case and stack, and what the page filters its rows by."""

from dataclasses import dataclass

from layerlab.cases.interface import Case, PlannedCase
from layerlab.cases.known import KnownFailure
from layerlab.report.model.figures import Spread, is_disturbed, time_of, time_on
from layerlab.report.model.groups import events
from layerlab.report.model.runs import Point, Run
from layerlab.report.model.summary import NOT_COMPARED, severity, words
from layerlab.report.model.timeline import figure
from layerlab.report.model.views import View
from layerlab.results.history import History
from layerlab.util import units
from layerlab.verdicts.findings import by_severity
from layerlab.verdicts.known import known_failure
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.series import CaseSeries

Changes = tuple[tuple[str, str], ...]  # (verdict, label) for each change in time or memory from the previous stack

_SEARCHED = ("dtype", "layout", "pass", "backend")
_OTHER_TIMES = {"host_time": "host", "first_call_time": "first call", "build_time": "build"}


@dataclass(frozen=True)
class Cell:
    status: str
    figures: str = ""
    note: str = ""
    known: KnownFailure | None = None
    time: Spread | None = None
    changes: Changes = ()


@dataclass(frozen=True)
class Line:
    case_series: CaseSeries
    cells: list[Cell]
    verdict: str  # the case's most severe verdict, under which the overview counts it; "" with a single stack

    @property
    def case(self) -> Case:
        return self.case_series.case

    @property
    def statuses(self) -> list[str]:
        return list(dict.fromkeys(cell.status for cell in self.cells))

    @property
    def ops(self) -> list[str]:
        return list(dict.fromkeys(self.case.ops))

    @property
    def verdicts(self) -> list[str]:
        """The verdict that it is counted under, and its other changes along the series."""
        found = (finding.verdict for finding in self.case_series.findings if finding.compared)
        changes = (verdict for verdict in found if verdict not in ("same", "still_failing"))
        standing = (event.finding.verdict for event in events(self.case_series))
        return list(dict.fromkeys([*filter(None, [self.verdict]), *standing, *changes]))

    @property
    def unwritten(self) -> str:
        """Hidden text for the search box: the case's modules and culprits, and the settings left at their defaults."""
        defaults = (f"{key}={self.case.setting(key)}" for key in _SEARCHED if f"{key}=" not in self.case.text)
        calls = [call for side in self.case_series.sides if side.history for call in side.history.result.culprits]
        calls += [call for finding in self.case_series.findings for call in finding.slow_calls]
        places = [f"{call.op} {call.where}" for call in calls]
        places += [found.where for finding in self.case_series.findings for found in finding.differences]
        listed = [*self.case.uses, *places, *(defaults if isinstance(self.case, PlannedCase) else ())]
        return " ".join(dict.fromkeys(listed))

    @property
    def differs(self) -> bool:
        return len(self.statuses) > 1 or any(cell.changes for cell in self.cells)


def cell(
    case: Case, history: History | None, absence: str = "", changes: Changes = (), time: Spread | None = None
) -> Cell:
    if history is None:
        return Cell("not_run", note=absence)
    result, time = history.result, time or time_of(history)
    note = "\n".join(filter(None, [result.message, *result.notes]))
    if history.only_built and not history.is_flaky:
        return Cell("built", f"in {units.seconds(result.build_time or 0)}", note, changes=changes)
    figures = units.seconds(time.centre) + (", disturbed" if is_disturbed(history) else "") if time else ""
    return Cell(history.word, figures, note, known_failure(case, history), time, changes)


def line(case_series: CaseSeries) -> Line:
    changed = [finding for finding in case_series.findings if finding.metric != "status" and finding.verdict != "same"]

    def changes(side: Side) -> Changes:
        on_side = (finding for finding in changed if finding.new.stack == side.stack)
        return tuple(dict.fromkeys((finding.verdict, _in_words(finding)) for finding in on_side))

    cells = [
        cell(case_series.case, side.history, side.absence, changes(side), time_on(case_series, side))
        for side in case_series.sides
    ]
    worst = min(case_series.standing, key=severity, default=None)
    return Line(case_series, cells, "" if worst is None else worst.verdict if worst.compared else NOT_COMPARED)


def lines(view: View) -> list[Line]:
    """The matrix's rows: the most severe first, then in suite order. With a single stack, failing cases come first."""
    notable = by_severity(f for case_series in view.by_case for f in case_series.standing if f.verdict != "same")
    ranks = {finding.case: rank for rank, finding in reversed(list(enumerate(notable))) if finding.compared}

    def rank(case_series: CaseSeries) -> tuple[int, bool]:
        fails = any(side.history and side.history.failures for side in case_series.sides)
        return ranks.get(case_series.case, len(notable)), not fails

    return [line(case_series) for case_series in sorted(view.by_case, key=rank)]


def of_run(run: Run) -> list[tuple[Case, Cell, Cell]]:
    """Each case with its cells in this run and the run before. Changed statuses come first, then failures."""
    rows = [
        (case, _of_point(case, point), _of_point(case, run.before.points.get(case)))
        for case, point in run.points.items()
    ]
    return sorted(rows, key=lambda row: (row[2].status in (row[1].status, "not_run"), row[1].status == "pass"))


def _of_point(case: Case, point: Point | None) -> Cell:
    return (
        Cell("pass", figure(point)) if point and point.word == "pass" else cell(case, point.history if point else None)
    )


def _in_words(finding: Finding) -> str:
    """A verdict's label. The cell shows device time, so a verdict on any other time names that metric."""
    return f"{words(finding.verdict)} {_OTHER_TIMES.get(finding.metric, '')}".strip()
