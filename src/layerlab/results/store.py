"""An append-only store: JSON lines under results/, one file for each writer.

A record counts once its newline is written, so a kill at any moment loses at most the line being written.
"""

import json
import logging
import secrets
import time
from bisect import insort
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from layerlab.results.history import History
from layerlab.results.records import FORMAT, METHOD, Machine, Result, StackRecord
from layerlab.util.errors import LabError, from_os_error
from layerlab.util.files import files_under

log = logging.getLogger(__name__)

JUST_NOW_SECONDS = 3600  # an older record was not measured by the process that appends it, so it keeps its time

_RECORD: TypeAdapter[Result | StackRecord] = TypeAdapter(Annotated[Result | StackRecord, Field(discriminator="kind")])


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = _new_name()
        self.stacks: list[StackRecord] = []  # oldest first
        self._results: dict[tuple[str, str, str], list[Result]] = defaultdict(list)
        self._read: dict[Path, tuple[int, int]] = {}  # bytes and lines
        self._own = folder / f"{self.run}.jsonl"
        self.refresh()

    def refresh(self) -> None:
        """Reads the records that other writers have added."""
        for path in self.files():
            if path != self._own:
                self._read_new_lines(path)

    def files(self) -> list[Path]:
        return files_under(self.folder, "*.jsonl")

    def append(self, record: Result | StackRecord) -> None:
        """Stores a record. Its time is moved after that of earlier records from a host whose clock is ahead."""
        earlier = self.stacks if isinstance(record, StackRecord) else self._results.get(_key(record))
        if earlier and earlier[-1].recorded > record.recorded > time.time() - JUST_NOW_SECONDS:
            record.recorded = earlier[-1].recorded + 1e-3
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._own.open("ab") as file:
                file.write(record.model_dump_json().encode() + b"\n")
        except OSError as error:
            raise from_os_error(error, self._own, "cannot store a result") from None
        self._index(record)

    def history(self, case_id: str, fingerprint: str, machine: Machine) -> History | None:
        return History.of(self._results.get((case_id, fingerprint, machine.id), ()))

    def histories(self, case_id: str, fingerprint: str, machine: Machine) -> list[History]:
        """The current history and all that it has superseded, oldest first."""
        return History.all_of(self._results.get((case_id, fingerprint, machine.id), ()))

    def results(self) -> list[Result]:
        """All results that were measured with the current METHOD, oldest first."""
        return sorted((r for results in self._results.values() for r in results), key=lambda r: r.recorded)

    def _index(self, record: Result | StackRecord) -> None:
        if isinstance(record, StackRecord):
            insort(self.stacks, record, key=lambda r: r.recorded)
        elif record.method == METHOD:
            insort(self._results[_key(record)], record, key=lambda r: r.recorded)

    def _read_new_lines(self, path: Path) -> None:
        offset, number = self._read.get(path, (0, 0))
        try:
            with path.open("rb") as file:
                file.seek(offset)
                *lines, _unfinished = file.read().split(b"\n")
        except OSError as error:
            raise LabError(f"cannot be read: {error.strerror}", str(path)) from None
        damaged = []
        for line in lines:
            offset, number = offset + len(line) + 1, number + 1
            try:
                self._index(_RECORD.validate_json(line))
            except ValidationError:
                _refuse_newer_format(line, f"{path}:{number}")
                damaged += [number] if line.strip() else []
        if damaged:
            log.warning(
                "%s:%d: passing over %d damaged line(s); their cases will be run again",
                path,
                damaged[0],
                len(damaged),
            )
        self._read[path] = offset, number


def _key(result: Result) -> tuple[str, str, str]:
    return result.case_id, result.fingerprint, result.machine.id


def _refuse_newer_format(line: bytes, place: str) -> None:
    try:
        is_newer = json.loads(line)["format"] > FORMAT
    except (ValueError, TypeError, KeyError, RecursionError):
        return
    if is_newer:
        raise LabError("this was written by a newer layerlab; upgrade to read it", place)


def _new_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
