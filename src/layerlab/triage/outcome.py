"""What a triage found, as it is stored and printed. Fields may be added with defaults, as in a result."""

import json
import logging
import re
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError, field_serializer

from layerlab.cases.variants import RemedyKind
from layerlab.results.program import Culprit
from layerlab.results.records import Machine, Result
from layerlab.results.values import Difference
from layerlab.util.errors import LabError
from layerlab.util.files import files_under, write_whole
from layerlab.util.folder import Folder
from layerlab.util.masking import masked_in, secrets_in
from layerlab.verdicts.metrics import MetricName
from layerlab.verdicts.ranges import Range, State
from layerlab.verdicts.signature import Signature

log = logging.getLogger(__name__)

Blame = Literal["config", "install", "memory", "hardware", "limit", "dispatch", "library", "not_reproduced", "unknown"]

# "other": the program gives neither the old result nor this bug. "unknown": the mix cannot be installed or imported.
MixState = Literal["good", "bad", "other", "unknown"]


class Version(BaseModel):
    stack: str
    state: State | None = None  # None: the stack was not run, and its state cannot be inferred
    inferred: bool = False  # the stack was not judged; its state is that of the nearest stacks on both sides
    detail: str = ""
    versions: dict[str, str] = {}
    fingerprint: str | None = None


class Rate(BaseModel):
    failures: int
    runs: int

    def __str__(self) -> str:
        return f"{self.failures} of {self.runs} runs ({self.failures / self.runs:.0%})"


class Cost(BaseModel):
    stack: str
    device_time: float | None = None
    peak_memory: int | None = None

    @classmethod
    def of(cls, result: Result) -> "Cost":
        return cls(stack=result.stack, device_time=result.device_time, peak_memory=result.peak_memory)


class Workaround(BaseModel):
    kind: RemedyKind
    change: str
    line: str
    case: str  # as it was run
    cost: Cost
    notes: list[str] = []
    files: dict[str, str] = {}  # contents of the files that `line` refers to, by their names in the bundle
    cures_script: bool | None = None  # for a culprit's workaround that could be applied to the script from outside


class Proof(BaseModel):
    """What happened when repro.py was run on one stack."""

    stack: str
    exit_status: int  # negative if a signal killed the script
    output: str
    as_expected: bool
    is_plain_torch: bool = False  # it ran a shrunk graph, and none of the user's code


class Reduction(BaseModel):
    """The fewest nodes of an ONNX model, or of a program's compiled graph, that have its bug."""

    case: str
    count: int
    of: int
    nodes: list[str]  # the first few, in the model's order
    layer: str | None = None  # a single node as a case for torch
    code: str | None = None  # the nodes of a compiled graph, as a script in plain torch
    trials: int | None = None  # of a compiled graph, with those that looked for its cause
    seconds: float | None = None  # until that graph had been shrunk


class BlamedPackage(BaseModel):
    """A package whose change brings a program's bug. A version is None where the package is not installed."""

    name: str
    last_good: str | None
    first_bad: str | None
    old: str | None  # on the good stack
    new: str | None  # on the bad stack
    is_bisected: bool = False
    why_not_bisected: str = ""
    untried: list[str] = []  # the releases between the last good and the first bad one
    passed_over: dict[str, str] = {}  # why each of these releases is neither good nor bad
    newest: str | None = None  # the index's newest release for this Python
    newest_state: MixState | None = None
    newest_detail: str = ""
    only_with: list[str] = []  # it does no harm unless these are new too
    moves_with: list[str] = []  # these could not be tried apart from it, so one of them may be the true cause


class PackageTrial(BaseModel):
    """A run of the program on the bad stack, with some packages replaced."""

    key: str
    changes: list[str]
    state: MixState
    detail: str = ""
    cost: Cost | None = None


class Outcome(BaseModel):
    format: Literal[1] = 1
    recorded: float = Field(default_factory=time.time)
    case: str
    case_id: str
    metric: MetricName = "status"
    machine: Machine | None = None
    symptom: str | None = None
    bad: str | None = None
    good: str | None = None
    signatures: list[Signature] = []  # empty unless the bug is a failure
    asked_for: str | None = None  # the stack on which the workflow found the regression
    failure_rate: Rate | None = None  # set only for a flaky failure

    blame: Blame = "unknown"
    library: str | None = None  # set only when one suspect is left
    suspects: list[str] = []
    evidence: str = ""

    versions: list[Version] = []
    ranges: list[Range] = []

    culprits: list[Culprit] = []  # for a script: the calls that account for its bug
    place: str = ""  # for a script's time or memory: where the change lies
    first_difference: Difference | None = None  # for a script whose values changed
    followed: str | None = None  # the culprit's case that the rest is about, if one showed the bug alone
    changed_packages: list[str] = []  # for a script: from the good stack to the bad
    packages: list[BlamedPackage] = []  # the smallest set of those whose change brings the bug
    pin: list[str] = []  # the requirements with which the bad stack was shown to give the old result
    pin_by_hand: list[str] = []  # the steps of that pin which no requirement can say, such as removing a package
    held_back: dict[str, str] = {}  # the other packages that the pin moves, with their versions on the bad stack
    package_trials: list[PackageTrial] = []

    reduction: Reduction | None = None
    minimal: str | None = None
    minimal_rate: Rate | None = None
    neighbour: str | None = None  # the nearest case that passes on the bad stack
    matters: list[str] = []
    not_needed: list[str] = []

    workarounds: list[Workaround] = []
    baseline: Cost | None = None  # the cost of the unchanged case, to compare the workarounds with
    did_not_help: list[str] = []

    bundle: str | None = None
    proofs: list[Proof] = []

    notes: list[str] = []
    left: list[str] = []  # what was not finished, and why
    interrupted: bool = False
    budget: float = 0.0
    seconds: dict[str, float] = {}  # by stage

    def hide_private_text(self) -> None:
        """Cuts a script's repro output down to the exception's type, since the rest may hold the user's data."""
        runs_the_script = self.case.startswith("script ") and not (self.followed or self.first_difference)
        for proof in (proof for proof in self.proofs if runs_the_script and not proof.is_plain_torch):
            if proof.exit_status >= 0:
                raised = re.match(r"[\w.]*(Error|Exception)\b", proof.output)
                proof.output = raised[0] if raised else f"exit status {proof.exit_status}"

    @field_serializer("ranges")
    def _ranges(self, ranges: list[Range]) -> list[dict[str, str | None]]:
        """Writes `last_good`, `first_bad` and `fixed_in` always, and a range's other fields only when they are set."""
        always = ("last_good", "first_bad", "fixed_in")
        fields = (asdict(replace(bad_range, newest_bad=None)) for bad_range in ranges)  # `versions` has that
        return [{key: value for key, value in of_range.items() if value or key in always} for of_range in fields]


def save(outcome: Outcome, path: Path) -> None:
    write_whole(path, outcome.model_dump_json(indent=1))


def files(folder: Folder) -> list[Path]:
    return files_under(folder.results, "*.triage.json")


def stored(folder: Folder) -> list[Outcome]:
    """The stored outcomes, oldest first. Each bundle is looked up beside its outcome, so the two can be moved."""
    outcomes = []
    for path in files(folder):
        try:
            outcome = Outcome.model_validate_json(path.read_bytes())
        except ValidationError as error:
            if any(e["loc"] == ("format",) and json.dumps(e["input"]).isdecimal() for e in error.errors()):
                raise LabError("this was written by a newer layerlab; upgrade to read it", str(path)) from None
            log.warning("%s: skipping a damaged triage file", path)
            continue
        bundle = path.with_name(path.name.removesuffix(".triage.json"))
        outcomes.append(_as_shown(outcome).model_copy(update={"bundle": str(bundle) if bundle.is_dir() else None}))
    return sorted(outcomes, key=lambda outcome: outcome.recorded)


def _as_shown(outcome: Outcome) -> Outcome:
    """Masks the secrets that earlier releases stored, and restores each range's newest bad stack."""
    if outcome.case.startswith("script "):
        outcome = Outcome.model_validate(masked_in(outcome.model_dump(), secrets_in(outcome.case)))
        outcome.hide_private_text()
    newest = next((version.stack for version in reversed(outcome.versions) if version.state == "bad"), None)
    outcome.ranges = [replace(bad_range, newest_bad=newest) for bad_range in outcome.ranges]
    return outcome
