"""Judges a stack's sketch against a baseline's, as if it were a replay."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from layerlab.runner.tracing import Trace
from layerlab.verdicts.values import replays
from layerlab.verdicts.values.limits import Limits, distance, is_draw, process_of
from layerlab.verdicts.values.noise import FACTOR, Noise
from layerlab.worker.tracing.records import Point

USUAL_SCALE = (0.0, 0.05)  # the mean and the spread of a random weight that is too small to keep its own


@dataclass
class Judged:
    findings: replays.Findings
    replayed: Trace  # the new sketch, with each value's distance
    noise: Noise
    may_differ_locally: bool  # the first unequal value is within the noise that has built up, but maybe not its own
    other_draw: Point | None  # the first draw, other than dropout's, that is not the same on both stacks
    parted: Point | None  # after this draw or near tie, the runs took other paths


def with_noise(sketch: Trace, jittered: Sequence[Trace]) -> Trace:
    """Gives each point the furthest that it lay from runs of the same stack with moved roundings."""

    def noisy(point: Point) -> Point:
        others = [other for run in jittered if (other := run.by_key.get((point.address, point.call)))]
        moved = [distance(point, other) for other in others]
        counts = [other.not_finite for other in others]
        return point._replace(
            distance=None if None in moved else max(filter(None, moved), default=0.0),
            newly_not_finite=int(any(count != point.not_finite for count in counts)),
        )

    return replace(sketch, points=list(map(noisy, sketch.points)))


def with_noise_of(sketch: Trace, measured: Trace) -> Trace:
    """The noise is a matter of the model rather than of its random numbers, so it is measured once."""

    def noisy(point: Point) -> Point:
        if (other := measured.by_key.get((point.address, point.call))) is None:
            return point
        scale = point.norm / other.norm if point.norm and other.norm else 1
        return point._replace(
            distance=other.distance and other.distance * scale, newly_not_finite=other.newly_not_finite
        )

    return replace(sketch, points=list(map(noisy, sketch.points)))


def scales_of_weights(sketch: Trace) -> dict[str, tuple[float, float]]:
    """The mean and the spread of each random weight, by its address."""
    found = {}
    for point in sketch.points:
        if point.kind == "weights" and point.is_drawn:
            means = [mean for mean, _ in point.moments]
            scale = (means[0], math.sqrt(max(0.0, means[1] - means[0] ** 2))) if means else USUAL_SCALE
            found[point.address] = scale
    return found


def judge(old: Trace, new: Trace, has_stand_ins: bool, local: Sequence[Trace] = ()) -> Judged:
    """`local` are replays with moved roundings, which show what rounding does to a value whose inputs are exact."""
    limits = Limits(old, new, has_stand_ins, local)
    replayed = replace(new, points=[limits.take(old.by_key.get((p.address, p.call)), p) for p in new.points])
    recorded = replace(old, points=[point._replace(is_late=False, is_drawn=False) for point in old.points])
    found = replays.judge(recorded, replayed, limits)
    first = limits.first_unequal
    found.doubts = [doubt for doubt in found.doubts if first and doubt.address == first.address] + limits.doubts
    found.doubts = [doubt for doubt in found.doubts if doubt.address not in found.regrouped]
    if not found.doubts and all(difference.address in found.regrouped for difference in found.differences):
        found.differences = []  # a package has only moved work from one of its modules to the next
    if limits.draws_otherwise:  # the stacks could not be given the same numbers
        found.doubts[:0] = [d for d in found.differences if d.address not in limits.sources]
        found.differences = [d for d in found.differences if d.address in limits.sources]
    of_weights = [difference for difference in limits.distributions if difference.kind == "weights"]
    found.differences = of_weights + found.differences + [d for d in limits.distributions if d not in of_weights]
    # What is computed from a process's or a test's first difference differs too.
    firsts = {process_of(difference): difference for difference in reversed(found.differences)}
    found.differences = [
        d for d in found.differences if d is firsts[process_of(d)] or (d.address in limits.sources and d.step == 1)
    ]
    named = [difference.address for difference in found.differences[:1]]
    is_open = first is not None and first.address not in named and Noise([]).excess(first, first) > FACTOR
    missing = (point for point in old.points if is_draw(point) and (point.address, 0) not in new.by_key)
    return Judged(found, replayed, limits, is_open, limits.other_draw or next(missing, None), limits.parted)
