"""A case on one stack from run to run, and the runs in which it changed."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from layerlab.cases.interface import Case
from layerlab.report.model.runs import Point, Run
from layerlab.util import units
from layerlab.verdicts.metrics import DEVICE_TIME, MEMORY, Metric

NEIGHBOURS = 3  # a change in time or memory must hold for this many runs on each side


@dataclass(frozen=True)
class Turn:
    run: Run
    words: str


def turns(case: Case, runs: Sequence[Run]) -> list[Turn]:
    """Finds where a case changed between runs. Runs are not interleaved, so only large, lasting changes count."""
    ran = [(run, point) for run in runs if (point := run.points.get(case)) and point.has_run]
    found = [
        Turn(run, f"began to fail ({point.word.replace('_', ' ')})" if point.has_failed else "stopped failing")
        for (_, before), (run, point) in pairwise(ran)
        if point.has_failed != before.has_failed
    ]
    found += _steps(
        DEVICE_TIME, [(run, point.seconds) for run, point in ran if point.seconds and not point.is_disturbed]
    )
    found += _steps(MEMORY, [(run, point.memory) for run, point in ran if point.memory])
    return sorted(found, key=lambda turn: turn.run.started)


def figure(point: Point) -> str:
    return "" if point.seconds is None else units.seconds(point.seconds) + (", disturbed" if point.is_disturbed else "")


def _steps(metric: Metric, rows: Sequence[tuple[Run, float]]) -> list[Turn]:
    if len(rows) < 2 * NEIGHBOURS:
        return []
    device, values, found = rows[0][0].machine.device, [value for _, value in rows], []
    factor, least = metric.factor[device] ** 2, metric.least[device]
    for index in range(NEIGHBOURS, len(rows) - NEIGHBOURS + 1):
        if not 1 / factor < values[index] / values[index - 1] < factor:
            old, new = values[index - NEIGHBOURS : index], values[index : index + NEIGHBOURS]
            if any(min(high) >= max(factor * max(low), max(low) + least) for low, high in ((old, new), (new, old))):
                before, after = (metric.show(statistics.median(side)) for side in (old, new))
                found.append(Turn(rows[index][0], f"{metric.label} went from {before} to {after}, not confirmed"))
    return found
