"""One series on one machine: its own page, and its summary on the overview."""

from dataclasses import dataclass
from functools import cached_property

from layerlab.cases.interface import Case
from layerlab.report.formats.comparison import as_markdown
from layerlab.report.model.addresses import Addresses
from layerlab.report.model.groups import Group, groups
from layerlab.report.model.hunts import Hunted
from layerlab.report.model.summary import NOT_COMPARED
from layerlab.report.model.timeline import Turn, turns
from layerlab.report.model.views import View
from layerlab.report.site.cells import Line, lines
from layerlab.report.site.stack_page import PastRun, past, what_differs
from layerlab.util import units
from layerlab.util.markdown import as_code, as_text
from layerlab.verdicts.model import VERDICTS, Finding

MAX_LISTED = 20  # cases under a heading; the matrix has them all


@dataclass(frozen=True)
class Section:
    view: View
    machines: list[View]  # the same series on every machine, this one too
    to: Addresses
    lines: list[Line]
    groups: list[Group]
    date: str  # when the last screening ended

    @classmethod
    def of(cls, view: View, all_views: list[View]) -> "Section":
        machines = [other for other in all_views if other.series.name == view.series.name]
        ends = [runs[-1].ended for runs in view.runs.values() if runs]
        date = units.moment(max(ends)) if ends else ""
        return cls(view, machines, Addresses.of(view), lines(view), groups(view.by_case), date)

    @property
    def new_first(self) -> list[Group]:
        """The groups with new regressions first, since the overview has room for only a few."""
        return sorted(self.groups, key=lambda group: not group.first.finding.is_regression)

    @property
    def hardware(self) -> str:
        return self.view.machine.model if self.view.machine else "no machine"

    @property
    def difference(self) -> str:
        """What differs between the first and the last stack that have run on this machine."""
        probes = [column.probe for column in self.view.columns if column.probe]
        return what_differs(probes[0], probes[-1]) or "nothing: they are the same stack" if probes[1:] else ""

    @property
    def verdicts(self) -> list[str]:
        found = {verdict for line in self.lines for verdict in line.verdicts}
        return [verdict for verdict in (*VERDICTS, NOT_COMPARED) if verdict in found]

    @cached_property
    def turns(self) -> dict[str, list[tuple[Case, list[Turn]]]]:
        """For each stack that has run more than once: the cases that changed, the latest change first."""
        found = {}
        for stack, runs in self.view.runs.items():
            if runs[1:]:
                changed = [(case, case_turns) for case in self.view.series.cases if (case_turns := turns(case, runs))]
                found[stack] = sorted(changed, key=lambda row: -row[1][-1].run.started)
        return found

    @property
    def statuses(self) -> list[str]:
        return sorted({status for line in self.lines for status in line.statuses})

    @property
    def ops(self) -> list[str]:
        return sorted({op for line in self.lines for op in line.ops})

    @property
    def no_findings(self) -> str:
        summary = self.view.summary
        if not self.view.has_run:
            return "Nothing has run."
        if len(self.view.columns) < 2:
            return "A finding needs two stacks."
        return "Nothing changed." if summary.cases > summary.not_compared else "Nothing could be compared."

    @cached_property
    def failing_at_end(self) -> list[Line]:
        return [line for line in self.lines if (history := line.case_series.sides[-1].history) and history.failures]

    @cached_property
    def hunted(self) -> Hunted | None:
        return Hunted.of(self.view)

    @cached_property
    def builds(self) -> list[Line]:
        engines = [row for row in self.lines if row.case_series.case.setting("backend") == "tensorrt"]
        return [row for row in engines if any(s.history and s.history.result.build for s in row.case_series.sides)]

    @cached_property
    def repeated(self) -> list[tuple[PastRun, int]]:
        """For each stack that has run before: its latest run on this machine, and its total number of runs."""
        found = []
        for stack, of_stack in self.view.runs.items():
            runs = past(stack, self.machines)
            found += [(row, len(runs)) for row in runs[:-1] if of_stack and row.run is of_stack[-1]]
        return found

    @property
    def markdown(self) -> str:
        pairs: dict[tuple[str, str], list[Finding]] = {}
        for finding in self.view.findings:
            pairs.setdefault((finding.old.stack, finding.new.stack), []).append(finding)
        order = [stack.name for stack in self.view.series.stacks]
        ordered = sorted(pairs, key=lambda pair: (order.index(pair[1]), -order.index(pair[0])))
        ranges = [
            f"- {as_code(case_series.case.text)}: {as_text(str(bad_range))}"
            for case_series in self.view.by_case
            for bad_range in case_series.ranges
        ]
        parts = ["\n".join(["### Failing versions\n", *ranges])] if ranges and order[2:] else []
        return "\n\n".join(parts + [as_markdown(*pair, pairs[pair]) for pair in ordered] or [self.view.sentence]) + "\n"
