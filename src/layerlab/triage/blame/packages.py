"""The packages that differ between a script's good and bad stack. Without an experiment on one, each is a suspect."""

from typing import NamedTuple

from layerlab.lab import packages
from layerlab.results.program import Program
from layerlab.runner.target import Target
from layerlab.triage.bugs import Bug
from layerlab.util import units

MAX_NAMED = 5


class Changed(NamedTuple):
    name: str
    good: str
    bad: str

    def __str__(self) -> str:
        return f"{self.name} {self.good} → {self.bad}"


def changed(bug: Bug, edges: list[tuple[Target, Target]]) -> list[Changed]:
    """The packages that changed where the bug began: first those in the traceback, then torch, then the imported."""
    if not edges:
        return []
    bad, good = edges[-1]
    found = packages.changed(bug.trials.bench, bug.case, good, bad, bug.seen.program or Program())
    return [Changed(name, *versions) for name, versions in found.items()]


def in_words(bug: Bug, suspects: list[Changed]) -> str:
    in_traceback = bug.seen.program.traceback_packages if bug.seen.program else []
    named = [f"{p} (in the traceback)" if p.name in in_traceback else str(p) for p in suspects]
    return f"No package was tried on its own. The suspects are those that changed: {units.listed(named, MAX_NAMED)}."
