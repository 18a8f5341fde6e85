"""The stored records. Fields may be added with defaults; any other change needs a new FORMAT and a migration."""

import statistics
import time
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, Field, field_serializer, model_validator

from layerlab.cases.symptom import Symptom, WrongDtype, WrongValues
from layerlab.results.program import INVALID_CALL, Culprit, Program
from layerlab.results.values import ValueComparison
from layerlab.stacks.loaded import Probe
from layerlab.util.digest import digest
from layerlab.util.masking import masked_in, secrets_in
from layerlab.worker.protocol import (
    FAILING,
    IS_NONE,
    NO_ROOM_FOR_REFERENCE,
    NOTHING_COMPARED,
    WEAK_CHECK,
    Checked,
    Compared,
    Device,
    Phase,
    Severity,
    Status,
)

FORMAT = 1
CHECK = 6  # increase when the value check or a status is corrected; older results are then run again
FIRST_CHECK_WITHOUT_SECRETS = 5
METHOD = 1  # increase when inputs, the check or the timer change enough to make all old results stale

# screen: the first run, in a worker shared with other cases. repeat: alone, to confirm a status.
# round: timed next to the other stacks of a comparison, to confirm a change in time or memory.
Purpose = Literal["screen", "repeat", "round"]


def stack_key(fingerprint: str, environment: str | None) -> str:
    return f"{fingerprint}/{environment}" if environment else fingerprint


class Machine(BaseModel, frozen=True):
    """A class of hardware. For a stack that runs on the CPU, the GPU fields are None."""

    cpu: str
    gpu: str | None = None  # with its MIG profile, if any
    power_limit_watts: int | None = None
    driver: str | None = None

    @cached_property
    def id(self) -> str:
        return digest([self.cpu, self.gpu, self.power_limit_watts, self.driver])

    @property
    def device(self) -> Device:
        return "cuda" if self.gpu else "cpu"

    @property
    def model(self) -> str:
        return (self.gpu or self.cpu).partition(" (")[0]

    def __str__(self) -> str:
        power = f", {self.power_limit_watts} W" if self.power_limit_watts else ""
        return f"{self.gpu}{power}, driver {self.driver}, {self.cpu}" if self.gpu else self.cpu


class Card(BaseModel):
    """The state of the GPU when a case ended."""

    uuid: str
    sm_mhz: int | None = None
    memory_mhz: int | None = None
    throttled: list[str] = []
    other_processes: int = 0
    other_load: int | None = None  # percent of the time that other processes' kernels ran, if the GPU reports it


class Timing(BaseModel):
    timer: Literal["events", "profiler", "clock"]
    stopped: Literal["tight", "budget", "limit"]
    device_samples: list[float] = Field(min_length=1)  # seconds
    statistic: Literal["median", "mean"] = "median"  # a script's steps take the mean, so that every stall counts
    host_samples: list[float] = []
    cpu_time: float | None = None  # of one call on one thread that never waited; a busy machine hardly changes it
    retaken: int = 0
    disturbed: list[str] = []
    seconds: float | None = None  # the wall time that taking the samples cost

    @cached_property
    def device_time(self) -> float:
        return (statistics.fmean if self.statistic == "mean" else statistics.median)(self.device_samples)

    @cached_property
    def host_time(self) -> float | None:
        return statistics.median(self.host_samples) if self.host_samples else None


class Build(BaseModel):
    """The build of a TensorRT engine or of an ONNX Runtime session, or a run of torch.compile."""

    passed: bool
    seconds: float | None = None
    engine_bytes: int | None = None
    tactics: list[str] = []  # the kind and the tactic of each of the engine's layers
    graphs: int | None = None  # how many graphs torch.compile compiled
    graph_breaks: list[str] = []  # why it left code out of them


class Record(BaseModel):
    format: Literal[1] = 1
    recorded: float = Field(default_factory=time.time)
    stack: str  # only a label; the fingerprint is what identifies a stack


class StackRecord(Record):
    """The environment and machine that a stack's name refers to from now on, or why the stack could not be used."""

    kind: Literal["stack"] = "stack"
    probe: Probe | None = None
    machine: Machine | None = None
    refused: str | None = None


class Result(Record):
    kind: Literal["result"] = "result"
    case: str
    case_id: str
    name: str | None = None  # the case's name when it was run; `suites` are those that listed it then
    suites: list[str] = []
    fingerprint: str
    machine: Machine
    method: int = METHOD
    check: int = 1
    own_startup: str | None = None  # copied from `Probe.own_startup`
    environment: str | None = None  # for a program: copied from `Probe.environment`
    run: str
    command: str | None = None  # the workflow that this run was a step of
    purpose: Purpose = "screen"
    round: str | None = None  # shared by the results that were timed next to each other
    fresh: bool = False  # no other case had run in its process
    workers: int = 1  # how many were checking at once
    untimed: bool = False  # a screening that was asked only to check values
    cold: bool = False  # the process was fresh, and the driver's cache of compiled kernels was off

    status: Status
    phase: Phase = "set-up"
    checked: Checked = "none"
    compared: Compared = "all"  # a check that is partial only for its wide tolerance still compared all values
    reference_too_large: bool = False  # the case ran, but was skipped because its reference did not fit in memory
    returned_none: bool = False  # an output was None in place of a tensor
    message: str = ""  # why it did not pass; for an error, the library's own text
    notes: list[str] = []
    warnings: list[str] = []
    log: str = ""  # a program's is never stored: see `public_log`
    broken_rule: str | None = None  # the rule that the case breaks, if it was run anyway

    errors: dict[str, float] = {}  # by tensor: the norm of the error over the norm of the reference
    references: list[str] = []  # what the values were compared with: see docs/operators.md
    # By tensor of an operator: two weighted sums of its reference, and how far rounding may move the first.
    sketches: dict[str, tuple[float, float, float]] = {}
    resolved: list[dict[str, Any]] = []  # the job's layers, as the operators' schemas completed them
    wrong: list[WrongValues] = []
    wrong_dtype: WrongDtype | None = None
    build: Build | None = None
    timing: Timing | None = None
    first_call_time: float | None = None
    peak_memory: int | None = None
    backend: str | None = None
    kernels: list[str] = []
    versions: dict[str, str] = {}
    libraries: list[str] = []
    card: Card | None = None
    started: float | None = None  # when the worker began this case
    seconds: dict[Phase, float] = {}  # wall time in each phase
    time_limit: float | None = None

    program: Program | None = None  # these three are set only for a script
    culprits: list[Culprit] = []
    coverage: float | None = None  # the share of its operator time that was checked

    values: ValueComparison | None = None  # set in a round of its own, which compares the script with an older stack

    saved_on: Literal["this machine", "another machine"] | None = None  # set in a result that was read from a baseline
    yardstick: float | None = None  # for a baseline, or against one: the seconds that fixed work took around this run

    @model_validator(mode="after")
    def _hide_what_was_stored(self) -> Self:
        """Removes secrets and script output from a result of an earlier release, which stored both."""
        if self.check < FIRST_CHECK_WITHOUT_SECRETS and self.case.startswith("script "):
            secrets = secrets_in(self.case)
            if self.message.startswith("the script exited with status"):
                self.message = self.message.partition("\n")[0]
            self.case, self.message, self.notes = masked_in([self.case, self.message, self.notes], secrets)
            for culprit in self.culprits:
                culprit.case, culprit.message = masked_in([culprit.case, culprit.message], secrets)
        return self

    @model_validator(mode="after")
    def _read_wording(self) -> Self:
        """Fills in the typed fields of a result that states them only in its message and notes, as older ones do."""
        given = self.model_fields_set
        if "compared" not in given and not all(note.endswith(WEAK_CHECK) for note in self.notes):
            self.compared = "none" if any(NOTHING_COMPARED in note for note in self.notes) else "some"
        if "reference_too_large" not in given:
            self.reference_too_large = self.message.startswith(NO_ROOM_FOR_REFERENCE)
        if "returned_none" not in given:
            self.returned_none = IS_NONE in self.message
        if self.program and "invalid_call" not in self.program.model_fields_set:
            self.program.invalid_call = next((note for note in self.notes if INVALID_CALL in note), None)
        return self

    @field_serializer("log")
    def _stored_log(self, log: str) -> str:
        return self.public_log

    @property
    def public_log(self) -> str:
        """What may be stored and published. A program's output may hold its data, and stays in `program.log_file`."""
        return "" if self.program else self.log

    @property
    def stack_key(self) -> str:
        """What the store knows the stack by."""
        return stack_key(self.fingerprint, self.environment)

    @property
    def identity(self) -> str:
        """Tells a screening from the case's others, on this stack or any other."""
        return f"{self.run} {self.stack_key}"

    @property
    def shared_device(self) -> bool:
        """Whether other workers were running during its first call, whose time is then only rough."""
        return self.workers > 1

    @property
    def failed(self) -> bool:
        return self.status in FAILING

    @property
    def only_tests_failed(self) -> bool:
        return self.program is not None and self.program.only_tests_failed

    @property
    def reached_its_end(self) -> bool:
        """Whether a program did, whatever its calls gave and whichever of its tests failed."""
        return self.program is not None and (self.program.exit_status == 0 or self.only_tests_failed)

    @property
    def severity(self) -> Severity | None:
        """How wrong a `wrong` result is. A wrong shape or dtype is gross."""
        if self.status != "wrong":
            return None
        every = [wrong.severity for wrong in self.wrong] + [call.severity for call in self.culprits if call.severity]
        return min(every, key=get_args(Severity).index, default="gross")

    @property
    def lost_its_check(self) -> bool:
        """Whether the case ran, but the reference failed or timed out. Lack of memory for it does not count."""
        return self.status == "skipped" and self.phase == "check" and not self.reference_too_large

    def symptom(self, **more: Any) -> Symptom:
        """The result as a `Symptom`. `more` sets or replaces its fields."""
        seen = Symptom(
            self.machine.device,
            self.status,
            self.phase,
            self.backend,
            self.versions,
            time_limit=self.time_limit,
            wrong_dtype=self.wrong_dtype,
            compared_all=self.compared == "all",
            references=self.references,
            resolved=self.resolved,
            returned_none=self.returned_none,
        )
        if self.program:
            seen = replace(seen, sources=list(self.program.sources), has_compiled=self.program.has_compiled)
        return replace(seen, **more)

    @property
    def references_to_show(self) -> list[str]:
        """Empty if only layerlab's own reference was used, which goes without saying."""
        return [] if self.references == ["layerlab"] else self.references

    @property
    def only_built(self) -> bool:
        """Whether the case's TensorRT engine was built, but could not be run and checked here."""
        return self.status == "skipped" and self.build is not None and self.build.passed and not self.build.graphs

    @property
    def build_time(self) -> float | None:
        return self.build.seconds if self.build else None

    @property
    def device_time(self) -> float | None:
        return self.timing.device_time if self.timing else None

    @property
    def host_time(self) -> float | None:
        return self.timing.host_time if self.timing else None
