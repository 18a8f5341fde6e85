"""Traces what the user's own code prints, logs and writes to text files."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import logging
import re
import sys
from collections.abc import Callable
from typing import Any

import torch

from ..scripts.inside.imports import is_library, line_of, user_line
from ..scripts.inside.steps import is_compiling
from . import patches, printed
from .descriptions import Descriptions
from .probe import Probe, unobserved
from .text_files import TextFiles

NUMBERS_APART = 12  # the first numbers of a line are values of their own; the others are one vector
FIRST_LINES, LAST_LINES = 900, 100  # of a file
_PRINTERS = {
    "builtins": ("print",),
    "sys": ("stdout.write", "stderr.write"),
    "pprint": ("pprint", "pp"),
    "rich": ("print",),
    "rich.console": ("Console.print", "Console.log"),
    "click": ("echo", "secho"),
    "typer": ("echo", "secho"),
    "tqdm.std": ("tqdm.write", "tqdm.set_description", "tqdm.set_postfix_str"),
    "loguru._logger": ("Logger.debug", "Logger.info", "Logger.success", "Logger.warning"),
    "accelerate.accelerator": ("Accelerator.print",),
}
_METRIC_LOGGERS = {
    "torch.utils.tensorboard.writer": ("SummaryWriter.add_scalar", "SummaryWriter.add_scalars"),
    "tqdm.std": ("tqdm.set_postfix",),
    "wandb.sdk.wandb_run": ("Run.log",),
    "wandb.sdk.lib.noop_run": ("NoopRun.log",),
    "mlflow": ("log_metric", "log_metrics"),
    "accelerate.accelerator": ("Accelerator.log",),
    "lightning.pytorch.core.module": ("LightningModule.log", "LightningModule.log_dict"),
    "pytorch_lightning.core.module": ("LightningModule.log", "LightningModule.log_dict"),
}
_EVALUATION_LOGGERS = {"transformers.trainer": ("Trainer.log",)}  # it logs what the user's `compute_metrics` returns
_FORWARDERS = ("write", "emit")  # a stream's or a handler's method, which hands on the text of libraries too
_FILES_OF_FIELDS = (".json", ".yaml", ".yml", ".toml")
_FIELD = re.compile(r"""[\s"'-]*([\w.]+)["']? ?[:=]""")
_PLAIN = (str, int, float, list, tuple, dict, torch.Tensor)  # the repr of other objects changes with their package


class Results:
    def __init__(self, probe: Probe) -> None:
        self._probe, self._descriptions, self._files = probe, Descriptions(), TextFiles(self._is_users)

    def start(self, after_import: patches.AfterImport) -> None:
        real_handle = logging.Logger.handle

        def handle(logger: Any, record: logging.LogRecord) -> None:
            real_handle(logger, record)
            if not is_library(record.pathname) and record.funcName not in _FORWARDERS and self._is_listening:
                with contextlib.suppress(TypeError, ValueError):  # logging has already reported the bad format
                    self._see_message("logs", f"{record.filename}:{record.lineno}", record.getMessage())

        tables = (_PRINTERS, self._printed), (_METRIC_LOGGERS, self._logged), (_EVALUATION_LOGGERS, self._evaluated)
        for functions, see in tables:
            patches.wrap_once_imported(functions, functools.partial(self._followed_by, see), after_import)
        logging.Logger.handle = handle  # type: ignore[method-assign, assignment]
        self._descriptions.start(after_import)
        self._files.start()

    def finish(self) -> None:
        for path, line, text in self._files.written():
            lines, field = self._descriptions.removed_from(text).splitlines(), ""
            for one in lines[:FIRST_LINES] + lines[FIRST_LINES:][-LAST_LINES:]:
                if path.endswith(_FILES_OF_FIELDS) and (found := _FIELD.match(one)):
                    field = f" of {_digest(found[1]):x}"  # so that a field which a release adds moves no other
                self._see_text("writes to a file", line, one, field)

    @property
    def _is_listening(self) -> bool:
        """What is printed while an exception is handled is mostly its message, which releases reword."""
        return self._probe.is_on and sys.exc_info()[0] is None

    def _is_users(self, frame: Any) -> bool:
        code = frame.f_code
        is_forwarder = code.co_name in _FORWARDERS and code.co_varnames[:1] == ("self",)
        return not is_library(code.co_filename) and not is_forwarder and self._is_listening

    def _followed_by(self, see: Callable[..., None], real: Callable[..., Any]) -> Callable[..., Any]:
        def call(*values: Any, **options: Any) -> Any:
            result = real(*values, **options)
            if not is_compiling() and (frame := sys._getframe().f_back):
                see(frame, values, options)
            return result

        return call

    def _printed(self, frame: Any, values: Any, _options: Any) -> None:
        if self._is_users(frame):
            self._see_message("prints", line_of(frame), self._text(values))

    def _logged(self, frame: Any, values: Any, options: dict[str, Any]) -> None:
        if self._is_users(frame):
            text = self._text([*values, {name: x for name, x in options.items() if _is_plain(x)}])
            self._see_message("logs", line_of(frame), text.replace("/", " "))  # val/loss is no path

    def _evaluated(self, _frame: Any, values: Any, _options: Any) -> None:
        for logs in (one for one in values if isinstance(one, dict) and self._is_listening):
            metrics = {name: x for name, x in logs.items() if str(name).startswith(("eval_", "test_"))}
            self._see_message("logs", user_line(), self._text([metrics]).replace("/", " "))

    def _text(self, values: Any) -> str:
        with self._probe.paused():
            return " ".join(str(x) for x in values if _is_plain(x))

    def _see_message(self, verb: str, line: str, text: str) -> None:
        self._files.note_streams()
        self._see_text(verb, line, self._descriptions.removed_from(text))

    def _see_text(self, verb: str, line: str, text: str, field: str = "") -> None:
        probe, (words, numbers) = self._probe, printed.split(text)

        def site(key: str, shown: str) -> Any:
            shown = f"{shown} that the program {verb}"
            return probe.site("result", f"{key} {verb}", at=line, is_public=True, shown=shown)

        first, later = numbers[:NUMBERS_APART], numbers[NUMBERS_APART:]
        with unobserved():
            of_words = torch.tensor(_digest(" ".join(words)), device="cpu")
            of_later = torch.tensor([number.value for number in later], dtype=torch.float32, device="cpu")
        if words:
            probe.see(site(f"the text{field}", "the text"), of_words)
        for index, number in enumerate(first, 1):  # the label is the program's own text, so it is not stored
            probe.see_number(
                site(f"{_digest(number.label):x}", f"number {index}"), number.value, resolution=number.unit
            )
        if later:
            unit = max(number.unit for number in later) * len(later) ** 0.5
            probe.see(site(f"{len(later)} more", "the later numbers"), of_later, resolution=unit)


def _is_plain(value: object) -> bool:
    return isinstance(value, _PLAIN) or type(value).__module__ == "numpy"


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest(), "little")
