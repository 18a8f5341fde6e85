"""The evidence for one finding: its figures, its samples, its kernels, and where its values are wrong."""

import math
from dataclasses import dataclass

from layerlab.cases.interface import Case
from layerlab.cases.symptom import WrongValues
from layerlab.cases.values import shape_text
from layerlab.report.model.figures import Spread
from layerlab.report.model.summary import ratio
from layerlab.report.site.plots import WIDTH, Label, Plot, plot
from layerlab.results.records import Result
from layerlab.verdicts import statistics
from layerlab.verdicts.findings import Finding
from layerlab.verdicts.metrics import DEVICE_TIME, METRICS

LEAST_SPAN = 4  # in the units of WIDTH, so that a single wrong index is visible


@dataclass(frozen=True)
class Figures:
    label: str
    old: str
    new: str
    ratio: str
    interval: str
    threshold: str
    rounds: int


@dataclass(frozen=True)
class Kernels:
    backends: tuple[str, str]
    gone: list[str]
    come: list[str]
    kept: int


@dataclass(frozen=True)
class Extent:
    """The wrong indices in one dimension."""

    words: str
    start: int | None = None  # in the units of WIDTH; None if the dimension's size is not known
    width: int = 0


@dataclass(frozen=True)
class Place:
    wrong: WrongValues
    shape: str
    extents: list[Extent]


def figures(finding: Finding) -> Figures | None:
    change = finding.change
    if change is None or finding.new.history is None:
        return None
    metric, device = finding.metrics[finding.metric], finding.new.history.screen.machine.device
    limit = statistics.threshold(change.old, change.new, metric.factor[device], metric.least[device])
    return Figures(
        metric.label,
        metric.show(change.old),
        metric.show(change.new),
        ratio(change),
        f"{change.low:.2f} to {change.high:.2f}",
        f"{math.exp(limit if change.ratio > 1 else -limit):.2f}x",
        change.rounds,
    )


def samples(finding: Finding) -> Plot | None:
    """Plots the samples of the interleaved rounds that measured both stacks."""
    old, new = finding.old.history, finding.new.history
    if finding.metric == "status" or old is None or new is None:
        return None
    metric, rows = METRICS[finding.metric], []
    shared = [key for key in old.rounds if key in new.rounds]
    for stack, history in ((finding.old.stack, old), (finding.new.stack, new)):
        results = [history.rounds[key] for key in shared if history.rounds[key].cold or not metric.cold]
        if metric is DEVICE_TIME:
            processes = [one.timing.device_samples for one in results if one.timing and not one.timing.disturbed]
        else:
            processes = [[value] for one in results if (value := metric.read(one)) is not None]
        rows.append((Label(stack, status="not_run"), Spread.of(processes)))
    return plot(rows, metric.show, zoom=True)


def kernels(finding: Finding) -> Kernels | None:
    """How the kernels differ between the two stacks, or None if either failed before it was profiled."""
    old, new = (side.history and side.history.result for side in (finding.old, finding.new))
    if not (old and new and old.backend and new.backend):
        return None
    gone, come = ([name for name in a.kernels if name not in b.kernels] for a, b in ((old, new), (new, old)))
    return Kernels((old.backend, new.backend), gone, come, len(new.kernels) - len(come))


def places(case: Case, result: Result) -> list[Place]:
    shapes, found = {} if case.problem else case.shapes, []
    for wrong in result.wrong:
        shape = shapes.get(wrong.tensor, ())
        sizes = shape if len(shape) == len(wrong.bounds) else [None] * len(wrong.bounds)
        extents = [_extent(*bounds, size) for bounds, size in zip(wrong.bounds, sizes, strict=True)]
        found.append(Place(wrong, shape_text(shape) if shape else "", extents))
    return found


def _extent(first: int, last: int, size: int | None) -> Extent:
    span = f"index {first:,}" if first == last else f"{first:,} to {last:,}"
    if size is None:
        return Extent(span)
    width = max(LEAST_SPAN, round(WIDTH * (last + 1 - first) / size))
    words = "size 1" if size == 1 else f"all {size:,}" if last + 1 - first == size else f"{span} of {size:,}"
    return Extent(words, min(WIDTH - width, round(WIDTH * first / size)), width)
