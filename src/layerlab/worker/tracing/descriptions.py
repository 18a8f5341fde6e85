"""Keeps what a library says of itself, a model or the machine out of a program's results. Releases reword it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from . import patches

MAX_DESCRIPTIONS = 50  # the latest
MIN_SETTINGS = 8  # fewer names could be those of the program's own results
# A name and its value, in JSON, YAML or a repr.
_SETTING = re.compile(r"""["']?\b(\w+)["']? ?[:=] *(?:\[[^\[\]]*\]|[^,\n{\[]*)(?:\n *- .*)*""")
_OF_A_CONFIG = ("__repr__", "to_dict", "to_diff_dict")
_DESCRIBERS = {
    "torch": ("nn.Module.__repr__", "nn.ModuleList.__repr__", "optim.Optimizer.__repr__"),
    "torch.__config__": ("show", "parallel_info"),
    "torch.cuda": ("get_device_name", "memory_summary"),
    "torch.autograd.profiler_util": ("EventList.table",),
    "torch.utils.collect_env": ("get_pretty_env_info",),
    "transformers.configuration_utils": tuple(f"PretrainedConfig.{name}" for name in _OF_A_CONFIG),
    "transformers.generation.configuration_utils": tuple(f"GenerationConfig.{name}" for name in _OF_A_CONFIG),
    "transformers.training_args": ("TrainingArguments.__str__", "TrainingArguments.to_dict"),
    "platform": ("platform", "node"),
    "socket": ("gethostname",),
}
_HOLDERS_OF_SETTINGS = {"transformers.training_args": ("TrainingArguments.__post_init__",)}  # as `vars` shows them
_SYSTEM_COMMAND = re.compile(
    r"(\S*/)?(((\S+ -m |uv )?pip3?|conda (list|env|info)|git|nvidia-smi|nvcc|lscpu|free|df|uname|hostname)( |$)|env$)"
)


class Descriptions:
    def __init__(self) -> None:
        self._texts: dict[str, None] = {}
        self._settings: set[frozenset[str]] = set()  # the names in each
        self._depth = 0

    def start(self, after_import: patches.AfterImport) -> None:
        patches.wrap_once_imported(_DESCRIBERS, self._noting, after_import)
        patches.wrap_once_imported({"subprocess": ("Popen.communicate",)}, self._noting_output, after_import)
        patches.wrap_once_imported({"os": ("popen",)}, self._noting_pipe, after_import)
        patches.wrap_once_imported(_HOLDERS_OF_SETTINGS, self._noting_attributes, after_import)

    def removed_from(self, text: str) -> str:
        for known in sorted((one for one in (*self._texts, sys.version) if one in text), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(known)}(?!\w)", "", text)
        return self._without_settings(text) if self._settings else text

    def _without_settings(self, text: str) -> str:
        """A text that names most of a library's settings is a dump of them. The program may have added its own."""
        named = set(_SETTING.findall(text))
        dumped = {name for names in self._settings if len(names & named) > len(names) / 2 for name in names}
        return _SETTING.sub(lambda found: "" if found[1] in dumped else found[0], text) if dumped else text

    def _noting(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def describe(*args: Any, **kwargs: Any) -> Any:
            self._depth += 1
            try:
                text = real(*args, **kwargs)
            finally:
                self._depth -= 1
            if not self._depth and isinstance(text, str):  # a model's text holds those of its modules
                self._note(text)
            elif isinstance(text, dict) and len(text) >= MIN_SETTINGS:
                self._settings.add(frozenset(_names_in(text)))
            return text

        return describe

    def _noting_output(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def communicate(process: Any, *args: Any, **kwargs: Any) -> Any:
            output, errors = real(process, *args, **kwargs)
            words = process.args if isinstance(process.args, (list, tuple)) else [process.args]
            if output and _SYSTEM_COMMAND.match(" ".join(map(os.fsdecode, words))):
                self._note(output if isinstance(output, str) else output.decode(errors="replace"))
            return output, errors

        return communicate

    def _noting_pipe(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def popen(cmd: str, *args: Any, **kwargs: Any) -> Any:
            pipe = real(cmd, *args, **kwargs)
            if _SYSTEM_COMMAND.match(cmd):
                pipe.read = self._noting(pipe.read)
            return pipe

        return popen

    def _noting_attributes(self, real: Callable[..., None]) -> Callable[..., None]:
        def initialize(settings: Any) -> None:
            real(settings)
            self._settings.add(frozenset(_names_in(vars(settings))))

        return initialize

    def _note(self, text: str) -> None:
        if any(map(str.isalpha, text)):  # a bare number may also be a result
            self._texts = dict.fromkeys([*self._texts, text.strip()][-MAX_DESCRIPTIONS:])


def _names_in(settings: dict[Any, Any]) -> Iterator[str]:
    for name, value in settings.items():
        if isinstance(name, str) and not name.isdecimal():  # as in `id2label`
            yield name
        if isinstance(value, dict) and name != "label2id":  # the program's metrics may be named for its labels
            yield from _names_in(value)
