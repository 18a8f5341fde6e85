"""Lays out two curves over a shared axis, for a program's values. The page draws them as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from layerlab.report.site.plots import WIDTH
from layerlab.results.values import Distance, ValueComparison

HEIGHT = 200
WIDE_RANGE = 50  # losses that span more than this factor are drawn on a logarithmic axis

Points = Sequence[tuple[float, float | None]]


@dataclass(frozen=True)
class Curves:
    title: str
    legend: str
    names: tuple[str, str]  # of the curve to compare with, and of the new one
    lines: tuple[str, str]  # SVG paths
    dots: tuple[str, str]
    y_ticks: list[str]  # evenly spaced, from the top
    x_ticks: list[str]
    mark: int | None = None  # where the first difference is


def curves(values: ValueComparison, old: str, new: str) -> list[Curves]:
    first = values.differences[0] if values.differences else None
    replayed = "Each value was computed from the old stack's inputs, so a peak is a cause and not an effect."
    scale = "A difference is a share of the value's norm. One at the foot of the plot is zero."
    found = [
        _distances(
            "Along the model", f"{replayed} {scale}", values.along_model, first.module or first.line if first else None
        ),
        _distances(
            "Over the steps",
            "For each step, the output, gradient or update that lies furthest beyond its noise.",
            values.over_steps,
            str(first.step) if first else None,
            "step ",
        ),
        _losses(values, old, new),
    ]
    return [drawn for drawn in found if drawn]


def _distances(title: str, legend: str, rows: list[Distance], marked: str | None, prefix: str = "") -> Curves | None:
    positive = [value for row in rows for value in (row.size, row.noise) if value > 0]
    if len(rows) < 2 or not positive:
        return None
    low, high = math.floor(math.log10(min(positive))) - 1, math.ceil(math.log10(max(positive)))
    high += (high - low) % 2
    series = [
        [(index, math.log10(value) if value > 0 else low) for index, value in enumerate(column)]
        for column in ([row.noise for row in rows], [row.size for row in rows])
    ]
    lines, dots = _paths(series, (0, len(rows) - 1), (low, high))
    place = next((index for index, row in enumerate(rows) if row.label == marked), None)
    mark = None if place is None else round(WIDTH * place / (len(rows) - 1))
    y_ticks, x_ticks = [f"1e{high}", f"1e{(high + low) // 2}", "0"], [prefix + row.label for row in (rows[0], rows[-1])]
    return Curves(title, legend, ("noise", "difference"), lines, dots, y_ticks, x_ticks, mark)


def _losses(values: ValueComparison, old: str, new: str) -> Curves | None:
    finite = [loss for losses in values.losses for _, loss in losses if loss is not None]
    steps = [step for losses in values.losses for step, _ in losses]
    if not finite or min(steps) == max(steps):
        return None
    is_log = min(finite) > 0 and max(finite) > WIDE_RANGE * min(finite)
    scaled = math.log if is_log else float
    low, high = scaled(min(finite)), scaled(max(finite))
    series = [[(step, None if loss is None else scaled(loss)) for step, loss in losses] for losses in values.losses]
    lines, dots = _paths(series, (min(steps), max(steps)), (low, high))
    ticks = [f"{math.exp(tick) if is_log else tick:.3g}" for tick in (high, (high + low) / 2, low)]
    legend = "The value that backward() was called on, in a run on each stack that was left alone."
    legend += " The axis is logarithmic." if is_log else ""
    legend += " A curve has a gap where the loss is not finite." if len(finite) < len(steps) else ""
    return Curves(
        "Loss", legend, (old, new), lines, dots, ticks, [f"step {step:,}" for step in (min(steps), max(steps))]
    )


def _paths(
    series: Sequence[Points], across: tuple[float, float], up: tuple[float, float]
) -> tuple[tuple[str, str], tuple[str, str]]:
    def place(x: float, y: float) -> str:
        share = (y - up[0]) / (up[1] - up[0]) if up[1] > up[0] else 0.5
        return f"{WIDTH * (x - across[0]) / (across[1] - across[0]):.0f} {HEIGHT * (1 - share):.0f}"

    def line(points: Points) -> str:
        before = [None, *(y for _, y in points)]
        drawn = ((x, y, last) for (x, y), last in zip(points, before, strict=False) if y is not None)
        return "".join(f"{'M' if last is None else 'L'}{place(x, y)}" for x, y, last in drawn)

    def dots(points: Points) -> str:
        return "".join(f"M{place(x, y)}h.1" for x, y in points if y is not None)

    return (line(series[0]), line(series[1])), (dots(series[0]), dots(series[1]))
