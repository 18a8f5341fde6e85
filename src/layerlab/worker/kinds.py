"""Maps each kind of job to a module whose `measure` runs a task of that kind and fills in its outcome."""

from __future__ import annotations

import importlib
from collections.abc import Callable

from .device import Device
from .outcome import Outcome
from .process.progress import Progress
from .protocol import Task

KINDS = {"layers": ".measure", "script": ".scripts.measure"}
IN_OWN_PROCESS = ("script",)  # the worker leaves the GPU alone for these


def measure_of(kind: str) -> Callable[[Task, Device, Progress, Outcome], None]:
    """It is imported only now, since a worker that starts programs needs no torch."""
    return importlib.import_module(KINDS[kind], __package__).measure
