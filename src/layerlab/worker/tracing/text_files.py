"""Finds the text that the user's own code has written to files."""

from __future__ import annotations

import contextlib
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..scripts.inside.imports import line_of

MAX_OPENED, MAX_FILES, MAX_BYTES = 1000, 20, 2**24
_WRITERS = ("pathlib", "pandas", "numpy", "codecs")  # these open a file for their caller
_CODE_AND_MARKUP = (".py", ".sh", ".c", ".cpp", ".cu", ".ipynb", ".html", ".svg", ".xml", ".dot", ".pid", ".lock")


class TextFile(NamedTuple):
    path: str
    line: str  # that opened it
    text: str


class TextFiles:
    def __init__(self, is_users: Callable[[Any], bool]) -> None:
        self._is_users = is_users
        self._opened: dict[str, tuple[str, int]] = {}  # the line that opened each, and the size from which it appends
        self._streams: set[str] = set()

    def start(self) -> None:
        sys.addaudithook(self._note)

    def note_streams(self) -> None:
        """A file that takes the standard streams, also through a tee, gets the warnings of libraries too."""
        for stream in (sys.stdout, sys.stderr) if self._opened else ():
            if stream is not sys.__stdout__ and stream is not sys.__stderr__:
                self._streams.update(_paths_behind(stream))

    def written(self) -> Iterator[TextFile]:
        self.note_streams()
        self._streams.update(path for handler in logging.root.handlers for path in _paths_behind(handler))
        opened, self._opened, count = self._opened, {}, 0
        # Python writes the end of a file that was left open only as it exits.
        for file in (one for one in gc.get_objects() if type(one) is io.TextIOWrapper) if opened else ():
            with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):  # it is closed, or has no name
                if os.path.basename(file.name) in map(os.path.basename, opened):
                    file.flush()
        for path, (line, start) in opened.items():
            if count < MAX_FILES and path not in self._streams and (text := _text_of(path, start)):
                count += 1
                yield TextFile(path, line, text)

    def _note(self, event: str, args: Any) -> None:
        if event not in ("open", "os.rename") or not isinstance(args[0], (str, os.PathLike)):
            return
        if event == "os.rename":  # as in an atomic write
            if found := self._opened.pop(os.path.abspath(args[0]), None):
                self._opened[os.path.abspath(os.fsdecode(args[1]))] = found
        elif args[2] & (os.O_WRONLY | os.O_RDWR) and len(self._opened) < MAX_OPENED:
            path, frame = os.path.abspath(args[0]), sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__", "").startswith(_WRITERS):
                frame = frame.f_back
            if path not in self._opened and self._is_users(frame):
                is_appended = args[2] & os.O_APPEND and os.path.isfile(path)
                self._opened[path] = line_of(frame), os.path.getsize(path) if is_appended else 0
            elif path in self._opened and args[2] & os.O_TRUNC:
                self._opened[path] = self._opened[path][0], 0


def _text_of(path: str, start: int) -> str:
    if path.lower().endswith(_CODE_AND_MARKUP) or path.startswith(("/dev/", "/proc/")) or not os.path.isfile(path):
        return ""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(start)
        if b"\0" not in (head := file.read(2**16)):
            return (head + file.read(MAX_BYTES)).decode(errors="replace")
    return ""


def _paths_behind(stream: object, depth: int = 3) -> Iterator[str]:
    if isinstance(stream, io.TextIOWrapper):
        if isinstance(name := getattr(stream, "name", None), (str, os.PathLike)):
            yield os.path.abspath(name)
    elif depth:
        for held in stream[:8] if isinstance(stream, (list, tuple)) else getattr(stream, "__dict__", {}).values():
            yield from _paths_behind(held, depth - 1)
