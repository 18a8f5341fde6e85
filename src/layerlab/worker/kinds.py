"""Maps each kind of job to the function that runs a task of that kind and fills in its outcome."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .device import Device
from .measure import measure
from .process.progress import Progress
from .protocol import Task

KINDS: dict[str, Callable[[Task, Device, Progress, dict[str, Any]], None]] = {"layers": measure}
