"""A baseline's file: JSON with a format and a checksum, whose traces are compressed tables."""

import base64
import contextlib
import json
import zlib
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from layerlab.results.records import Result
from layerlab.runner.tracing import Trace
from layerlab.stacks.loaded import Probe
from layerlab.util.digest import digest
from layerlab.util.errors import LabError, from_os_error
from layerlab.util.files import decoded, write_whole
from layerlab.worker.tracing.records import Point, Traced, TraceOptions

KIND, FORMAT = "layerlab baseline", 1  # a change to the addresses, hashes or sums of traces needs a new format
MAX_BYTES = 2**28  # of the file, and of a trace once it is unpacked
_POINTS, _PROCESSES = TypeAdapter(list[Point]), TypeAdapter(list[Traced])


class Baseline(BaseModel):
    program: str  # see `sources.text_of`
    sources: dict[str, str]  # a digest of each of the user's files, by its path from the program's folder
    host: str  # a digest, which tells the machine itself from others of its class
    probe: Probe  # the versions and the packages, without any path
    results: list[Result] = Field(min_length=1)  # the screening, and then its repeats and timed rounds
    traces: dict[str, str] = {}  # packed, by `name_of` their options

    @cached_property
    def unpacked(self) -> dict[str, Trace]:
        return {name: _unpacked(text) for name, text in self.traces.items()}

    def trace(self, options: TraceOptions) -> Trace:
        found = self.unpacked.get(name_of(options), Trace(failure="the baseline holds no such run"))
        return replace(found, is_saved=True)


def name_of(options: TraceOptions) -> str:
    jitter = f" with moved roundings, {options['jitter']}" if options["jitter"] else ""
    return options["mode"] + jitter + ("" if options["stand_ins"] is None else " with common random numbers")


def is_baseline(path: Path) -> bool:
    """A damaged one counts too, as long as it says what it is."""
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= MAX_BYTES:
            with path.open("rb") as file:
                return decoded(file.read(64)).lstrip().startswith("{") and f'"{KIND}"' in decoded(path.read_bytes())
    return False


def write(baseline: Baseline, path: Path) -> None:
    content = baseline.model_dump(mode="json")
    whole = {"kind": KIND, "format": FORMAT, "checksum": _checksum(content)} | content
    try:
        write_whole(path.resolve(), json.dumps(whole, indent=1) + "\n")
    except OSError as error:
        raise from_os_error(error, path, "cannot save the baseline") from None


def read(path: Path, name: str) -> Baseline:
    def damaged(how: str) -> LabError:
        return LabError(f"this baseline is damaged: {how}. Restore the file, or save it again on the old stack", name)

    try:
        content = json.loads(decoded(path.read_bytes()))
    except OSError as error:
        raise from_os_error(error, name, "cannot read the baseline") from None
    except (ValueError, RecursionError):
        raise damaged("it is cut short, or is no longer valid JSON") from None
    kind, version, checksum = (content.pop(key, None) for key in ("kind", "format", "checksum"))
    if kind == KIND and isinstance(version, int) and version > FORMAT:
        why = f"this baseline has format {version}, so it comes from a newer layerlab. This one reads format {FORMAT}"
        raise LabError(f"{why}: upgrade layerlab", name)
    if (kind, version, checksum) != (KIND, FORMAT, _checksum(content)):
        raise damaged("its contents do not match its checksum")
    try:
        baseline = Baseline.model_validate(content)
        baseline.unpacked  # noqa: B018
    except (ValueError, TypeError, KeyError, AttributeError, zlib.error):
        raise damaged("its records cannot be read") from None
    return baseline


def packed(trace: Trace) -> str:
    """A column for each field, since neighbours in a column are alike. A column of defaults is left out."""
    columns = {
        name: column
        for name, column in zip(Point._fields, zip(*trace.points, strict=True), strict=False)
        if name not in Point._field_defaults or any(value != Point._field_defaults[name] for value in column)
    }
    table = {
        "points": columns,
        "processes": [process._asdict() for process in trace.processes],
        "failure": trace.failure,
    }
    return base64.b64encode(zlib.compress(json.dumps(table, separators=(",", ":")).encode(), 9)).decode()


def _unpacked(text: str) -> Trace:
    table = json.loads(zlib.decompressobj().decompress(base64.b64decode(text), MAX_BYTES))
    columns = {name: column for name, column in table["points"].items() if name in Point._fields}
    points = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    processes = [{key: value for key, value in ended.items() if key in Traced._fields} for ended in table["processes"]]
    return Trace(_POINTS.validate_python(points), _PROCESSES.validate_python(processes), table["failure"])


def _checksum(content: dict[str, Any]) -> str:
    """It holds if a tool lays the file out anew, sorts its keys or writes 1.0 as 1."""
    return digest(json.loads(json.dumps(content), parse_int=float))
