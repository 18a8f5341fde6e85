"""Traces what the user's own code prints and logs, and what the program saves."""

from __future__ import annotations

import builtins
import contextlib
import functools
import hashlib
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from ..scripts.inside.imports import is_library, line_of, user_line
from ..scripts.inside.replacing import replace
from ..scripts.inside.steps import is_compiling
from . import patches, printed
from .probe import Probe, tensors_in, unobserved

NUMBERS_APART = 12  # the first numbers of a line are values of their own; the others are one vector
MAX_FILES, MAX_FILE_BYTES, MAX_FILE_LINES = 20, 2**20, 1000
_TEXT_FILES = (".json", ".jsonl", ".csv", ".tsv", ".txt")
_PLAIN = (str, int, float, list, tuple, dict, torch.Tensor)  # the repr of other objects changes with their package


class Results:
    def __init__(self, probe: Probe, after_import: Callable[[str, Callable[[], None]], None]) -> None:
        self._probe, self._after_import = probe, after_import
        self._written: dict[str, str] = {}  # the line that opened each text file

    def start(self) -> None:
        real_handle = logging.Logger.handle
        real_print = builtins.print

        @functools.wraps(real_print)
        def traced_print(*values: Any, **options: Any) -> None:
            real_print(*values, **options)
            if not is_compiling() and self._is_users(frame := sys._getframe(1)):
                with self._probe.paused():
                    text = " ".join(str(x) for x in values if isinstance(x, _PLAIN) or type(x).__module__ == "numpy")
                self._see_text("prints", line_of(frame), text)

        def handle(logger: Any, record: logging.LogRecord) -> None:
            real_handle(logger, record)
            if not is_library(record.pathname) and self._probe.is_on and sys.exc_info()[0] is None:
                with contextlib.suppress(TypeError, ValueError):  # logging has already reported the bad format
                    self._see_text("logs", f"{record.filename}:{record.lineno}", record.getMessage())

        patches.replace(builtins, "print", traced_print)
        logging.Logger.handle = handle  # type: ignore[method-assign, assignment]
        self._patch("torch", "save", "obj", 0)
        self._after_import("numpy", lambda: self._patch("numpy", "save", "arr", 1))
        self._after_import("safetensors.torch", lambda: self._patch("safetensors.torch", "save_file", "tensors", 0))
        sys.addaudithook(self._note_open)

    def finish(self) -> None:
        written, self._written = self._written, {}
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

    def _patch(self, module: str, name: str, key: str, index: int) -> None:
        replace(sys.modules[module], name, self._saving(getattr(sys.modules[module], name), key, index))

    def _saving(self, real: Any, key: str, index: int) -> Any:
        """`key` and `index` say where the function takes what it saves."""

        @functools.wraps(real)
        def save(*args: Any, **kwargs: Any) -> Any:
            result = real(*args, **kwargs)
            if not is_compiling() and self._probe.is_on:
                self._see_saved(args[index] if len(args) > index else kwargs.get(key))
            return result

        return save

    def _see_saved(self, saved: Any) -> None:
        with unobserved():
            if type(saved).__name__ == "ndarray":
                with contextlib.suppress(TypeError, ValueError, RuntimeError):  # torch has no such dtype
                    saved = torch.tensor(saved.copy(), device="cpu")
            saved = saved.state_dict() if isinstance(saved, torch.nn.Module) else saved
        for key, tensor in tensors_in(saved):
            # An optimizer's state is numbered in the order of its parameters, and a generator's is no result.
            if "[state][" not in key and not (tensor.dtype == torch.uint8 and tensor.dim() == 1):
                site = self._probe.site("result", f"the saved tensor {key}".strip(), at=user_line())
                self._probe.see(site, tensor, may_write=False)

    def _note_open(self, event: str, args: Any) -> None:
        if event != "open" or not isinstance(args[0], (str, os.PathLike)) or not args[2] & (os.O_WRONLY | os.O_RDWR):
            return
        path, frame = os.path.abspath(args[0]), sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__", "").startswith(("pathlib", "pandas", "numpy")):
            frame = frame.f_back
        if path.endswith(_TEXT_FILES) and len(self._written) < MAX_FILES and self._is_users(frame):
            self._written.setdefault(path, line_of(frame))


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest(), "little")
