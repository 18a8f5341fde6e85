"""Ranks the changes in time and memory that single runs show between neighbouring stacks. It runs nothing itself."""

import statistics
from collections.abc import Mapping
from itertools import pairwise
from typing import NamedTuple

from layerlab.cases.interface import Case, ProgramCase
from layerlab.results.history import History
from layerlab.verdicts.findings import compare
from layerlab.verdicts.metrics import DEVICE_TIME, MEMORY, METRICS, Metric, MetricName
from layerlab.verdicts.model import Side

CLEAR_GAIN = 2  # a newer stack that is better by this factor has fixed something
NEIGHBOURS = 3  # the stacks on each side that tell a step in a program's time from one run's noise


class Suspect(NamedTuple):
    good: int  # the index of a stack
    bad: int
    metric: MetricName


def ranked(case: Case, histories: Mapping[int, History], only: MetricName | None, gains: bool) -> list[Suspect]:
    """The largest first. A script's time goes before its memory, whose ratio is often large where the amount is small.

    With `gains`, it lists improvements instead, and treats the older stack as the bad one.
    """
    order, is_program, found = sorted(histories, reverse=gains), isinstance(case, ProgramCase), []

    def level(metric: Metric, indices: list[int]) -> float:
        return statistics.median(metric.read(histories[index].screen) or 1e-9 for index in indices)

    for place, (good, bad) in enumerate(pairwise(order), 1):
        for finding in compare(case, Side("good", histories[good]), Side("bad", histories[bad])):
            metric = METRICS.get(finding.metric)
            if not metric or finding.verdict == "same" or only not in (None, metric.name):
                continue
            if (size := level(metric, [bad]) / level(metric, [good])) > (CLEAR_GAIN if gains and not only else 1):
                if is_program:
                    size *= level(metric, order[place:][:NEIGHBOURS]) / level(metric, order[:place][-NEIGHBOURS:])
                tier = {DEVICE_TIME.name: 0, MEMORY.name: int(is_program)}.get(metric.name, 2)
                found.append((tier, -size, Suspect(good, bad, metric.name)))
    return [suspect for *_, suspect in sorted(found)]
