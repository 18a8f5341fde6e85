"""What the lab and a worker say to each other: one JSON object a line. Imports no torch.

The lab sends a request. The warm parent forks a worker for it, passes on the worker's replies, and
ends with an `Ended`. A worker runs its tasks in order, and leaves after one that may have damaged it.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any, Literal, Optional, TypedDict

Status = Literal["pass", "invalid", "unsupported", "error", "crash", "wrong", "timeout", "out_of_memory", "skipped"]
Phase = Literal["set-up", "build", "forward", "backward", "check", "timing"]
Checked = Literal["full", "partial", "none"]
Severity = Literal["not_finite", "gross", "imprecise"]  # of wrong values, the worst first
Device = Literal["cpu", "cuda"]

FAILING: tuple[Status, ...] = ("wrong", "crash", "error", "timeout", "out_of_memory", "unsupported")
# Those whose versions a stack reports.
LIBRARIES = ("python", "torch", "cuda", "cudnn", "cublas", "onednn", "tensorrt", "tensorrt-rtx", "onnxruntime")

# A worker carries on after these; after anything else its memory or CUDA context is suspect.
HARMLESS = ("pass", "unsupported", "skipped")
DEFAULT_TIMEOUT_SECONDS = 120.0
MAX_SECONDS = 1e6  # of any time limit
GROSS_ERROR = 0.01  # of a tensor's largest value; smaller errors are only imprecise
NO_ROOM_FOR_REFERENCE = "it ran, but its reference does not fit in memory"
WEAK_CHECK = "so far that only gross errors would show"
CUDNN_FOLDER_VARIABLE = "LAYERLAB_CUDNN_FOLDER"
STOP_FILE = "stop"  # among a recorded program's journals: it is to stop
# By sdpa_backend: what torch calls it in the names of its switches.
ATTENTION_SWITCHES = {"flash": "flash", "efficient": "mem_efficient", "cudnn": "cudnn", "math": "math"}

Shape = tuple[int, ...]
Strides = Optional[Shape]


class TensorSpec(TypedDict):
    shape: Shape
    dtype: str
    mean: float
    std: float
    channels_last: bool
    strides: Strides
    offset: int
    requires_grad: bool
    fill: str | None


class LayerSpec(TypedDict):
    op: str
    family: str
    input: str  # the name of the tensor that flows in; only the first layer makes it
    args: dict[str, Any]
    tensors: dict[str, TensorSpec]
    outputs: dict[str, Shape]
    gradients: dict[str, TensorSpec]  # those that flow into outputs from outside the chain


class Job(TypedDict, total=False):
    kind: str  # its entry in worker/kinds.py; layers if left out
    settings: dict[str, Any]
    layers: list[LayerSpec]
    keys: dict[str, Any]  # of a kind that is not made of layers


class _Departures(TypedDict, total=False):
    """From the usual way of running a case, for an experiment."""

    once: bool  # a single call, with nothing before it and no profiler
    brief: bool  # a long GPU call is timed by the clock, without the profiler
    rewrite: tuple[int, str] | None  # a layer's index, and the lines that stand in for its call


class Task(_Departures):
    job: Job
    check: bool
    timer: Literal["any", "profiler"] | None  # None: do not time


class Request(TypedDict, total=False):
    do: Literal["probe", "run"]
    timeout: float  # seconds for each phase
    tasks: list[Task]
    device: Device
    gpu: str | None  # for CUDA_VISIBLE_DEVICES
    cores: list[int]
    cold: bool  # without the driver's cache of compiled kernels
    variables: dict[str, str]  # set in the worker, before it calls any library
    files: dict[str, str]  # by variable: the content of a file that it is to name
    log_bytes: int  # how much to keep of what the worker prints


class Ended(TypedDict):
    code: int  # the exit status, or minus the signal
    phase: Phase
    timed_out: bool
    oom_killed: bool
    log: str


def source_files(folder: str) -> Iterator[str]:
    """A package's Python files: the worker hashes them, and the lab watches them for a change."""
    for place, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name not in ("__pycache__", "include")]
        yield from (
            path for name in names if name.endswith(".py") and os.path.exists(path := os.path.join(place, name))
        )
