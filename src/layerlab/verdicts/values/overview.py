"""What a comparison of values covered, and the series that its plots show."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from layerlab.results.values import Distance
from layerlab.runner.tracing import Trace
from layerlab.util import units
from layerlab.verdicts.values.noise import Noise
from layerlab.verdicts.values.traces import pairs
from layerlab.worker.tracing.records import Point

MAX_PLOTTED = 150
ELSEWHERE = "outside the main thread or in the workers of a pool"
LEAST_ALIGNED = 0.9  # of the user's lines and the calls of models


def counts(old: Trace, new: Trace) -> dict[str, int]:
    found = Counter[str]()
    for point, _ in pairs(old, new):
        found[point.kind] += point.tensors
    return {kind: count for kind, count in found.items() if kind != "draw"}


def unaligned(old: Trace, new: Trace) -> list[Point]:
    """The old run's values that the new one has not, or has in another shape."""

    def is_missing(point: Point) -> bool:
        other = new.by_key.get((point.address, point.call))
        return other is None or (list(other.shape) != list(point.shape) and not point.is_public)

    return [point for point in old.points if point.kind != "draw" and is_missing(point)]


def why_unaligned(old: Trace, new: Trace) -> str | None:
    """Says so if too much of what the program itself sees has no counterpart."""

    def places(points: Iterable[Point]) -> dict[tuple[str, str], Point]:
        """A model's call counts once, since a package may change the form of some of its outputs, such as a cache."""
        public = (point for point in points if point.is_public and point.kind != "weights")
        return {(point.address.rpartition("|")[0], point.kind): point for point in public}

    every, aligned = places(old.points), places(before for before, _ in pairs(old, new))
    missing = {key: point for key, point in every.items() if key not in aligned}
    if any(process.trains_elsewhere for process in new.processes):
        return f"it trains {ELSEWHERE}, where values are not traced"
    if any(process.in_other_threads for process in new.processes) and not any(point.module for point in new.points):
        return f"its modules are called only {ELSEWHERE}, where values are not traced"
    if not any(point.kind != "result" for point, _ in pairs(old, new)):
        return "no value that torch computed could be traced on both stacks"
    if len(missing) <= (1 - LEAST_ALIGNED) * len(every):
        return None
    first = next(iter(missing.values()))
    share = units.share(len(missing) / len(every))
    return f"the runs cannot be aligned: the new one lacks {share} of the old one's calls, the first at {first.line}"


def not_covered(trace: Trace) -> list[str]:
    found = []
    if any(process.in_other_threads for process in trace.processes):
        found.append(f"the calls of modules {ELSEWHERE}")
    if not all(process.is_whole for process in trace.processes):
        found.append("the values after the trace had reached its largest size")
    return found


def losses(trace: Trace) -> list[tuple[int, float | None]]:
    longest = max((process.losses for process in trace.processes), key=len, default=[])
    return [(step, loss if math.isfinite(loss) else None) for step, loss in longest]


def along_model(recorded: Trace, replayed: Trace, noise: Noise, step: int) -> list[Distance]:
    """The outputs of one step, in the order in which they were computed."""
    outputs = [pair for pair in pairs(recorded, replayed) if pair[1].kind == "output" and pair[1].step == step]
    return _plotted(outputs, noise, lambda point: point.module or point.line)


def over_steps(recorded: Trace, replayed: Trace, noise: Noise) -> list[Distance]:
    computed = [pair for pair in pairs(recorded, replayed) if pair[1].kind in ("output", "gradient", "update")]
    return _plotted([pair for pair in computed if not pair[0].is_late], noise, lambda point: str(point.step))


def _plotted(points: Sequence[tuple[Point, Point]], noise: Noise, label: Callable[[Point], str]) -> list[Distance]:
    """Each label shows the value that lies furthest beyond its noise. Neighbours are merged if there are too many."""
    groups: dict[str, list[tuple[Point, Point]]] = {}
    for old, new in points:
        if new.rounding and new.distance is not None:
            groups.setdefault(label(new), []).append((old, new))
    listed, found = list(groups.values()), []
    for start in range(0, len(listed), size := -(-len(listed) // MAX_PLOTTED) or 1):
        merged = (pair for group in listed[start : start + size] for pair in group)
        old, new = max(merged, key=lambda pair: noise.excess(*pair))
        relative = noise.of(old, new) / new.norm if new.norm else noise.relative(new)
        size_here = (new.distance or 0) / new.norm if new.norm else 0
        found.append(Distance(label=label(new), size=size_here, noise=relative))
    return found
