"""Keeps what a library says of itself, a model or the machine out of a program's results. Releases reword it."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any

from . import patches

MAX_DESCRIPTIONS = 50  # the latest
_DESCRIBERS = {
    "torch": ("nn.Module.__repr__", "nn.ModuleList.__repr__", "optim.Optimizer.__repr__"),
    "torch.__config__": ("show", "parallel_info"),
    "torch.cuda": ("get_device_name", "memory_summary"),
    "torch.autograd.profiler_util": ("EventList.table",),
    "torch.utils.collect_env": ("get_pretty_env_info",),
    "transformers.configuration_utils": ("PretrainedConfig.__repr__",),
    "transformers.generation.configuration_utils": ("GenerationConfig.__repr__",),
    "transformers.training_args": ("TrainingArguments.__str__",),
    "platform": ("platform", "node"),
    "socket": ("gethostname",),
}


class Descriptions:
    def __init__(self) -> None:
        self._texts: dict[str, None] = {}
        self._depth = 0

    def start(self, after_import: patches.AfterImport) -> None:
        patches.wrap_once_imported(_DESCRIBERS, self._noting, after_import)

    def removed_from(self, text: str) -> str:
        for known in sorted((one for one in (*self._texts, sys.version) if one in text), key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(known)}(?!\w)", "", text)
        return text

    def _noting(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def describe(*args: Any, **kwargs: Any) -> Any:
            self._depth += 1
            try:
                text = real(*args, **kwargs)
            finally:
                self._depth -= 1
            if not self._depth and isinstance(text, str) and text.strip():  # a model's text holds those of its modules
                self._texts = dict.fromkeys([*self._texts, text.strip()][-MAX_DESCRIPTIONS:])
            return text

        return describe
