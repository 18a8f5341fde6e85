"""Reads a traced run's journals. The lab's benchmark imports this module, so it must not import torch."""

from __future__ import annotations

from ..outcome import Outcome
from ..tracing.records import Point, Traced
from .launching import Run

TRACE_SLACK = 10  # a traced run may take this many times the time limit, since measuring noise repeats each operator
TRACE_VARIABLES = {"PYTHONHASHSEED": "0"}  # or the order of a set of strings would differ from run to run


def trace_fields(run: Run) -> Outcome:
    """Processes are put in the order of their names, which does not depend on which of them ended first."""
    logs = sorted((log for log in run.logs if log.all(Point)), key=lambda log: log.all(Point)[0].address)
    points = [point for log in logs for point in log.all(Point)]
    return {"points": points, "processes": run.all(Traced)}
