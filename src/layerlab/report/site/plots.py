"""Lays out samples along a shared axis, a row for each stack or run. The page draws them as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from layerlab.report.model.figures import Spread
from layerlab.util import units

WIDTH, HEIGHT = 1000, 24  # the size of a row's SVG, which is stretched to fit the page
MAX_STEPS = 4
MAX_DOTS = 150  # in a row
LEAST_ZOOM = 0.1  # the shortest axis, as a share of the largest value; on a shorter one, noise looks like a change


@dataclass(frozen=True)
class Label:
    text: str
    address: str | None = None
    status: str = ""  # shown where there is no value
    note: str = ""


@dataclass(frozen=True)
class Strip:
    label: Label
    value: str = ""
    interval: str = ""
    dots: str = ""  # SVG paths
    bar: str = ""
    mark: str = ""
    length: int = 0  # from zero to the centre, where the axis starts at zero
    source: str = ""


@dataclass(frozen=True)
class Plot:
    strips: list[Strip]
    ticks: list[str]  # evenly spaced from end to end
    grid: str


def plot(rows: Sequence[tuple[Label, Spread | None]], show: Callable[[float], str], zoom: bool = False) -> Plot | None:
    """The axis starts at zero unless it is zoomed. It spans the intervals, so a far outlier is not drawn."""
    intervals = [(*spread.interval, spread.centre) for _, spread in rows if spread]
    if not intervals:
        return None
    low, high = min(map(min, intervals)), max(map(max, intervals)) or 1
    margin = max(0.03 * high, (LEAST_ZOOM * high - (high - low)) / 2)
    ticks = _ticks(max(0, low - margin) if zoom else 0, high + margin, is_binary=show is units.size)
    start, scale = ticks[0], WIDTH / (ticks[-1] - ticks[0])

    def strip(label: Label, spread: Spread | None) -> Strip:
        if spread is None:
            return Strip(label)
        stride, lane = 1 + sum(map(len, spread.processes)) // MAX_DOTS, HEIGHT / (1 + len(spread.processes))
        dots = dict.fromkeys(
            f"M{x} {y}h.1"
            for y, samples in ((round(lane * n), samples) for n, samples in enumerate(spread.processes, 1))
            for sample in samples[::stride]
            if 0 <= (x := round((sample - start) * scale)) <= WIDTH
        )
        values = (*spread.interval, spread.centre)
        left, right, middle = (round((value - start) * scale) for value in values)
        first, last, value = map(show, values)
        interval = f"{first} to {last}" if first != last else ""
        bar, mark = f"M{left} {HEIGHT // 2}H{right}", f"M{middle} 1V{HEIGHT - 1}"
        return Strip(label, value, interval, "".join(dots), bar, mark, 0 if start else middle, spread.source)

    grid = "".join(f"M{round((tick - start) * scale)} 0V{HEIGHT}" for tick in ticks)
    return Plot([strip(*row) for row in rows], [show(tick) if tick else "0" for tick in ticks], grid)


def _ticks(low: float, high: float, is_binary: bool) -> list[float]:
    rough = (high - low) / MAX_STEPS
    if is_binary:
        step = 2.0 ** max(0, math.ceil(math.log2(rough)))
    else:
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(factor * power for factor in (1, 2, 2.5, 5, 10) if factor * power >= rough * 0.999)
    return [step * number for number in range(math.floor(low / step), math.ceil(high / step) + 1)]
