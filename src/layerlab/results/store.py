"""An append-only store: JSON lines under results/, one file for each writer. A record is read only when it is needed.

A record counts once its newline is written, so a kill at any moment loses at most the line being written.
"""

import contextlib
import os
import secrets
import socket
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from pydantic import ValidationError

from layerlab.cases.interface import Case, ProgramCase
from layerlab.results import files
from layerlab.results.history import History
from layerlab.results.index import RECORD, VERSION, Index, Place, plain_figures
from layerlab.results.records import METHOD, Machine, Result, StackRecord, stack_key
from layerlab.stacks.loaded import Probe
from layerlab.util.digest import digest
from layerlab.util.errors import LabError, from_os_error

JUST_NOW_SECONDS = 3600  # an older record was not measured by the process that appends it, so it keeps its time
LEAST_INDEXED_BYTES = 2**22  # a smaller store is read whole, and indexed in memory
MAX_TRIES = 4
COMMAND_VARIABLE = "LAYERLAB_COMMAND"  # the workflow sets it, so that its steps know each other's results

Key = tuple[str, str, str]  # a stack's key, a machine and a case
Answer = TypeVar("Answer")
_KEY = "(SELECT id FROM keys WHERE fingerprint = ? AND machine = ? AND case_id = ?)"


class Entry(NamedTuple):
    """A result that may not have been read. `seconds` and `memory` are those of `plain_figures`."""

    recorded: float
    is_screen: bool
    run: str
    seconds: float | None
    memory: int | None
    source: Place | Result


class _Outdated(Exception):
    """A file is no longer as it was indexed."""


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.run = _new_name()
        self.command = os.environ.get(COMMAND_VARIABLE) or self.run
        self.stacks: list[StackRecord] = []  # oldest first
        self._own = folder / f"{self.run}.jsonl"
        self._own_stacks: list[StackRecord] = []
        self._own_results: dict[Key, list[Result]] = defaultdict(list)
        self._current: dict[Key, list[Result]] = {}  # from the latest screening on
        self._read: WeakValueDictionary[Place, Any] = WeakValueDictionary()  # so that a record is one object
        self._kept: list[object] = []
        self._state: object = None
        self._lock = threading.RLock()
        self._index = self._new_index()
        self.refresh()

    def refresh(self) -> None:
        """Takes in the records that other writers have added."""
        self._with_fresh_index(self._update)

    def files(self) -> list[Path]:
        return files.listed(self.folder)

    def append(self, record: Result | StackRecord) -> None:
        """Stores a record. Its time is moved after that of earlier records from a host whose clock is ahead."""
        earlier: list[Any] = self.stacks if isinstance(record, StackRecord) else self._latest(_key(record))
        if earlier and earlier[-1].recorded > record.recorded > time.time() - JUST_NOW_SECONDS:
            record.recorded = earlier[-1].recorded + 1e-3
        if isinstance(record, Result) and record.run == self.run != self.command:
            record.command = self.command
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with self._own.open("ab") as file:
                file.write(record.model_dump_json().encode() + b"\n")
        except OSError as error:
            raise from_os_error(error, self._own, "cannot store a result") from None
        if isinstance(record, StackRecord):
            self._own_stacks.append(record)
        elif record.method == METHOD:
            self._own_results[_key(record)].append(record)
        else:
            return
        earlier[:] = sorted([*earlier, record], key=lambda stored: stored.recorded)

    def history(self, case_id: str, fingerprint: str, machine: Machine) -> History | None:
        return History.of(self._latest((fingerprint, machine.id, case_id)))

    def history_on(self, case: Case, probe: Probe, machine: Machine) -> History | None:
        """A program's own results come first, since another command may be running it on other inputs meanwhile."""
        keys = stack_keys(case, probe)
        from_this_run = self._own_results.get((keys[0], machine.id, case.id), [])
        if isinstance(case, ProgramCase) and (history := History.of(from_this_run)):
            return history
        found = (self.history(case.id, key, machine) for key in keys)
        return next(filter(None, found), None)

    def is_from_earlier(self, result: Result) -> bool:
        """Whether another command than this one stored the result."""
        return result.run != self.run and result.command != self.command

    def histories(self, case_id: str, fingerprint: str, machine: Machine) -> list[History]:
        """The current history and all that it has superseded, oldest first."""
        return History.all_of(
            self._with_fresh_index(lambda: self._results(self._entries((fingerprint, machine.id, case_id))))
        )

    def entries(self, case_id: str, fingerprint: str, machine: Machine) -> list[Entry]:
        """Every result of the case, oldest first, without reading any."""
        return self._with_fresh_index(partial(self._entries, (fingerprint, machine.id, case_id)))

    def history_of(self, entries: list[Entry]) -> History:
        """Reads a screening and the results that follow it."""
        try:
            screen, *later = self._results(entries)
        except (_Outdated, OSError):
            raise LabError(
                "its files were changed while they were read; run the command again", str(self.folder)
            ) from None
        return History(screen, later)

    def results(self) -> list[Result]:
        """All results that were measured with the current METHOD, oldest first."""

        def every() -> list[Result]:
            places = self._places("SELECT file, start, length FROM results")
            return [*map(self._record, places), *chain.from_iterable(self._own_results.values())]

        return sorted(self._with_fresh_index(every), key=lambda result: result.recorded)

    def _latest(self, key: Key) -> list[Result]:
        def read() -> list[Result]:
            start = self._index.query(
                f"SELECT recorded FROM results WHERE key = {_KEY} AND is_screen ORDER BY recorded DESC LIMIT 1", *key
            )
            return self._results(self._entries(key, start[0][0] if start else 0))

        if key not in self._current:
            self._current[key] = self._with_fresh_index(read)
        return self._current[key]

    def _entries(self, key: Key, since: float = 0) -> list[Entry]:
        columns = "recorded, is_screen, run, seconds, memory, file, start, length"
        rows = self._index.query(f"SELECT {columns} FROM results WHERE key = {_KEY} AND recorded >= ?", *key, since)
        if not all(row[5] in self._index.names for row in rows) and self._update():  # another process has indexed more
            return self._entries(key, since)
        found = [Entry._make((*row[:5], Place(*row[5:]))) for row in rows if row[5] in self._index.names]
        for result in self._own_results.get(key, ()):
            seconds, memory = plain_figures(result)
            found.append(Entry(result.recorded, result.purpose == "screen", result.run, seconds, memory, result))
        return sorted(found, key=lambda entry: entry.recorded)

    def _results(self, entries: list[Entry]) -> list[Result]:
        return [self._record(entry.source) if isinstance(entry.source, Place) else entry.source for entry in entries]

    def _places(self, statement: str) -> Iterator[Place]:
        return (Place(*row) for row in self._index.query(statement) if row[0] in self._index.names)

    def _record(self, place: Place) -> Any:
        if (record := self._read.get(place)) is None:
            try:
                line = files.read(self.folder / self._index.names[place.file], place.start, place.length)
                record = self._read[place] = RECORD.validate_json(line)
            except (ValidationError, KeyError):
                raise _Outdated(place.file) from None
        return record

    def _update(self) -> bool:
        """Returns whether anything is new."""
        state = self._index.update(self.files(), self._own)
        if is_new := state != self._state:
            stored = map(self._record, self._places("SELECT file, start, length FROM stacks"))
            self.stacks = sorted([*stored, *self._own_stacks], key=lambda record: record.recorded)
            self._state, self._current = state, {}
        return is_new

    def _with_fresh_index(self, question: Callable[[], Answer]) -> Answer:
        """Runs a query. If the index is outdated, damaged or cannot be written, it is rebuilt from the files."""
        with self._lock:
            for number in range(MAX_TRIES):
                try:
                    if number:
                        self._update()
                    return question()
                except (_Outdated, FileNotFoundError, sqlite3.Error) as error:
                    is_damaged = isinstance(error, _Outdated) or type(error) is sqlite3.DatabaseError
                    if is_damaged and self._index.path and not number:
                        with contextlib.suppress(OSError):
                            self._index.path.unlink()
                    if not isinstance(error, FileNotFoundError):
                        self._index, self._state = self._new_index(on_disk=not number), None
                except OSError as error:
                    raise LabError(f"cannot be read: {error.strerror}", error.filename or str(self.folder)) from None
            raise LabError("its files keep changing while they are read", str(self.folder))

    def _new_index(self, on_disk: bool = True) -> Index:
        """Opens an index for this host alone, since SQLite's locks are unreliable on a shared file system."""
        self._read, self._kept = WeakValueDictionary(), []
        path = (
            self.folder.parent
            / "build"
            / "index"
            / f"{digest([self.folder.name, socket.gethostname()])}-{VERSION}.sqlite"
        )
        with contextlib.suppress(OSError):
            if (
                sum(file.stat().st_size * (10 if file.suffix == ".gz" else 1) for file in self.files())
                < LEAST_INDEXED_BYTES
            ):
                return Index(self.folder, None, self._keep)
            if on_disk:
                path.parent.mkdir(parents=True, exist_ok=True)
                return Index(self.folder, path, lambda place, record: None)
        return Index(self.folder, None, lambda place, record: None)

    def _keep(self, place: Place, record: Result | StackRecord) -> None:
        self._read[place] = record
        self._kept.append(record)


def stack_keys(case: Case, probe: Probe) -> list[str]:
    """Where a case's results on a stack are kept. A program's older ones lack the environment."""
    with_environment = [stack_key(probe.fingerprint, probe.environment)] if isinstance(case, ProgramCase) else []
    return [*with_environment, probe.fingerprint]


def _key(result: Result) -> Key:
    return result.stack_key, result.machine.id, result.case_id


def _new_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"
