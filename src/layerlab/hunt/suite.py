"""The bugs of hunts as cases: written to a suite file, or added to a series."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import yaml

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake
from layerlab.hunt.record import FoundBug, Hunt
from layerlab.lab.own_errors import OwnErrors
from layerlab.results.records import Machine
from layerlab.util.errors import LabError
from layerlab.util.files import write_whole

DESCRIPTION = "Found by layerlab hunt"


def case_of(bug: FoundBug) -> LayerCase | None:
    """None if the case reads a file that has since gone."""
    try:
        case = parse_case(bug.case)
    except Mistake:
        return None
    assert isinstance(case, LayerCase)
    return replace(case, name=bug.known or f"{case.stems[0]}-{bug.word}-{case.id[:4]}".replace("_", "-"))


def distinct_bugs(hunts: Iterable[Hunt], machine: Machine | None = None) -> dict[LayerCase, FoundBug]:
    """One case for each bug, of any machine or of one. Where hunts shrank a bug differently, the first case stays."""
    cases: dict[object, LayerCase] = {}
    found: dict[LayerCase, FoundBug] = {}
    for hunt in hunts:
        for bug in hunt.bugs:
            if case := case_of(bug):
                case = cases.setdefault((case.traits, bug.word, tuple(bug.stacks)), replace(case, suites=("hunt",)))
                if machine in (None, hunt.machine):
                    first = found.get(case, bug.model_copy(update={"count": 0}))
                    found[case] = first.model_copy(update={"count": first.count + bug.count})
    return found


def require_writable(path: Path) -> None:
    """Checked before the hunt. Only the suite of an earlier hunt may be replaced."""
    if (
        path.exists()
        and not path.read_bytes().startswith(f"description: {DESCRIPTION}".encode())
        and path.stat().st_size
    ):
        raise LabError("it exists, and no hunt wrote it. Give -o another name", str(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise LabError("its folder cannot be written to", str(path))


def write(hunt: Hunt, path: Path) -> None:
    entries, errors = [], OwnErrors(hunt.own_errors)
    for bug in hunt.bugs:
        with errors.guard("writing the suite"):
            if case := case_of(bug):
                entries.append({"name": case.name, "case": case.text})
    suite = {"description": DESCRIPTION, "cases": entries}
    write_whole(path, yaml.safe_dump(suite, sort_keys=False, allow_unicode=True, width=10_000))
