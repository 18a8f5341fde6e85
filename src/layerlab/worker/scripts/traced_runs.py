"""Reads a traced run's journals. The lab's benchmark imports this module, so it must not import torch."""

from __future__ import annotations

import re

from ..outcome import Outcome
from ..tracing.records import Point, Traced
from .launching import Run

TRACE_SLACK = 10  # a traced run may take this many times the time limit, since measuring noise repeats each operator
TRACE_VARIABLES = {"PYTHONHASHSEED": "0"}  # or the order of a set of strings would differ from run to run


def trace_fields(run: Run) -> Outcome:
    """Causes come before their effects: programs in the order of their start, and last a process that only saves.

    The ranks and children of one program are put in the order of their names, since they start in any order.
    """
    traced = [(log.identity.pid, points) for log in run.logs if (points := log.all(Point))]
    started = {_program(points): pid for pid, points in sorted(traced, key=lambda one: one[0], reverse=True)}

    def place(points: list[Point]) -> tuple[bool, int, str]:
        return all(point.kind == "result" for point in points), started[_program(points)], points[0].address

    points = [point for of_process in sorted((points for _, points in traced), key=place) for point in of_process]
    return {"points": points, "processes": run.all(Traced)}


def _program(points: list[Point]) -> str:
    """A process's name without its rank, its test or its number as a child; see inside/naming.py."""
    return re.split(r"[ |]|\.\d", points[0].address)[0]
