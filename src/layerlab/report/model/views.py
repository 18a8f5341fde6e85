"""Arranges the store by series and machine. Needs none of the stacks, so it works on copied results."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from layerlab.cases.interface import Case
from layerlab.report.model.reruns import with_earlier_confirmation
from layerlab.report.model.runs import Run, runs_of
from layerlab.report.model.summary import Summary, warnings
from layerlab.results.history import History
from layerlab.results.records import Machine, StackRecord
from layerlab.results.store import Store
from layerlab.runner import gpus
from layerlab.runner.machine import describe
from layerlab.runner.obstacles import other_device
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.util import units
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.series import CaseSeries
from layerlab.workflow.config import Series


@dataclass(frozen=True)
class Column:
    stack: Stack
    probe: Probe | None  # the latest probe of this stack name on this machine
    refused: str | None


@dataclass(frozen=True)
class View:
    """One series on one machine. `machine` is None if none of the series' stacks has been usable yet."""

    series: Series
    machine: Machine | None
    columns: list[Column]
    by_case: list[CaseSeries]
    store: Store | None = field(default=None, compare=False, repr=False)  # used to look up earlier runs

    @cached_property
    def findings(self) -> list[Finding]:
        return [finding for case_series in self.by_case for finding in case_series.findings]

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(finding for case_series in self.by_case for finding in case_series.standing)

    @cached_property
    def runs(self) -> dict[str, list[Run]]:
        """The runs of each stack, oldest first."""
        store, machine = self.store, self.machine
        return {
            stack.name: runs_of(stack.name, machine, self.series.cases, store) if store and machine else []
            for stack in self.series.stacks
        }

    @property
    def sentence(self) -> str:
        outdated = [column.stack.name for column in self.columns if column.refused and column.probe]
        old = f" {' and '.join(outdated)} can no longer be used; the results shown are old." if outdated else ""
        return (self.summary.sentence if len(self.columns) > 1 else self._of_one_stack) + old

    @property
    def _of_one_stack(self) -> str:
        ran = [side.history for case_series in self.by_case for side in case_series.ran if side.history]
        failing = sum(bool(history.failures) for history in ran)
        built = sum(history.only_built for history in ran)
        return (
            f"One stack, so nothing to compare: {len(ran) - built:,} of {len(self.by_case):,} cases ran, "
            f"{failing:,} failing" + (f"; {built:,} only built, not run." if built else ".")
        )

    @property
    def has_run(self) -> bool:
        hunts = (hunt for hunt in self.series.hunts if hunt.machine == self.machine)
        return any(case_series.ran for case_series in self.by_case) or any(hunt.tried for hunt in hunts)

    @cached_property
    def warnings(self) -> list[str]:
        refusals = [f"{c.stack.name} could not be used: {c.refused}" for c in self.columns if c.refused]
        return refusals + warnings(self.by_case)


def views(configured: Sequence[Series], store: Store) -> list[View]:
    found = []
    for series in configured:
        names = {stack.name for stack in series.stacks}
        records = [record for record in store.stacks if record.stack in names]
        machines = {record.machine.id: record.machine for record in reversed(records) if record.machine}
        if series.options.device:
            machines = {key: machine for key, machine in machines.items() if machine.device == series.options.device}
        of_series = [_view(series, machine, records, store) for machine in machines.values()]
        is_elsewhere = not series.runs_here and any(view.has_run for view in of_series)
        found += [view for view in of_series if view.has_run or not is_elsewhere]  # another series may share its stacks
        if not machines and series.runs_here:
            found.append(_view(series, None, records, store))
    return found


def unfinished(found: Sequence[View], on_this_host: bool) -> list[str]:
    """A line for each gap in the series that run here: an unusable stack, missing results or an incomplete suite."""
    local_machines = {describe(gpu).id for gpu in (None, *gpus.visible())}
    lines = []
    for name, group in groupby(found, lambda view: view.series.name):
        every = list(group)
        here = [view for view in every if view.machine and (view.machine.id in local_machines or not on_this_host)]
        if not (series := every[0].series).runs_here:
            continue
        lines += [f"{column.stack.name} could not be used" for column in every[0].columns if column.refused]
        lost = sum(map(_is_lost, zip(*(view.by_case for view in here), strict=True)))
        lines += [f"{name} has no confirmed result for {units.count(lost, 'case')}"] if lost else []
        if any(case.program_died for case in series.cases):
            lines.append(f"a program died while a suite of {name} was recorded")
    return lines


def _is_lost(machines: Sequence[CaseSeries]) -> bool:
    """Whether a case lacks a result or a confirmation. On a cluster, its result may be on any of the machines."""
    by_stack = zip(*(case_series.sides for case_series in machines), strict=True)
    lacks_result = not machines[0].case.problem and any(all(side.is_lost for side in sides) for sides in by_stack)
    return lacks_result or any(finding.need for case_series in machines for finding in case_series.findings)


def _view(series: Series, machine: Machine | None, records: list[StackRecord], store: Store) -> View:
    refusals = {record.stack: record.refused for record in records}
    probes = {r.stack: r.probe for r in records if machine and r.machine and r.machine.id == machine.id}
    columns = [Column(stack, probes.get(stack.name), refusals.get(stack.name)) for stack in series.stacks]

    def side(case: Case, column: Column) -> Side:
        history = store.history_on(case, column.probe, machine) if column.probe and machine else None
        excuse = other_device(case, machine) if machine and column.probe and not case.problem else None
        absence = "it could not be used" if column.refused else excuse or Side.absence
        return Side(column.stack.name, history, absence, column.stack.follows, bool(excuse))

    def past(side: Side) -> list[History]:
        assert side.history and machine
        return store.histories(side.history.screen.case_id, side.history.screen.stack_key, machine)

    by_case = [
        with_earlier_confirmation(CaseSeries(case, [side(case, column) for column in columns]), past)
        for case in series.cases
    ]
    return View(series, machine, columns, by_case, store)
