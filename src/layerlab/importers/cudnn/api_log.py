"""Reads a cuDNN API log as a stream, and yields the operations in it."""

import gzip
import json
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from layerlab.util.errors import LabError

FORWARD, DATA, FILTER = "CONVOLUTION_FORWARD", "CONVOLUTION_BACKWARD_DATA", "CONVOLUTION_BACKWARD_FILTER"


MAX_LINE = 2**22  # characters
MAX_ENTRY_LINES = 100_000

_START = re.compile(r"[IWE]! CuDNN \(v(\d+)[^)]*\) function (\w+)\(\) called:")
_FIELD = re.compile(r"i!(\s+)(\w+): (?:type=([\w ]+)|location=\w+)(?:; (?:val|addr)=(.*?);?|:)?\s*$")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_END = re.compile(r"i! (Process=\d+; Thread=\d+)")
_WORK = re.compile(r"cudnn(BackendExecute|(?!Get|Find|Set)\w*(Forward|Backward)\w*|CTCLoss(_v8)?)")
_OPERATION = re.compile(r"CUDNN_BACKEND_OPERATION_(\w+)_DESCRIPTOR")
_LEGACY = {
    "Forward": "FORWARD",
    "BiasActivationForward": "FORWARD",
    "BackwardData": "BACKWARD_DATA",
    "BackwardFilter": "BACKWARD_FILTER",
}

Fields = dict[str, Any]


@dataclass
class Work:
    """One cuDNN call that computes something, or one graph that was built."""

    function: str
    operations: list[tuple[str, Fields]] = field(default_factory=list)
    thread: str | None = None  # None for a graph that was built, not executed
    is_whole: bool = True
    engine: int | None = None  # the id of the engine that was executed
    fields: Fields = field(default_factory=dict)  # its arguments


class Log:
    def __init__(self, path: Path, lines: Iterable[str] | None = None) -> None:
        """If `lines` is given, reads those instead of the file."""
        self.path, self.lines, self.version, self.is_cut_off = path, lines, 0, False

    def work(self) -> Iterator[Work]:
        function, lines, threads = None, list[str](), {"": "?"}  # the thread that last ran each function, or any

        def cut_short() -> Iterator[Work]:
            if function and lines:
                whole_lines = [line for line in lines if line.rstrip().endswith((";", ":"))]
                work = _entry(function, whole_lines, threads.get(function, threads[""]))
                yield replace(work or Work(function), is_whole=False)

        for line in self._lines() if self.lines is None else self.lines:
            if start := _START.search(line):
                yield from cut_short()  # another thread's entry began inside this one, or lines were left out
                self.version = int(start[1])
                function, lines = start[2] if _WORK.fullmatch(start[2]) else None, []
            elif (place := line.find('val={"cudnnVersion"')) >= 0:
                yield from _graph(line[place + len("val=") :])
            elif function and (end := _END.search(line)):
                threads[function] = threads[""] = end[1]
                if work := _entry(function, lines, end[1]):
                    yield work
                function = None
            elif function and len(lines) < MAX_ENTRY_LINES:
                lines.append(line)
        yield from cut_short()
        self.is_cut_off |= function is not None
        if not self.version:
            remedy = "Make one with CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=cudnn.log"
            raise LabError(f"this is not a cuDNN API log. {remedy}", str(self.path))

    def _lines(self) -> Iterator[str]:
        with self.path.open("rb") as file:
            source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            try:
                for line in iter(lambda: source.readline(MAX_LINE), b""):
                    self.is_cut_off = not line.endswith(b"\n")
                    yield _COLOUR.sub("", line.decode(errors="replace"))
            except (EOFError, zlib.error, gzip.BadGzipFile):
                self.is_cut_off = True


def _entry(function: str, lines: list[str], thread: str) -> Work | None:
    """Parses one log entry. Returns None for a call's second entry, which holds only its status."""
    root: Fields = {}
    work, open_fields = Work(function, thread=thread, fields=root), [(0, root)]
    for depth, name, kind, value in _nested([found for found in map(_FIELD.search, lines) if found]):
        while open_fields[-1][0] >= depth:
            open_fields.pop()
        open_fields[-1][1][name] = nested = dict[str, Any]() if value is None else _value(value)
        if name == "engine_id" and work.engine is None and value and value.isdecimal():
            work.engine = int(value)
        if value is None:
            open_fields.append((depth, nested))
            work.operations += [(operation[1], nested)] if (operation := _OPERATION.fullmatch(kind or "")) else []
    if direction := _LEGACY.get(function.removeprefix("cudnnConvolution")):
        work.operations.append((f"CONVOLUTION_{direction}", root))
    return work if root.keys() - {"status"} else None


def _nested(fields: list[re.Match[str]]) -> Iterator[tuple[int, str, str | None, str | None]]:
    """Yields each field's depth, name, type and value. If the indentation was lost, the names imply the depth."""
    is_flat = len({len(found[1]) for found in fields}) == 1
    for found in fields:
        name, kind, value = found.groups()[1:]
        if name in ("dropoutDesc", "seed", "dropout", "nstates"):
            depth = 2 if name == "dropoutDesc" else 3
        else:
            depth = 1 if name.endswith("Desc") or name in ("seqLength", "fwdMode", "hx", "handle") else 2
        yield depth if is_flat else len(found[1]), name, kind, value


def _value(text: str) -> Any:
    return list(map(int, re.findall(r"-?\d+", text))) if text.startswith("[") else text.partition(" (")[0]


def _graph(text: str) -> Iterator[Work]:
    """Yields a logged graph's convolutions, with an execution's field names. Threads cannot garble this single line."""
    try:
        graph = json.JSONDecoder().raw_decode(text)[0]["operationGraph"]
        tensors = {
            t["name"]: {"type": t["dataType"], "dimA": t["dim"], "strideA": t["stride"]} for t in graph["tensors"]
        }
        for node in graph["nodes"]:
            if (operation := _OPERATION.fullmatch(node["operation"])) and operation[1].startswith("CONVOLUTION"):
                fields = {
                    f"{key.lower()}Desc": tensors[node[key]] for key in ("X", "dX", "W", "dW", "Y", "dY") if key in node
                }
                fields["convDesc"] = {"padA": node["pad"], "strideA": node["stride"], "dilationA": node["dilation"]}
                yield Work("graph", [(operation[1], fields)])
    except (ValueError, KeyError, TypeError):
        return  # the line was cut off; the graph's execution has the same information
