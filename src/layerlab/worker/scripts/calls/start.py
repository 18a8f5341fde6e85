"""Starts the watcher that a run's orders ask for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .checker import Checker
from .profiler import Profiler
from .watcher import Watcher
from .weigher import Weigher

WATCHERS: dict[str, Callable[[Any], Watcher]] = {"check": Checker, "profile": Profiler, "weigh": Weigher}


def watching(process: Any) -> Watcher:
    watcher = WATCHERS[process.orders["purpose"]](process)
    watcher.start()
    return watcher
