"""What measures each kind of job: a function that takes a task through its phases and fills in its outcome."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .device import Device
from .measure import measure
from .process.progress import Progress
from .protocol import Task

KINDS: dict[str, Callable[[Task, Device, Progress, dict[str, Any]], None]] = {"layers": measure}
