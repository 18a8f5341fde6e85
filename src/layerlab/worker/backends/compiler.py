"""Prepares a process for torch.compile, and reads from Dynamo's own counters what was compiled."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch

from ..compile_tools import find_conda, missing_tool
from ..process.failures import MissingTool, message
from ..protocol import fallback_lines

MAX_BREAKS = 8


def compiled(function: Callable[..., Any], settings: dict[str, Any]) -> Callable[..., Any]:
    """Call it once in a process: Inductor keeps what it has compiled, whatever its cache folder."""
    find_conda()
    for module in ("torch._inductor.utils", "torch._inductor.runtime.runtime_utils", "torch._inductor.codecache"):
        getattr(getattr(sys.modules.get(module), "cache_dir", None), "cache_clear", bool)()  # read by the parent
    importlib.import_module("torch._dynamo").config.suppress_errors = False  # or a failure would run eagerly
    config: Any = importlib.import_module("torch._inductor.config")
    config.compile_threads = 1  # a pool of processes would outlive a crash, and make build times vary
    configure(settings["compile_options"] or ())
    mode = {} if settings["compile"] is True else {"mode": settings["compile"]}
    return torch.compile(function, backend=settings["compile_backend"], dynamic=settings["dynamic"], **mode)


def configure(options: Iterable[tuple[str, Any]]) -> None:
    for name, value in options:
        if name == "make_fallback":
            exec(fallback_lines(value), {"torch": torch})
            continue
        *path, last = name.split(".")
        owner: Any = importlib.import_module("torch._inductor.config")
        for part in path:
            owner = getattr(owner, part, None)
        if not hasattr(owner, last):
            raise NotImplementedError(f"torch {torch.__version__} has no torch._inductor.config.{name}")
        setattr(owner, last, value)


def graphs() -> tuple[int, list[str]]:
    """Returns how many graphs were compiled, and why Dynamo left any code out of them."""
    counters = importlib.import_module("torch._dynamo.utils").counters
    reasons = [str(reason).strip().partition("\n")[0][:200] for reason in counters["graph_break"]]
    return counters["stats"]["unique_graphs"], list(dict.fromkeys(reasons))[:MAX_BREAKS]


def raise_if_a_tool_is_missing(error: Exception) -> None:
    if remedy := missing_tool(f"{message(error)} {error}"):
        raise MissingTool(remedy) from None
