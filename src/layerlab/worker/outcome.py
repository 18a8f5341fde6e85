"""What a worker reports of one task. This module does not import torch.

Unless a comment says otherwise, a key becomes the field of that name in the lab's `Result`, which describes it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from .described_calls import Description
from .protocol import Checked, Compared, Phase, Status
from .tracing.records import Point, Traced


class TimingFields(TypedDict, total=False):
    timer: str
    stopped: str
    device_samples: Sequence[float]
    statistic: Literal["median", "mean"]
    host_samples: list[float]
    cpu_time: float | None
    retaken: int
    disturbed: list[str]
    seconds: float


class FailedTestFields(TypedDict):
    test: str | None
    exception: str | None
    failed_at: str | None
    raised_in: str | None
    message: str


class ProgramFields(TypedDict, total=False):
    exit_status: int | None
    exception: str | None
    failed_at: str | None
    raised_in: str | None
    missing_module: str | None
    traceback_packages: Sequence[str]
    failed_rank: int | None
    failed_test: str | None
    ranks: list[int]
    tests: dict[str, str]
    failed_tests: list[FailedTestFields]
    only_tests_failed: bool
    imported: Sequence[str]
    sources: dict[str, str]
    steps: int
    was_cut_short: bool
    started_warm: bool
    seconds_after_steps: float
    timed_by: str
    timed_model: str | None
    model_calls: dict[str, int]
    seconds: float
    memory_growth: int | None
    graphs: int
    has_compiled: bool
    caught: list[dict[str, Any]]
    not_finite: str
    why_unchecked: str | None
    why_not_weighed: str
    calls_made: int
    calls_checked: int
    check_seconds: float


class Outcome(TypedDict, total=False):
    status: Status
    phase: Phase
    message: str
    notes: list[str]
    started: float
    seconds: dict[Phase, float]
    libraries: list[str]
    backend: str | None
    kernels: list[str]

    checked: Checked
    compared: Compared
    coverage: float
    references: list[str]
    errors: dict[str, float]
    sketches: dict[str, Sequence[float]]
    wrong: list[dict[str, Any]]
    wrong_dtype: dict[str, Any] | None

    timing: TimingFields
    first_call_time: float
    peak_memory: int | None
    program: ProgramFields

    traceback: str  # these two are added to the log
    output: str
    suspects: list[Description]  # these three list a program's calls, of which the lab makes cases
    profile: list[Description]
    memory_by_call: list[Description]
    points: list[Point]  # these two make a `Trace`
    processes: list[Traced]
