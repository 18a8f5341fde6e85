"""An observer is what a run does to a program, beyond timing its steps and noting its failures."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from .process import Process

# Each class is imported only after the program has imported torch.
OBSERVERS = {
    "plain": ".observer:Observer",
    "record": "..calls.recorder:Recorder",
    "check": "..calls.checker:Checker",
    "profile": "..calls.profiler:Profiler",
    "memory": "..calls.memory:MemoryProfiler",
    "shrink": "..graphs.observer:GraphShrinker",
    "trace": "...tracing.observer:TraceObserver",
}


class Observer:
    """Each process has one, and a forked child inherits its parent's. This base class does nothing."""

    def __init__(self, process: Process) -> None:
        self.process, self.journal = process, process.journal

    def start(self) -> None:
        """Called as soon as `import torch` has finished and the case's switches are set."""

    def finish(self) -> None:
        """Called once, when the process exits, raises an exception, or is stopped at its limit."""

    def watch_graphs(self) -> None:
        """Called before each call of torch.compile."""

    def call_compiled(self, model: Any, run: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Calls `run`, which torch.compile has made of `model`."""
        return run(*args, **kwargs)


def create(process: Process) -> Observer:
    module, _, name = OBSERVERS[process.settings.observer].partition(":")
    return getattr(importlib.import_module(module, __package__), name)(process)
