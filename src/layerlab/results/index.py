"""An SQLite index of the store's files. It says where each record lies, and may be deleted at any time."""

import json
import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter, ValidationError

from layerlab.results import files
from layerlab.results.records import FORMAT, METHOD, Result, StackRecord
from layerlab.util.errors import LabError

log = logging.getLogger(__name__)

VERSION = f"{FORMAT}.{METHOD}.1"  # in the file's name. Raise the last number when the tables change
WAIT_SECONDS = 600  # for another process that is indexing
TAIL_BYTES = 4096  # if these are as they were, a file that has grown was only appended to
RECORD: TypeAdapter[Result | StackRecord] = TypeAdapter(Annotated[Result | StackRecord, Field(discriminator="kind")])
_TABLES = """
CREATE TABLE IF NOT EXISTS files (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, size, changed, read, lines, tail, damaged
);
CREATE TABLE IF NOT EXISTS keys (
    id INTEGER PRIMARY KEY, fingerprint, machine, case_id, UNIQUE (fingerprint, machine, case_id)
);
CREATE TABLE IF NOT EXISTS stacks (recorded, file INTEGER, start, length);
CREATE TABLE IF NOT EXISTS results (
    key INTEGER, recorded REAL, file INTEGER, start, length, is_screen, run, seconds, memory, PRIMARY KEY (file, start)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_key ON results (key, recorded);
"""


class Place(NamedTuple):
    file: int
    start: int
    length: int


class Index:
    def __init__(self, folder: Path, path: Path | None, on_read: Callable[[Place, Result | StackRecord], None]) -> None:
        """With no `path`, it is kept in memory. `on_read` gets each record as it is indexed."""
        self.folder, self.path, self.on_read = folder, path, on_read
        self.names: dict[int, str] = {}  # of the files, from the folder
        self._connections: dict[int, sqlite3.Connection] = {}
        self._warned: set[tuple[str, str]] = set()

    def query(self, statement: str, *values: object) -> list[Any]:
        return self._connection.execute(statement, values).fetchall()

    def update(self, paths: Sequence[Path], skipped: Path) -> object:
        """Indexes what is new. Returns a value that is the same for as long as no file but `skipped` changes."""
        wanted = {str(path.relative_to(self.folder)): path.stat() for path in paths}
        skipped_name = str(skipped.relative_to(self.folder))
        known = {name: stamp for name, *stamp in self.query("SELECT name, size, changed FROM files")}
        for name in known.keys() - wanted.keys():
            if not (self.folder / name).exists() or name.removesuffix(".gz") in wanted:  # it may have just been made
                self._in_transaction(self._forget, name)
        for name, status in wanted.items():
            if name != skipped_name and known.get(name) != [status.st_size, status.st_mtime_ns]:
                self._in_transaction(self._read_new_lines, name)
        rows = [row for row in self.query("SELECT id, name, read, damaged FROM files") if row[1] != skipped_name]
        self.names = {number: name for number, name, _, _ in rows}
        for _, name, _, damaged in rows:
            if (lines := json.loads(damaged)) and (name, damaged) not in self._warned:
                self._warned.add((name, damaged))
                text = "%s:%d: skipping %d damaged line(s); their cases will be run again"
                log.warning(text, self.folder / name, lines[0], len(lines))
        return rows

    @property
    def _connection(self) -> sqlite3.Connection:
        """This process's connection. A forked process needs a new one, unless the index is in memory."""
        owner = os.getpid() if self.path else 0
        if owner not in self._connections:
            made = sqlite3.connect(
                self.path or ":memory:", timeout=WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            made.executescript(_TABLES)
            self._connections[owner] = made
        return self._connections[owner]

    def _in_transaction(self, change: Callable[[str], None], name: str) -> None:
        with self._connection:
            self.query("BEGIN IMMEDIATE")
            change(name)

    def _forget(self, name: str) -> None:
        for table, column in (("results", "file"), ("stacks", "file"), ("files", "id")):
            self.query(f"DELETE FROM {table} WHERE {column} IN (SELECT id FROM files WHERE name = ?)", name)

    def _read_new_lines(self, name: str) -> None:
        path = self.folder / name
        status = path.stat()
        for size, changed, read, tail in self.query("SELECT size, changed, read, tail FROM files WHERE name = ?", name):
            if (size, changed) == (status.st_size, status.st_mtime_ns):  # another process was faster
                return
            if status.st_size <= size or tail != _tail(path, read):
                self._forget(name)
        self.query("INSERT OR IGNORE INTO files (name, read, lines, damaged) VALUES (?, 0, 0, '[]')", name)
        ((file, start, number, listed),) = self.query("SELECT id, read, lines, damaged FROM files WHERE name = ?", name)
        damaged = json.loads(listed)
        for line in files.read(path, start).split(b"\n")[:-1]:
            number += 1
            try:
                self._add(Place(file, start, len(line)), RECORD.validate_json(line))
            except ValidationError:
                _refuse_newer_format(line, f"{path}:{number}")
                damaged += [number] if line.strip() else []
            start += len(line) + 1
        figures = status.st_size, status.st_mtime_ns, start, number, _tail(path, start), json.dumps(damaged)
        self.query(
            "UPDATE files SET (size, changed, read, lines, tail, damaged) = (?,?,?,?,?,?) WHERE id = ?", *figures, file
        )

    def _add(self, place: Place, record: Result | StackRecord) -> None:
        self.on_read(place, record)
        if isinstance(record, StackRecord):
            self.query("INSERT INTO stacks VALUES (?,?,?,?)", record.recorded, *place)
        elif record.method == METHOD:
            key = record.stack_key, record.machine.id, record.case_id
            found = self.query("SELECT id FROM keys WHERE (fingerprint, machine, case_id) = (?,?,?)", *key)
            number = (
                found[0][0]
                if found
                else self._connection.execute("INSERT INTO keys VALUES (NULL,?,?,?)", key).lastrowid
            )
            row = number, record.recorded, *place, record.purpose == "screen", record.run, *plain_figures(record)
            self.query("INSERT INTO results VALUES (?,?,?,?,?,?,?,?,?)", *row)


def plain_figures(result: Result) -> tuple[float | None, int | None]:
    """The time and memory of an unremarkable pass, which the index keeps to save reading the record; else None."""
    is_plain = result.status == "pass" and result.timing and not result.timing.disturbed and not result.build
    return (result.device_time, result.peak_memory) if is_plain else (None, None)


def _tail(path: Path, end: int) -> int:
    start = max(0, end - TAIL_BYTES)
    return zlib.crc32(files.read(path, start, end - start))


def _refuse_newer_format(line: bytes, place: str) -> None:
    try:
        is_newer = json.loads(line)["format"] > FORMAT
    except (ValueError, TypeError, KeyError, RecursionError):
        return
    if is_newer:
        raise LabError("this was written by a newer layerlab; upgrade to read it", place)
