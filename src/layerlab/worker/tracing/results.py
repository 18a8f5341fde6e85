"""Traces what the user's own code prints, logs and writes to text files."""

from __future__ import annotations

import contextlib
import functools
import gc
import hashlib
import io
import logging
import os
import sys
from collections.abc import Callable, Collection
from typing import Any

import torch

from ..scripts.inside.imports import is_library, line_of
from ..scripts.inside.steps import is_compiling
from . import patches, printed
from .probe import Probe, unobserved

NUMBERS_APART = 12  # the first numbers of a line are values of their own; the others are one vector
MAX_FILES, MAX_FILE_BYTES, MAX_FILE_LINES = 20, 2**20, 1000
_TEXT_FILES = (".json", ".jsonl", ".csv", ".tsv", ".txt")
_PRINTERS = (
    *(("builtins", "print"), ("pprint", "pprint"), ("pprint", "pp"), ("rich", "print"), ("click", "echo")),
    ("torch.utils.tensorboard.writer", "SummaryWriter.add_scalar"),
)
_PLAIN = (str, int, float, list, tuple, dict, torch.Tensor)  # the repr of other objects changes with their package


class Results:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._written: dict[str, str] = {}  # the line that opened each text file

    def start(self, after_import: Callable[[str, Callable[[], None]], None]) -> None:
        real_handle = logging.Logger.handle

        def handle(logger: Any, record: logging.LogRecord) -> None:
            real_handle(logger, record)
            if not is_library(record.pathname) and self._probe.is_on and sys.exc_info()[0] is None:
                with contextlib.suppress(TypeError, ValueError):  # logging has already reported the bad format
                    self._see_text("logs", f"{record.filename}:{record.lineno}", record.getMessage())

        for module, name in _PRINTERS:
            after_import(module, functools.partial(self._watch, module, name))
        logging.Logger.handle = handle  # type: ignore[method-assign, assignment]
        sys.addaudithook(self._note_open)

    def _watch(self, module: str, name: str) -> None:
        *classes, name = name.split(".")
        owner = functools.reduce(getattr, classes, sys.modules[module])
        if not callable(real := getattr(owner, name, None)):  # the user has a module of that name
            return

        @functools.wraps(real)
        def traced_print(*values: Any, **options: Any) -> None:
            real(*values, **options)
            if not is_compiling() and self._is_users(frame := sys._getframe(1)):
                with self._probe.paused():
                    text = " ".join(str(x) for x in values if isinstance(x, _PLAIN) or type(x).__module__ == "numpy")
                verb, text = ("logs", text.replace("/", " ")) if classes else ("prints", text)  # val/loss is no path
                self._see_text(verb, line_of(frame), text)

        patches.replace(owner, name, traced_print)

    def finish(self) -> None:
        written, self._written = self._written, {}
        _flush(written)
        for path, line in written.items():
            with contextlib.suppress(OSError), open(path, errors="replace") as file:
                for text in file.read(MAX_FILE_BYTES).splitlines()[:MAX_FILE_LINES]:
                    self._see_text("writes to a file", line, text)

    def _is_users(self, frame: Any) -> bool:
        """What is printed while an exception is handled is mostly its message, which releases reword."""
        return not is_library(frame.f_code.co_filename) and self._probe.is_on and sys.exc_info()[0] is None

    def _see_text(self, verb: str, line: str, text: str) -> None:
        probe, (words, numbers) = self._probe, printed.split(text)
        if "\n  (" in text or "Config {" in text:  # the repr of a model or of its configuration
            return

        def site(key: str, shown: str) -> Any:
            shown = f"{shown} that the program {verb}"
            return probe.site("result", f"{key} {verb}", at=line, is_public=True, shown=shown)

        first, later = numbers[:NUMBERS_APART], numbers[NUMBERS_APART:]
        with unobserved():
            of_words = torch.tensor(_digest(" ".join(words)), device="cpu")
            of_later = torch.tensor([number.value for number in later], dtype=torch.float32, device="cpu")
        if words:
            probe.see(site("the text", "the text"), of_words)
        for index, number in enumerate(first, 1):  # the label is the program's own text, so it is not stored
            probe.see_number(
                site(f"{_digest(number.label):x}", f"number {index}"), number.value, resolution=number.unit
            )
        if later:
            unit = max(number.unit for number in later) * len(later) ** 0.5
            probe.see(site(f"{len(later)} more", "the later numbers"), of_later, resolution=unit)

    def _note_open(self, event: str, args: Any) -> None:
        if event != "open" or not isinstance(args[0], (str, os.PathLike)) or not args[2] & (os.O_WRONLY | os.O_RDWR):
            return
        path, frame = os.path.abspath(args[0]), sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(("pathlib", "pandas", "numpy")):
            frame = frame.f_back
        if path.endswith(_TEXT_FILES) and len(self._written) < MAX_FILES and self._is_users(frame):
            self._written.setdefault(path, line_of(frame))


def _flush(paths: Collection[str]) -> None:
    """Python writes the end of a file that was left open only as it exits."""
    for file in (one for one in gc.get_objects() if type(one) is io.TextIOWrapper) if paths else ():
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError):  # it is closed, or has no name
            if os.path.basename(file.name) in map(os.path.basename, paths):
                file.flush()


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest(), "little")
