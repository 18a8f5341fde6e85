"""Aligns two summaries of a program's values: by address, after finding the modules that a package has renamed."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import SequenceMatcher

from layerlab.runner.tracing import Trace
from layerlab.worker.tracing.records import Point

SUM_SLACK = 1e-3  # equal bits give sums that differ by less than this share, whatever order a stack adds them in


def pairs(old: Trace, new: Trace) -> list[tuple[Point, Point]]:
    """The points that both have, in the new run's order."""
    return [(old.by_key[key], point) for key, point in new.by_key.items() if key in old.by_key]


def distance(old: Point, new: Point) -> float | None:
    """Estimates the norm of the difference from two summaries. None if they differ, and have no sums to say how far."""
    if not old.sums or len(old.sums) != len(new.sums):
        return 0.0 if old.bits == new.bits else None
    estimate = math.dist(old.sums, new.sums)
    return 0.0 if old.bits == new.bits and estimate <= SUM_SLACK * norm(old) else estimate


def norm(point: Point) -> float:
    return math.hypot(*point.sums)


def is_identical(old: Point, new: Point) -> bool:
    return (old.dtype, list(old.shape)) == (new.dtype, list(new.shape)) and distance(old, new) == 0


def renames(old: Trace, new: Trace) -> dict[str, str]:
    """The old path of each module that has another path on the new stack.

    Modules are paired by their weights where those tell them apart, and otherwise by their order and their shapes.
    """
    before, after = _by_module(old.points), _by_module(new.points)
    old_by_weights, new_by_weights = _by_weights(before), _by_weights(after)
    paired = {path: old_by_weights[bits] for bits, path in new_by_weights.items() if bits in old_by_weights}
    taken = set(paired.values())
    paired |= {path: path for path in after if path in before and path not in paired and path not in taken}
    taken = set(paired.values())
    left_old = [path for path in before if path not in taken]
    left_new = [path for path in after if path not in paired]
    shapes = ([_shapes(before[path]) for path in left_old], [_shapes(after[path]) for path in left_new])
    for start_old, start_new, size in SequenceMatcher(None, *shapes, autojunk=False).get_matching_blocks():
        paired |= dict(zip(left_new[start_new : start_new + size], left_old[start_old:], strict=False))
    for path, old_path in list(paired.items()):  # a container that only hands values on has no points
        while (path := path.rpartition(".")[0]) and (old_path := old_path.rpartition(".")[0]):
            if path not in after and old_path not in before:
                paired.setdefault(path, old_path)
    taken = set(paired.values())
    displaced = {path: f"{path} (new)" for path in after if path not in paired and path in taken}
    return {path: old_path for path, old_path in paired.items() if path != old_path} | displaced


def renamed(trace: Trace, paths: Mapping[str, str]) -> Trace:
    def moved(point: Point) -> Point:
        process, module, rest = point.address.split("|", 2)
        return point._replace(address="|".join((process, paths.get(module, module), rest)))

    return replace(trace, points=list(map(moved, trace.points))) if paths else trace


def owner(point: Point) -> str:
    """The module in the point's address."""
    return point.address.split("|", 2)[1]


def _by_module(points: Iterable[Point]) -> dict[str, list[Point]]:
    found = defaultdict(list)
    for point in points:
        if point.call == 0 and point.kind in ("weights", "output") and (path := owner(point)):
            found[path].append(point)
    return found


def _by_weights(modules: Mapping[str, list[Point]]) -> dict[tuple[str, ...], str]:
    found = defaultdict(list)
    for path, points in modules.items():
        if bits := tuple(point.bits for point in points if point.kind == "weights"):
            found[bits].append(path)
    return {bits: paths[0] for bits, paths in found.items() if len(paths) == 1}


def _shapes(points: list[Point]) -> tuple[tuple[str, tuple[int, ...]], ...]:
    return tuple((point.kind, tuple(point.shape)) for point in points)
