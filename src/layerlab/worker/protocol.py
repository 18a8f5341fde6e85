"""The messages between the lab and a worker: one JSON object per line. This module does not import torch.

The lab sends a request. The parent process forks a worker for it, relays the worker's replies, and
sends an `Ended` last. A worker runs its tasks in order, and exits after one that may have corrupted its state.
If it was asked to stay and has not exited, the last reply is `waiting`, and the next request's tasks go to it too.
"""

from __future__ import annotations

import hashlib
import json
import os
import signal
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Optional, TypedDict

from .tracing.records import TraceOptions

Status = Literal["pass", "invalid", "unsupported", "error", "crash", "wrong", "timeout", "out_of_memory", "skipped"]
Phase = Literal["set-up", "build", "forward", "backward", "check", "timing"]
Checked = Literal["full", "partial", "none"]
Compared = Literal["all", "some", "none"]  # which of a case's values were compared with a reference
Severity = Literal["not_finite", "gross", "imprecise"]  # how wrong the values are, worst first
Device = Literal["cpu", "cuda"]
Timer = Literal["any", "profiler", "glance"]  # glance: the fewest samples, which give only a hint

FAILING: tuple[Status, ...] = ("wrong", "crash", "error", "timeout", "out_of_memory", "unsupported")
# The libraries whose versions a stack reports.
LIBRARIES = ("python", "torch", "cuda", "cudnn", "cublas", "onednn", "tensorrt", "tensorrt-rtx", "onnxruntime")

# A worker carries on after these statuses. After any other, its memory or CUDA context may be corrupt.
HARMLESS = ("pass", "unsupported", "skipped")
STARVED = ("timeout", "out_of_memory")  # other work on the device can cause these
DEFAULT_TIMEOUT_SECONDS = 120.0
MAX_SECONDS = 1e6  # the longest time limit allowed
GROSS_ERROR = 0.01  # as a fraction of the tensor's largest value; smaller errors are only imprecise
# A result that lacks a typed field gets it from these words; see `Result._read_wording`. They must not change.
NO_ROOM_FOR_REFERENCE = "it ran, but its reference does not fit in memory"
IS_NONE = "is None, not a tensor"
WEAK_CHECK = "so far that only gross errors would show"
NOTHING_COMPARED = "no value is compared"
CHILD = "a child process"  # of a script, as the subject of a failure
DATA_LOADER = "the data loader"  # stands for a line, in a script's profile
SAMPLED = "|"  # there too, it goes before each of the user's line, the module and the function of some Python code
MAX_ELEMENTS = 2**40  # in one tensor
OPERATOR = "operator"  # the family of every layer that is an aten operator or another function of torch
CUDNN_FOLDER_VARIABLE = "LAYERLAB_CUDNN_FOLDER"
RELEASE_SIGNAL = signal.SIGRTMIN + 10  # with which a preloader asks the tracer to let it go
CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
SHELL_OFFSET = 128  # a shell exits with this plus its command's signal
COMMANDS_FOLDER = "layerlab-commands"  # in a run's scratch folder: the stack's python and console commands
ACTIVITY_FILE = "activity"  # there too: the step or the test that the program has reached
OFFER_PIPE, GO_PIPE = "offer", "go"  # there too: the program offers its turn, and is told to go on
CHANGES_FILE = "changes"  # there too: the tracer adds a byte whenever the program changes a file
CHANGED_LIBRARY_FILE = "changed-library"  # and it makes this when that file is an installed one
DIRECT_FOLDER = 0x4C4C4C4C  # a file descriptor that is never open; see scripts/inside/direct_reads.py
CURRENT_TEST = "PYTEST_CURRENT_TEST"  # pytest sets it while a test runs, so the test's child processes see it too
STOP_FILE = "stop"  # a file of this name in the journal folder asks the lab to stop the recorded program
TRACER_FILE = "protect.py"  # starts the tracer; it lies beside this package
LEAN_PARENT = "--lean"  # the parent imports torch only once a worker needs it, which none does to start a program
ORDERS_VARIABLE = "LAYERLAB_ORDERS"  # the path of a run's settings, for each process of a program
UNDER_PYTHON_VARIABLE = "LAYERLAB_UNDER_PYTHON"  # each Python process of a program sets it for its children
PACKAGES_VARIABLE = "LAYERLAB_PACKAGES"  # the folder of the packages that were added for a script
# The first lines of a Python script in a bin folder. A `#!` line can hold neither a relative path nor a space.
RUN_BY_PYTHON_BESIDE = """#!/bin/sh\n'''exec' "${0%/*}/python" "$0" "$@"\n' '''\n"""
GRAPH_FINDING_FILE = "finding.json"  # in the folder of `ShrinkOptions`
GRAPH_INPUTS_FILE = "inputs/graph.pt"  # in a bundle: the program's own values, if a shrunk graph needs them
NO_SUCH_PACKAGE = "no package of this stack has the operator"
MAX_HASHED_BYTES = 2**24
MAX_SAVED_BYTES = 2**28  # of the tensors of one call of a script
SAFETENSORS_DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "C64": "complex64",
    "BOOL": "bool",
    "I64": "int64",
    "I32": "int32",
    "I16": "int16",
    "I8": "int8",
    "U8": "uint8",
}
# Maps each sdpa_backend value to the NAME in torch.backends.cuda.enable_NAME_sdp.
ATTENTION_SWITCHES = {"flash": "flash", "efficient": "mem_efficient", "cudnn": "cudnn", "math": "math"}

Shape = tuple[int, ...]
Strides = Optional[Shape]


class FileSpec(TypedDict):
    path: str
    dtype: str
    start: int  # the offset of the first value, in bytes
    by_columns: bool


class _Source(TypedDict, total=False):
    """Where a tensor's values come from, if not from its mean and standard deviation."""

    range: tuple[float, float]
    groups_end: int  # it holds where each group of a grouped product ends, and this is the last
    file: FileSpec


class TensorSpec(_Source):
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
    input: str  # the name of the input tensor; after the first layer, it is the previous layer's output
    args: dict[str, Any]
    tensors: dict[str, TensorSpec]
    outputs: dict[str, Shape]
    gradients: dict[str, TensorSpec]  # the grad_outputs that do not come from the next layer


class ProgramKeys(TypedDict):
    """The `keys` of a program's job."""

    argv: list[str]
    is_file: bool  # the case names a file, and not a command
    cwd: str | None
    gpus: int
    steps: int | None  # after which it is stopped
    measure: str | None  # a pattern for the time that it prints
    switches: dict[str, Any]
    deselected: Sequence[str]  # pytest's node ids


class Job(TypedDict, total=False):
    kind: str  # a key of KINDS in worker/kinds.py; the default is "layers"
    settings: dict[str, Any]
    layers: list[LayerSpec]
    keys: Mapping[str, Any]  # the parameters of a case that is not made of layers


class Protection(TypedDict):
    """How the tracer keeps a program from changing the user's files."""

    shadows: str  # the folder under which the program's changes lie while it runs
    own: list[str]  # layerlab's folders that the program's processes write to
    results: str | None  # the lab's results/, in which the program sees only its own files
    libraries: list[str]  # folders of packages, other than site-packages, whose bytecode is kept
    homes: list[str]  # the working folder and the script's, which are never taken for a cache
    preloader: str | None  # the address of the process that forks the program. None: the tracer starts the command
    report: str  # the file to which the tracer writes a `Protected` as it ends


class Protected(TypedDict):
    pid: int  # the program's; 0 if it was not started
    failure: str | None  # why the files could not be protected
    copied: dict[str, int]  # the sizes of the large files that were copied, since the program opened them for writing
    failed: list[tuple[int, int]]  # the id and the status of each of its other processes that did not exit with 0


class Places(TypedDict):
    """The folders that a run of a program needs."""

    home: str  # its working folder
    scratch: str  # for journals and saved tensors
    worker: str  # holds this package's source, and the sitecustomize that starts it
    packages: str | None
    protection: Protection | None  # None: it works on the real files


class ShrinkOptions(TypedDict):
    """The compiled graph of a program that is to be shrunk, and its bug."""

    number: int
    call: int  # which of the graph's calls, from 1
    file: str  # the name under which its code was saved
    status: str
    exception: str | None  # the name of its type
    is_backward: bool
    is_imprecise: bool
    folder: str  # for the finding, the trials' answers and saved inputs
    began: float  # these two are times of day
    deadline: float


class GraphRepro(TypedDict):
    text: str
    operations: list[str]
    inputs: str | None  # the file with the program's own values that it needs


class _FindingSoFar(TypedDict, total=False):
    seconds: float  # that shrinking took
    stage: str | None  # "dynamo", "aot_autograd" or "inductor"
    at_fault: tuple[str, str] | None  # a part of the compiler, and its pass or operator
    operator: str | None  # the aten operator whose lowering that is
    needs: list[str]  # the program's settings without which the bug does not show
    is_cut_short: bool
    failure: str  # why the graph was not shrunk


class GraphFinding(_FindingSoFar):
    of: int  # the whole graph's operations
    operations: list[str]  # those that are left
    repros: list[GraphRepro]  # the smallest first
    cures: list[tuple[str, Any]]  # options of Inductor with which the smallest graph is right
    no_help: list[tuple[str, Any]]
    trials: int
    is_done: bool


class TakingTurns(TypedDict):
    """Two stacks' runs of a program go on at once, and take turns between steps."""

    folder: str  # for their locks
    memory: int  # the machine's, in bytes


class _TaskOptions(TypedDict, total=False):
    """Optional changes to the usual way of running a case."""

    places: Places
    turns: TakingTurns | None
    timed_model: str | None  # whose calls an earlier run of a program took for its steps
    once: bool  # make a single call, with no warm-up and no profiler
    brief: bool  # time a long GPU call by the wall clock, without the profiler
    trace: TraceOptions  # make one traced run of a program, and nothing else
    shrink: ShrinkOptions  # run a program only to shrink one of its compiled graphs
    keeps: bool  # keep what is needed to time this job in a later task
    weighs: bool  # run a script again, to find the memory that each of its calls takes
    vetted: bool  # skip a call of an operator that is invalid or very large, and limit the memory
    was_prepared: bool  # this worker has run the case, and has told which libraries it loaded
    rewrite: tuple[int, str] | None  # a layer's index, and the source lines to run instead of its call


class Task(_TaskOptions):
    job: Job
    check: bool
    timer: Timer | None  # None: do not time


class Schema(TypedDict):
    """One overload of an operator."""

    name: str  # as in aten.add
    overload: str  # as in aten.add.Tensor
    arguments: list[tuple[str, str, bool, int | None, bool]]  # name, type, is a list, its fixed length, is required


class Request(TypedDict, total=False):
    do: Literal["probe", "list_operators", "run"]
    timeout: float  # seconds for each phase
    tasks: list[Task]
    device: Device
    gpu: str | None  # for CUDA_VISIBLE_DEVICES
    cores: list[int]
    cold: bool  # disable the driver's cache of compiled kernels
    variables: dict[str, str]  # environment variables, set before the worker calls any library
    files: dict[str, str]  # environment variable -> content; the variable is set to a file with that content
    log_bytes: int  # how much to keep of what the worker prints
    stays: bool  # the worker then waits for more tasks
    sharing: int  # how many workers share the device's memory
    wants_room: bool  # a case in which an allocation failed counts as out of memory, though it went on


class Ended(TypedDict):
    code: int  # the exit status, or minus the signal
    phase: Phase
    timed_out: bool
    oom_killed: bool
    log: str


def source_files(folder: str) -> Iterator[str]:
    """Yields the paths of a package's Python files. The worker hashes them, and the lab watches them for changes."""
    for place, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if name not in ("__pycache__", "include")]
        yield from (
            path for name in names if name.endswith(".py") and os.path.exists(path := os.path.join(place, name))
        )


def file_stamp(path: str) -> str:
    """Returns a value that changes when the file does: its hash, or the size and time of a large file."""
    status = os.stat(path)
    if status.st_size > MAX_HASHED_BYTES:
        return f"{status.st_size} {status.st_mtime_ns}"
    with open(path, "rb") as file:
        return hashlib.sha256(file.read()).hexdigest()[:16]


def protected_command(python: str, places: Places) -> list[str]:
    """The prefix that runs a command under the tracer. Stop it with SIGTERM, so that it can report and clean up."""
    if places["protection"] is None:
        return []
    return [python, "-S", os.path.join(places["worker"], TRACER_FILE), json.dumps(places["protection"])]


def take_protection_report(places: Places) -> Protected | None:
    """What the tracer wrote as it ended. None if there was no tracer, or it was killed."""
    if places["protection"] is None or not os.path.exists(path := places["protection"]["report"]):
        return None
    with open(path) as file:
        report: Protected = json.load(file)
    os.remove(path)
    return report


def why_unprotected(failure: str) -> str:
    return (
        f"the program's files cannot be protected here ({failure}), so it was stopped before it could change any. "
        "To let it write to the real files, give --in-place"
    )


def fallback_lines(operator: str) -> str:
    """The code that has Inductor call an aten operator's eager kernel, in place of generating one."""
    return (
        "import torch._inductor.lowering\n"
        f"torch._inductor.lowering.make_fallback(torch.ops.aten.{operator}, warn=False, override_decomp=True)\n"
        f"torch.compiler.config.cache_key_tag = 'eager {operator}'  # or a cached graph would be used"
    )


def reach(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How far a tensor's last element lies behind its first, in elements."""
    return sum((size - 1) * stride for size, stride in zip(shape, strides) if size)


def shape_argument(shape: Shape) -> str:
    """A shape as the value of an operator's key."""
    return "x".join(map(str, shape)) or "()"


def needed_by(node: Any) -> list[str]:
    """The values that an ONNX node reads: its inputs, and those that its subgraphs take from outside."""
    names = list(node.input)
    for graph in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
        local = {value.name for value in (*graph.input, *graph.initializer)}
        local.update(name for inner in graph.node for name in inner.output)
        read = [*(name for inner in graph.node for name in needed_by(inner)), *(port.name for port in graph.output)]
        names += [name for name in read if name not in local]
    return list(filter(None, dict.fromkeys(names)))
