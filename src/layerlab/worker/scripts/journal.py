"""The journal in which each process of a program writes down what it does: its records, its writer and its reader.

Each line is a JSON list of a record's type and its fields. Writes are unbuffered, so that they survive a crash.
The lab imports this module, so it must not import torch.
"""

from __future__ import annotations

import contextlib
import glob
import itertools
import json
import mmap
import os
import struct
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from ..described_calls import Description, TensorForm
from ..tracing.records import Point, Traced  # noqa: F401 (they are records of the journal too)

R = TypeVar("R")


class Identity(NamedTuple):
    """The first record of a process. It is written again at the end, since a program may set its rank late."""

    pid: int
    rank: int | None = None  # in its process group, or else from RANK
    local_rank: int | None = None  # from LOCAL_RANK
    prefix: str = ""  # of its Python environment
    has_torch: bool = False


class Started(NamedTuple):
    """The process was started by a shell or a tool such as xargs, and not under another Python process."""

    program: str  # its script's file name, its module, or "-c"
    parent_argv: Sequence[str]
    cwd: str  # the parent's


class Figures(NamedTuple):
    """The time, steps and memory of a process that reached its end."""

    seconds: float | None = None  # without its imports of libraries
    host_memory: int = 0
    gpu_memory: int = 0
    imported: Sequence[str] = ()  # top-level modules
    graphs: int = 0
    graph_breaks: int = 0
    steps: int = 0
    steps_from: str = "whole"  # or "optimizer" or "module"
    timed_model: str | None = None  # whose calls are the steps, if there are several models and no optimizer
    model_calls: Mapping[str, int] = {}  # of each of those
    samples: Sequence[float] = ()  # of the step time
    in_steps: float = 0.0  # the seconds that the samples cover
    after_steps: float = 0.0  # the seconds from the last step to the end
    memory_growth: int | None = None
    began: float = 0.0  # these two are on the monotonic clock, which all processes share
    ended: float = 0.0


class Failure(NamedTuple):
    """The exception that ended a process, a thread or a test, or the signal that killed a child of this process."""

    who: str  # `PROCESS`, `THREAD`, `CHILD` or `TEST`
    line: str  # the innermost in the user's own files
    signal: int | None = None
    type: str | None = None
    text: str = ""  # it may hold the user's data, so it is never stored
    public_text: str = ""
    is_from_a_kernel: bool = False
    packages: Sequence[str] = ()  # those in the traceback, the innermost first
    missing: str | None = None  # the module that could not be imported
    raised_in: str | None = None  # the package, if it was not the user's own code
    at: float = 0.0  # on the monotonic clock
    victim: int | None = None  # the id of the child that the signal killed
    test: str | None = None
    rank: int | None = None  # filled in when the journals are read


PROCESS, THREAD, TEST = "the process", "a thread", "a test"


class Unwatched(NamedTuple):
    """layerlab failed to hook into a library, as it may with a release that it does not know."""

    error: str


class TestStarted(NamedTuple):
    test: str  # pytest's node id


class TestEnded(NamedTuple):
    test: str
    outcome: str  # "passed", "failed" or "skipped"


class TestsEnded(NamedTuple):
    status: int  # pytest's exit status


class Caught(NamedTuple):
    """An exception that the program's own code caught."""

    line: str
    type: str
    text: str
    is_from_torch: bool
    times: int = 0


class CalledCompiled(NamedTuple):
    """The process has called compiled code."""


class Source(NamedTuple):
    """One of the user's own modules was imported."""

    path: str
    stamp: str


class Imported(NamedTuple):
    """The program has imported an installed library."""

    name: str
    loaded: list[str]  # every module that was loaded since the last such record
    can_be_preloaded: bool
    variables: dict[str, str | None]  # those that the program had set or removed by then
    path: list[str]  # sys.path


class Preloaded(NamedTuple):
    """A preloader is ready."""

    pid: int
    address: str


class Call(NamedTuple):
    """A distinct call is about to be made for the first time. Later records refer to it by its number."""

    number: int
    call: Description


class Running(NamedTuple):
    """An operator or a compiled graph is about to run."""

    number: int
    earlier_runs: int = 0


class Checking(Running):
    """Its results are about to be checked."""


class Idle(NamedTuple):
    """The last `Running` or `Checking` is over."""


class Forward(NamedTuple):
    """A layer is about to be called."""

    number: int


class ForwardEnded(NamedTuple):
    number: int
    has_raised: bool


class Backward(NamedTuple):
    """A layer's backward pass is about to run."""

    number: int
    gradient: TensorForm | None  # of its output's gradient


class Unseen(NamedTuple):
    """Work that could not be recorded."""

    text: str


class FreeMemory(NamedTuple):
    sizes: dict[str, int]  # the bytes on the "GPU" or the "host"


class RecordingEnded(NamedTuple):
    other_calls: int  # of functions that are no layers, when only layers are recorded
    seconds: list[tuple[int | None, bool, float]]  # see `Stopwatch.totals`


class _AboutCall(NamedTuple):
    call: Description


class Graph(_AboutCall):
    """A graph is about to be compiled."""


class Culprit(_AboutCall):
    """A call's results are wrong."""


class Raised(_AboutCall):
    """A call raised an exception."""


class Saved(_AboutCall):
    """A call's tensors were saved on request, just before it ran."""


class Overflow(NamedTuple):
    """The first call that rightly gave NaN or infinity from finite inputs."""

    text: str


class Coverage(NamedTuple):
    covered: float  # the seconds of the calls that were checked
    missed: dict[str, float]  # the seconds of the others, by reason
    calls: int
    checks: int
    check_seconds: float
    graphs: int
    unseen: list[str]


class CallTimes(NamedTuple):
    calls: list[Description]  # each with its `seconds` in one step


class CallMemory(NamedTuple):
    calls: list[Description]  # each with the bytes that it took: at `most`, and `at_peak`


_TYPES = {name.lower(): kind for name, kind in dict(globals()).items() if hasattr(kind, "_fields")}
_ENCODER = json.JSONEncoder(default=lambda value: value.tolist())  # sizes may be numpy scalars or tensors
# These come with every call, and only the last few matter, so `Journal.mark` keeps them in a ring beside the journal.
_MARKED = (Idle, Running, Checking)
_MARK, _RING_MARKS = struct.Struct("4q"), 4096  # a serial number, the type, and its fields


class Journal:
    """Writes a file for each process, which is opened by its first record."""

    def __init__(self, folder: str) -> None:
        self.folder, self._file, self._serials = folder, -1, itertools.count(1)
        self._ring: mmap.mmap | None = None
        os.register_at_fork(after_in_child=self.close)

    def add(self, record: tuple[Any, ...]) -> None:
        if self._file < 0:
            self._file, self._path = tempfile.mkstemp(".journal", dir=self.folder)
            self.add(identity())
        line = _ENCODER.encode([type(record).__name__.lower(), *record])
        os.write(self._file, line.encode() + b"\n")

    def mark(self, kind: type[Idle | Running], number: int = 0, earlier_runs: int = 0) -> None:
        """Like `add`, without a system call. The mapped file survives a crash too. These calls are not counted."""
        if self._ring is None:
            self.add(identity())
            with open(f"{self._path}.ring", "r+b", buffering=0, opener=_creating) as file:
                file.write(bytes(_MARK.size * _RING_MARKS))
                self._ring = mmap.mmap(file.fileno(), 0)
        serial = next(self._serials)
        _MARK.pack_into(
            self._ring, serial % _RING_MARKS * _MARK.size, serial, _MARKED.index(kind), number, earlier_runs
        )

    def close(self) -> None:
        self._ring = None
        if self._file >= 0:
            os.close(self._file)
        self._file = -1


def _creating(path: str, flags: int) -> int:
    """It must not truncate the file, which another thread may just have mapped."""
    return os.open(path, flags | os.O_CREAT, 0o600)


_rank_in_group: dict[str, str] = {}


def set_rank(rank: int) -> None:
    _rank_in_group["RANK"] = str(rank)


def identity() -> Identity:
    texts = (_rank_in_group.get(name) or os.environ.get(name, "") for name in ("RANK", "LOCAL_RANK"))
    rank, local_rank = (int(text) if text.isdecimal() else None for text in texts)
    return Identity(os.getpid(), rank, local_rank, sys.prefix, "torch" in sys.modules)


@dataclass(eq=False)
class CallLog:
    """What became of one distinct call in one process."""

    call: Description
    forward: int = 0  # how often it was made
    backward: Counter[str] = field(default_factory=Counter)  # counts, by `Backward.gradient` as JSON
    raised: int = 0


class ProcessLog:
    """One journal, read. The records that come with every call are added up, and `all` returns the others."""

    def __init__(self, path: str) -> None:
        self.identity = Identity(0)
        self.calls: dict[int, CallLog] = {}
        self.unfinished: Running | None = None  # if nothing began after it
        self.latest: dict[int, Running] = {}  # for each call, in the order of their last runs
        self.last_layers: dict[str, tuple[CallLog, str | None]] = {}  # each pass's last call and gradient, in order
        self.forward_end: ForwardEnded | None = None  # of the last forward call
        self.unseen = Counter[str]()
        self._others: dict[type, list[Any]] = defaultdict(list)
        with open(path, "rb") as lines:
            for kind, *fields in (json.loads(line) for line in lines if line.endswith(b"\n")):
                self._take(_TYPES[kind](*fields))
        with contextlib.suppress(FileNotFoundError, struct.error), open(f"{path}.ring", "rb") as ring:
            for _, kind, *fields in sorted(mark for mark in _MARK.iter_unpack(ring.read()) if mark[0]):
                self._take(_MARKED[kind](*fields[: len(_MARKED[kind]._fields)]))

    def all(self, kind: type[R]) -> list[R]:
        return self._others[kind]

    def _take(self, record: Any) -> None:
        if isinstance(record, Running) and record.number in self.calls:
            self.calls[record.number].forward += not isinstance(record, Checking)
            self.latest.pop(record.number, None)
            self.unfinished = self.latest[record.number] = record
        elif isinstance(record, (Idle, Running)):
            self.unfinished = None
        elif isinstance(record, Forward):
            self.calls[record.number].forward += 1
            self.unfinished = self.forward_end = None
            self._take_layer("forward", record.number, None)
        elif isinstance(record, ForwardEnded):
            self.calls[record.number].raised += record.has_raised
            self.forward_end = record
        elif isinstance(record, Backward):
            gradient = json.dumps(record.gradient)
            self.calls[record.number].backward[gradient] += 1
            self._take_layer("backward", record.number, gradient)
        elif isinstance(record, Call):
            self.calls[record.number] = CallLog(record.call)
        elif isinstance(record, Unseen):
            self.unseen[record.text] += 1
        elif isinstance(record, Identity):
            self.identity = record
        else:
            self._others[type(record)].append(record)

    def _take_layer(self, direction: str, number: int, gradient: str | None) -> None:
        self.last_layers.pop(direction, None)
        self.last_layers[direction] = self.calls[number], gradient


def read_all(folder: str) -> list[ProcessLog]:
    """Returns the logs in the order in which their processes last wrote."""
    paths = glob.glob(os.path.join(glob.escape(folder), "*.journal"))
    return [ProcessLog(path) for path in sorted(paths, key=os.path.getmtime)]
