"""The evidence for one finding: its figures, its samples, its kernels, and where its values are wrong."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from layerlab.cases.interface import Case, PlannedCase
from layerlab.cases.symptom import WrongValues
from layerlab.cases.values import shape_text
from layerlab.report.model.figures import deciding
from layerlab.report.site.plots import WIDTH, Label, Plot, plot
from layerlab.results.program import Culprit
from layerlab.results.records import Result
from layerlab.verdicts import statistics
from layerlab.verdicts.model import Finding
from layerlab.verdicts.ratios import interval, ratio

LEAST_SPAN = 4  # in the units of WIDTH, so that a single wrong index is visible


@dataclass(frozen=True)
class Figures:
    label: str
    old: str
    new: str
    ratio: str
    interval: str
    threshold: str
    change: statistics.Change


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
    name: str = ""


@dataclass(frozen=True)
class Place:
    wrong: WrongValues
    shape: str
    extents: list[Extent]

    @property
    def cells(self) -> str:
        """The map's marked cells, as an SVG path."""
        rows = enumerate(self.wrong.map.rows if self.wrong.map else ())
        return "".join(f"M{x} {y}h1v1h-1z" for y, row in rows for x, mark in enumerate(row) if mark == "#")


def figures(finding: Finding) -> Figures | None:
    change = finding.change
    if change is None or finding.new.history is None:
        return None
    metric, device = finding.metrics[finding.metric], finding.new.history.screen.machine.device
    factor = metric.factor[device] if change.ratio > 1 else 1 / metric.factor[device]
    return Figures(
        metric.label,
        metric.show(change.old),
        metric.show(change.new),
        ratio(change),
        interval(change),
        f"{factor:.2f}x and {metric.show(metric.least[device])}",
        change,
    )


def samples(finding: Finding) -> Plot | None:
    """Plots the samples of the rounds that decided the finding."""
    if not finding.rounds:
        return None
    rows = [(Label(side.stack, status="not_run"), deciding(finding, side)) for side in (finding.old, finding.new)]
    return plot(rows, finding.metrics[finding.metric].show, zoom=True)


def shares(finding: Finding) -> list[Extent]:
    """Where a script's extra time or memory went, as consecutive parts of one bar."""
    parts = [(f"{call.op}, {call.where}", call.share or 0) for call in finding.slow_calls]
    rest = 1 - sum(share for _, share in parts)
    parts += [("other calls, and what happens between them", rest)] if parts and rest >= 0.005 else []
    starts = accumulate((share for _, share in parts), initial=0.0)
    return [
        Extent(f"{share:.0%}", round(WIDTH * min(start, 1 - share)), max(LEAST_SPAN, round(WIDTH * share)), name)
        for (name, share), start in zip(parts, starts, strict=False)
    ]


def by_place(culprits: Sequence[Culprit]) -> list[list[Culprit]]:
    """One line of a script may make the same faulty call at many shapes."""
    found: dict[tuple[str, str], list[Culprit]] = {}
    for culprit in culprits:
        found.setdefault((culprit.op, culprit.where), []).append(culprit)
    return list(found.values())


def kernels(finding: Finding) -> Kernels | None:
    """How the kernels differ between the two stacks, or None if either failed before it was profiled."""
    old, new = (side.history and side.history.result for side in (finding.old, finding.new))
    if not (old and new and old.backend and new.backend):
        return None
    gone, come = ([name for name in a.kernels if name not in b.kernels] for a, b in ((old, new), (new, old)))
    return Kernels((old.backend, new.backend), gone, come, len(new.kernels) - len(come))


def places(case: Case, result: Result) -> list[Place]:
    shapes, found = case.shapes if isinstance(case, PlannedCase) and not case.problem else {}, []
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
