"""Writes the store as asv results: a branch for each series, and a commit for each of its stacks."""

import hashlib
import json
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layerlab.cases.case import Case
from layerlab.report.views import View
from layerlab.results.history import History
from layerlab.results.records import METHOD, Machine

VERSION = f"layerlab-{METHOD}"  # asv silently drops a result whose version is not its benchmark's
MILLISECONDS_A_DAY = 86_400_000


@dataclass(frozen=True)
class Commit:
    series: str
    stack: str
    label: str  # no two series share one
    date: int  # asv orders by date, so it is the place in the series

    @property
    def hash(self) -> str:
        """From the names alone, so that inserting a version moves nothing."""
        return hashlib.sha1(f"{self.series} {self.stack}".encode(), usedforsecurity=False).hexdigest()


@dataclass(frozen=True)
class _Kind:
    prefix: str
    type: str
    unit: str
    title: str
    read: Callable[[History], float | None]
    applies: Callable[[History], bool] = lambda history: history.got_past_build or not history.result.build


def _has_build(history: History) -> bool:
    return history.result.build is not None


def _build_fails(history: History) -> float:
    return float(any(run.build and not run.build.passed for run in history.runs))


# asv takes a rise for a regression, so failing is 1.
_KINDS = (
    _Kind("track_failing", "track", "failing (1) or passing (0)", "pass/fail", lambda h: float(bool(h.failures))),
    _Kind("time", "time", "seconds", "device time", lambda h: h.result.device_time),
    _Kind(
        "peakmem",
        "peakmemory",
        "bytes",
        "peak memory",
        lambda h: None if h.failures else h.result.peak_memory,
    ),
    _Kind("track_build_failing", "track", "failing (1) or passing (0)", "build pass/fail", _build_fails, _has_build),
    _Kind("time_build", "time", "seconds", "build time", lambda h: h.result.build_time, _has_build),
)


def commits(views: Sequence[View]) -> list[Commit]:
    found: dict[str, Commit] = {}
    for series in {view.series.name: view.series for view in views}.values():
        for stack in series.stacks:
            label = f"{series.name}/{stack.name}" if stack.name in found else stack.name
            found[label] = Commit(series.name, stack.name, label, (1 + len(found)) * MILLISECONDS_A_DAY)
    return list(found.values())


def export(views: Sequence[View], folder: Path) -> list[Commit]:
    """Replaces `folder`, which holds nothing that the store does not."""
    history = commits(views)
    benchmarks: dict[str, Any] = {"version": 2}
    shutil.rmtree(folder, ignore_errors=True)
    for view in views:
        if view.machine is None:
            continue
        rows: dict[str, dict[str, Any]] = defaultdict(dict)
        for course in view.courses:
            ran = {side.stack: side.history for side in course.sides if side.history and side.history.runs}
            for kind in _KINDS:
                if values := {stack: kind.read(known) for stack, known in ran.items() if kind.applies(known)}:
                    name = f"{course.case.layers[0].op.name}.{kind.prefix}_{_identifier(course.case)}"
                    benchmarks.setdefault(name, _benchmark(name, course.case, kind))
                    for stack, value in values.items():
                        rows[stack][name] = [None if value is None else [value], [], VERSION]
        machine = _machine_name(view.machine)
        _write(
            folder / machine / "machine.json",
            {"machine": machine, "hardware": str(view.machine), "version": 1},
        )
        for commit in history:
            if commit.series == view.series.name and commit.stack in rows:
                _write(
                    folder / machine / f"{commit.hash[:8]}-stack.json",
                    _results(commit, machine, rows[commit.stack]),
                )
    _write(folder / "benchmarks.json", benchmarks)
    return history


def _benchmark(name: str, case: Case, kind: _Kind) -> dict[str, Any]:
    """asv puts names into its pages as HTML. The text form has no markup in it, but a case's name may."""
    return {
        "name": name,
        "pretty_name": f"{kind.title}: {case.text}",
        "code": case.text,
        "params": [],
        "param_names": [],
        "type": kind.type,
        "unit": kind.unit,
        "version": VERSION,
    }


def _results(commit: Commit, machine: str, rows: dict[str, Any]) -> dict[str, Any]:
    return {
        "version": 2,
        "commit_hash": commit.hash,
        "date": commit.date,
        "env_name": "stack",
        "params": {"machine": machine},  # library versions here would split the graph
        "python": "",
        "requirements": {},
        "env_vars": {},
        "result_columns": ["result", "params", "version"],
        "results": rows,
        "durations": {},
    }


def _identifier(case: Case) -> str:
    return "_".join([*re.findall(r"[A-Za-z0-9]+", (case.name or "")[:40]), case.id])


def _machine_name(machine: Machine) -> str:
    return "-".join([*re.findall(r"[A-Za-z0-9]+", (machine.gpu or machine.cpu).partition(" (")[0]), machine.id[:6]])


def _write(path: Path, content: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
