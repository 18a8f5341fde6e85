"""Writes the store as asv results: a branch for each series with a commit for each stack, and a branch of runs."""

import hashlib
import json
import shutil
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layerlab.cases.interface import Case
from layerlab.report.asv.names import FAILS, KINDS, MEMORY, TIME, VALUES, Kind, machine_name
from layerlab.report.model.addresses import Addresses
from layerlab.report.model.runs import Point, Run
from layerlab.report.model.views import View
from layerlab.results.records import METHOD, Machine
from layerlab.verdicts.model import Side
from layerlab.verdicts.series import CaseSeries

VERSION = f"layerlab-{METHOD}"  # asv silently drops a result whose version is not its benchmark's
RUNS_BRANCH = "over time"  # no series can have a space in its name
MAX_RUNS = 30  # of one stack on that branch. asv takes too long over more, and the report has them all

Value = tuple[Case, Kind, float | None]


@dataclass(frozen=True)
class Commit:
    series: str
    stack: str  # on RUNS_BRANCH, this also identifies the run
    label: str  # no two commits share one
    date: int  # when it was last run, in milliseconds

    @property
    def hash(self) -> str:
        """Depends only on the names, so that adding a version to a series changes no other hash."""
        return hashlib.sha1(f"{self.series} {self.stack}".encode(), usedforsecurity=False).hexdigest()


def commits(views: Sequence[View]) -> list[Commit]:
    """All commits, in the order of asv's x-axis."""
    found: dict[str, Commit] = {}
    for series in {view.series.name: view.series for view in views}.values():
        for stack in series.stacks:
            label = f"{series.name}/{stack.name}" if stack.name in found else stack.name
            ends = [run.ended for view in views for run in view.runs.get(stack.name, ())]
            found[label] = Commit(series.name, stack.name, label, round(1000 * max(ends, default=time.time())))
    return [*found.values(), *dict.fromkeys(commit for commit, _, _ in _runs(views))]


def export(views: Sequence[View], folder: Path) -> list[Commit]:
    """Writes the asv results to `folder`, and returns the commits. The folder is erased first: it is only a copy."""
    history, results = commits(views), _Results(folder)
    by_names = {(commit.series, commit.stack): commit for commit in history}
    for view, machine in ((view, view.machine) for view in views if view.machine):
        for index, stack in enumerate(view.series.stacks):
            values = (row for case_series in view.by_case for row in _of_side(case_series, case_series.sides[index]))
            results.add(by_names[view.series.name, stack.name], machine_name(machine), machine, values)
    for commit, run, line in _runs(views):
        results.add(commit, line, run.machine, (row for pair in run.points.items() for row in _of_point(*pair)))
    results.write()
    return history


def _of_side(case_series: CaseSeries, side: Side) -> Iterator[Value]:
    if side.history and side.history.runs:
        yield from (
            (case_series.case, kind, kind.on_side(case_series, side)) for kind in KINDS if kind.applies(side.history)
        )
        if (changes := VALUES.on_side(case_series, side)) is not None:
            yield case_series.case, VALUES, changes


def _of_point(case: Case, point: Point) -> Iterator[Value]:
    if point.is_plain:
        yield from ((case, FAILS, 0.0), (case, TIME, point.seconds), (case, MEMORY, point.memory))
    elif point.has_run:
        history = point.history
        yield from ((case, kind, kind.read(history)) for kind in KINDS if kind.applies(history))


def _runs(views: Sequence[View]) -> Iterator[tuple[Commit, Run, str]]:
    """Yields each run for RUNS_BRANCH with its commit and asv machine name, oldest first.

    The branch shows the last stack of each series, and every stack that has run more than once. asv draws a line for
    each machine, so on this branch a machine's name includes the stack's.
    """
    by_stack: dict[str, list[Run]] = {}
    for view in views:
        for stack, runs in view.runs.items():
            by_stack.setdefault(stack, []).extend(runs)
    slugs = {stack.name: stack.slug for view in views for stack in view.series.stacks}
    lasts = {view.series.stacks[-1].name for view in views}
    shown = [
        run
        for stack, runs in by_stack.items()
        if stack in lasts or len({r.name for r in runs}) > 1
        for run in _latest(runs)
    ]
    labels: dict[str, Commit] = {}
    known: dict[str, Commit] = {}  # two series may share a stack, and so a run
    for run in sorted(shown, key=lambda run: run.started):
        name = f"{run.stack} {run.name} {run.machine.id} {run.probe.fingerprint}"
        if name not in known:
            label = f"{run.stack}@{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(run.started))}"
            label += f".{len(labels)}" if label in labels else ""
            known[name] = labels[label] = Commit(RUNS_BRANCH, name, label, round(1000 * run.started))
        yield known[name], run, f"{slugs[run.stack]}.{machine_name(run.machine)}"


def _latest(runs: Sequence[Run]) -> list[Run]:
    since = sorted({run.started for run in runs})[-MAX_RUNS:]
    return [run for run in runs if run.started >= since[0]]


def pages(views: Sequence[View]) -> dict[str, list[dict[str, str]]]:
    """By commit: where the report shows a case on it. `ID` stands for the case's id."""
    found: dict[str, list[dict[str, str]]] = {}
    runs = {id(run): (commit, line) for commit, run, line in _runs(views)}
    for view, machine in ((view, view.machine) for view in views if view.machine):
        page = f"{Addresses.of(view).home}/cases/ID.html"
        for stack in view.series.stacks:
            places = [(Commit(view.series.name, stack.name, "", 0), machine_name(machine), "on")]
            part = "over-time" if view.runs[stack.name][1:] else "on"
            places += [(*runs[id(run)], part) for run in view.runs[stack.name] if id(run) in runs]
            for commit, name, part in places:
                found.setdefault(commit.hash, []).append({"machine": name, "page": f"{page}#{part}-{stack.slug}"})
    return found


class _Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.benchmarks: dict[str, Any] = {"version": 2}
        self.machines: dict[str, Machine] = {}
        self.rows: dict[tuple[Commit, str], dict[str, Any]] = {}
        self._names: dict[tuple[str, str], str] = {}

    def add(self, commit: Commit, name: str, machine: Machine, values: Iterable[Value]) -> None:
        rows = {
            self._benchmark(case, kind): [None if value is None else [value], [], VERSION]
            for case, kind, value in values
        }
        if rows:
            self.machines[name] = machine
            self.rows.setdefault((commit, name), {}).update(rows)

    def write(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        self._write("benchmarks.json", self.benchmarks)
        for name, machine in self.machines.items():
            self._write(f"{name}/machine.json", {"machine": name, "hardware": str(machine), "version": 1})
        for (commit, name), rows in self.rows.items():
            content = {
                "version": 2,
                "commit_hash": commit.hash,
                "date": commit.date,
                "env_name": "stack",
                "params": {"machine": name},  # library versions here would split the graph
                "python": "",
                "requirements": {},
                "env_vars": {},
                "result_columns": ["result", "params", "version"],
                "results": rows,
                "durations": {},
            }
            self._write(f"{name}/{commit.hash[:8]}-stack.json", content)

    def _benchmark(self, case: Case, kind: Kind) -> str:
        key = kind.prefix, f"{case.id} {case.name}"
        if key not in self._names:
            self._names[key] = name = kind.name(case)
            self.benchmarks[name] = {
                "name": name,
                "pretty_name": kind.pretty_name(case),
                "code": case.text,
                "params": [],
                "param_names": [],
                "type": kind.type,
                "unit": kind.unit,
                "version": VERSION,
            }
        return self._names[key]

    def _write(self, name: str, content: dict[str, Any]) -> None:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
