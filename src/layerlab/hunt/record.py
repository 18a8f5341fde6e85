"""What a hunt found, as it is returned and stored. Passing cases are only counted."""

import json
import logging
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from layerlab.results.records import Machine
from layerlab.util import units
from layerlab.util.errors import LabError
from layerlab.util.exit_codes import FOUND, INTERRUPTED, NOTHING_ESTABLISHED
from layerlab.util.files import files_under, write_whole
from layerlab.util.folder import Folder
from layerlab.verdicts.ranges import Range
from layerlab.worker.protocol import Severity, Status

log = logging.getLogger(__name__)

# changed: each stack agrees with its own float64 rerun of an operator, but the two differ.
BugStatus = Status | Literal["changed", "slower", "more_memory"]
_BY_HARM = (
    *("gross", "not_finite", "changed", "crash", "timeout", "error", "out_of_memory", "unsupported"),
    *("slower", "more_memory", "imprecise"),
)


class FoundBug(BaseModel):
    case: str  # shrunk
    found_as: str  # the first case that showed it
    status: BugStatus
    severity: Severity | None = None
    message: str
    count: int = 1  # how many cases showed it
    stacks: list[str]  # those that have it
    good_stacks: list[str] = []  # those that were seen not to have it
    ranges: list[Range] = []
    is_regression: bool = False  # an earlier stack does not have it
    is_flaky: bool = False
    is_shrunk: bool = True  # False if shrinking ran out of time, or met an error of layerlab's own
    ratio: float | None = None  # of time or memory, to the good stack's
    known: str | None = None  # its name in the suite known-bugs

    @property
    def rank(self) -> tuple[object, ...]:
        harm = _BY_HARM.index(self.severity or self.status)
        return not self.is_regression, harm, self.known is not None, -(self.ratio or 0), -self.count, self.case

    @property
    def word(self) -> str:
        return "imprecise" if self.severity == "imprecise" else self.status

    @property
    def where(self) -> str:
        return "; ".join(map(str, self.ranges)) if self.good_stacks and self.ranges else f"on {', '.join(self.stacks)}"

    @property
    def remarks(self) -> list[str]:
        remarks = [units.count(self.count, "case")]
        if self.is_flaky:
            remarks.append("flaky")
        if not self.is_shrunk:
            remarks.append("not fully shrunk")
        if self.known:
            remarks.append(f"known as {self.known}")
        return remarks

    def triage_command(self, stacks: Sequence[str]) -> str:
        return shlex.join(["layerlab", "triage", self.case, *(word for stack in stacks for word in ("-s", stack))])


class Hunt(BaseModel):
    format: Literal[1] = 1
    recorded: float = Field(default_factory=time.time)
    run: str
    series: str | None = None  # set by the workflow
    seed: int
    budget: float
    seconds: float = 0.0
    machine: Machine | None = None
    stacks: dict[str, str] = {}  # fingerprints by name, the oldest first
    refused: dict[str, str] = {}  # why a stack could not be used
    ops: list[str] = []
    near: list[str] = []

    tried: int = 0  # cases that ran
    partly_checked: int = 0  # of those; an engine that was only built is one
    rejected: int = 0  # cases that were drawn, but were invalid or unsupported
    ops_tried: int = 0
    kernels: list[str] = []
    bugs: list[FoundBug] = []
    unconfirmed: list[str] = []  # cases that failed or seemed slower, for which no time was left
    unconfirmed_failures: int = 0
    not_repeated: list[str] = []  # cases that failed after others in one process, but not alone
    too_long: list[str] = []  # cases that ran out of time without hanging, and so were not checked
    own_errors: dict[str, list[str]] = {}  # bugs in layerlab, each with the first cases that met it
    interrupted: bool = False
    is_finished: bool = False  # a hunt is also stored while it runs

    @property
    def new_bugs(self) -> list[FoundBug]:
        return [bug for bug in self.bugs if not bug.known]

    def exit_code(self) -> int:
        if self.interrupted or self.new_bugs:
            return INTERRUPTED if self.interrupted else FOUND
        is_incomplete = self.refused or self.unconfirmed_failures or self.own_errors or not self.tried
        return NOTHING_ESTABLISHED if is_incomplete else 0

    @property
    def sentence(self) -> str:
        count, known = units.count, len(self.bugs) - len(self.new_bugs)
        found = count(len(self.bugs), "bug") if self.bugs else "No bug was found"
        if known:
            found += f" ({known} known)"
        parts = [
            f"{found} in {count(self.tried, 'case')} of {count(self.ops_tried, 'op')}, which reached "
            f"{count(len(self.kernels), 'kernel')} in {self.seconds:.0f} s with seed {self.seed}.",
            f"{self.partly_checked:,} were not checked in full." if self.partly_checked else "",
            f"No time was left to confirm {count(len(self.unconfirmed), 'suspect')}." if self.unconfirmed else "",
            f"{count(len(self.not_repeated), 'failure')} did not repeat alone." if self.not_repeated else "",
            f"{count(len(self.too_long), 'case')} took too long to check." if self.too_long else "",
            *(f"{name} could not be used." for name in self.refused),
            "layerlab itself failed on some cases, so the hunt may have missed bugs." if self.own_errors else "",
        ]
        return " ".join(filter(None, parts))


def save(hunt: Hunt, folder: Folder) -> None:
    write_whole(folder.results / "hunts" / f"{hunt.run}-{hunt.seed}.hunt.json", hunt.model_dump_json(indent=1))


def files(folder: Folder) -> list[Path]:
    return files_under(folder.results, "*.hunt.json")


def stored(folder: Folder) -> list[Hunt]:
    """The stored hunts, oldest first."""
    hunts = []
    for path in files(folder):
        try:
            hunts.append(Hunt.model_validate_json(path.read_bytes()))
        except ValidationError as error:
            if any(e["loc"] == ("format",) and json.dumps(e["input"]).isdecimal() for e in error.errors()):
                raise LabError("this was written by a newer layerlab; upgrade to read it", str(path)) from None
            log.warning("%s: passing over a damaged file of a hunt", path)
    return sorted(hunts, key=lambda hunt: hunt.recorded)
