"""Results and findings as pandas DataFrames."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas

from layerlab.cases.interface import Case
from layerlab.cases.suite import Reading, load_cases
from layerlab.report.formats.comparison import finding_row
from layerlab.report.model.views import views
from layerlab.results.records import Result
from layerlab.results.store import Store
from layerlab.util.errors import LabError
from layerlab.util.folder import Folder
from layerlab.verdicts.findings import by_severity
from layerlab.verdicts.model import Finding
from layerlab.worker.protocol import LIBRARIES
from layerlab.workflow.config import read_config

_WORDS = ("case", "case_id", "stack", "fingerprint", "run", "purpose", "round", "status", "phase", "checked")
_FIGURES = ("device_time", "host_time", "first_call_time", "build_time", "peak_memory")
_AS_STORED = ("recorded", *_WORDS, "message", "backend", *_FIGURES)
COLUMNS = (*_AS_STORED, "machine", "gpu", *LIBRARIES, "name", "suite", "severity")
_CHANGE = ("old", "new", "ratio", "low", "high")
FINDING_COLUMNS = (
    *(
        "case",
        "case_id",
        "name",
        "suite",
        "old_stack",
        "new_stack",
        "machine",
        "verdict",
        "metric",
        "regression",
        "lost",
    ),
    *("known", "accepted", "old_status", "new_status", "severity", *_CHANGE, "rounds", "payback_calls", "evidence"),
)


def load_results(folder: str | os.PathLike[str] = "results", suites: Iterable[str] = ()) -> pandas.DataFrame:
    """A row for each result under the folder, the oldest first. Times are in seconds, and memory in bytes.

    A case's name and suite come from `suites`, or from the lab.yaml beside the folder. If neither lists the case, they
    are the ones stored when it was run.
    """
    store, lab, listed = _store(folder), Folder(Path(folder).absolute().parent), Reading()
    for case in load_cases([suites] if isinstance(suites, str) else suites, Folder()):
        listed.add(case)
    # Results must load even if lab.yaml is missing or names stacks that are gone.
    with contextlib.suppress(LabError):
        for case in (case for series in read_config(lab) for case in series.cases):
            listed.add(case)
    frame = pandas.DataFrame((_row(result, listed.cases) for result in store.results()), columns=COLUMNS)
    frame["recorded"] = pandas.to_datetime(frame["recorded"], unit="s", utc=True)
    return frame.astype(dict.fromkeys(_FIGURES, float))


def load_findings(folder: str | os.PathLike[str] = ".") -> pandas.DataFrame:
    """A row for each finding of each series of a lab folder, as its report shows them. Runs nothing."""
    lab = Folder(Path(folder).absolute())
    found = views(read_config(lab), _store(lab.results))
    rows = [{"series": view.series.name} | row for view in found for row in _finding_rows(view.findings)]
    return pandas.DataFrame(rows, columns=["series", *FINDING_COLUMNS]).astype(dict.fromkeys(_CHANGE, float))


def findings_frame(findings: Iterable[Finding]) -> pandas.DataFrame:
    return pandas.DataFrame(_finding_rows(findings), columns=FINDING_COLUMNS).astype(dict.fromkeys(_CHANGE, float))


def _store(folder: str | os.PathLike[str]) -> Store:
    if not Path(folder).is_dir():
        raise LabError("no such folder of results", str(folder))
    return Store(Path(folder))


def _row(result: Result, listed: Mapping[str, Case]) -> dict[str, Any]:
    case = listed.get(result.case_id)
    name, suites = (case.name or result.name, case.suites) if case else (result.name, result.suites)
    stored = {column: getattr(result, column) for column in (*_AS_STORED, "severity")}
    labels = {"name": name, "suite": ", ".join(suites) or None}
    return stored | labels | {"machine": str(result.machine), "gpu": result.machine.gpu} | result.versions


def _finding_rows(findings: Iterable[Finding]) -> list[dict[str, Any]]:
    return [
        finding_row(finding)
        | {"case_id": finding.case.id, "suite": ", ".join(finding.case.suites) or None}
        | {"old_stack": finding.old.stack, "new_stack": finding.new.stack}
        | {"machine": finding.new.history and str(finding.new.history.screen.machine)}
        for finding in by_severity(findings)
    ]
