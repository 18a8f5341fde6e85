"""Compares two runs that were left alone. Their rounding errors build up, so only large differences can show."""

import math
from collections import defaultdict
from collections.abc import Sequence

from layerlab.results.values import Difference
from layerlab.runner.tracing import Trace
from layerlab.verdicts.values.noise import MAX_ROUNDINGS
from layerlab.verdicts.values.replays import describe
from layerlab.verdicts.values.traces import distance, is_identical, norm, pairs
from layerlab.worker.tracing.records import Point

DOUBTFUL_FACTOR, FACTOR = 8, 100
# A ReLU that flips moves a run a thousand times as far as rounding had, and at a random step. Two runs cannot measure
# that, so a value that rounding moves at all must also differ by this share.
LEAST_SIZE = 0.01


def first_not_finite(old: Trace, new: Trace) -> Difference | None:
    """Gradients are left out, since a loss scaler lets them overflow."""
    lost = (after for before, after in pairs(old, new) if before.is_finite and not after.is_finite and before.dtype)
    point = next((point for point in lost if point.kind != "gradient"), None)
    return point and describe(point, 1, 0, "it is no longer finite")


def are_far_apart(old: Trace, new: Trace) -> bool:
    public = ((before, after) for before, after in pairs(old, new) if before.is_public)
    return any((distance(before, after) or 0) > LEAST_SIZE * norm(before) for before, after in public)


def judge(old: Trace, new: Trace, jittered: Sequence[Trace]) -> tuple[list[Difference], list[Difference]]:
    """Returns the differences and the doubts, in what the user's code sees. `jittered` are runs of the old stack."""
    differences: list[Difference] = []
    doubts: list[Difference] = []
    noises: dict[str, float] = defaultdict(float)  # the largest so far, by address
    has_flipped = False
    for before, after in pairs(old, new):
        others = [run.by_key.get((before.address, before.call)) for run in jittered]
        is_exact = all(other is not None and is_identical(before, other) for other in others)
        moved = [distance(before, other) for other in others if other is not None]
        noise = noises[before.address] = max(noises[before.address], *(x or 0.0 for x in moved), 0.0)
        if is_identical(before, after) or not before.is_finite:
            continue
        is_given = before.kind == "update" or "DataLoader" in before.what
        # The values before it were within their noise, so this is a near tie, after which the runs may part ways.
        has_flipped |= bool(before.dtype) and not before.rounding and not is_given and before.kind != "result"
        if (
            before.is_public
            and (is_given or not has_flipped)
            and (difference := _beyond(before, after, noise, is_exact))
        ):
            is_plain = is_exact or difference.size > FACTOR * difference.noise
            (differences if is_plain else doubts).append(difference)
    if not differences or differences[0].kind == "update":
        return differences[:1], doubts
    # The later differences may be effects of the first. But steps are summed in stretches, within which a changed
    # learning rate is listed after the losses that it has moved.
    first = differences[0]
    causes = [found for found in settings_that_differ(old, new) if found.step == first.step]
    return [*causes, first], doubts


def settings_that_differ(old: Trace, new: Trace) -> list[Difference]:
    """A learning rate depends on no random numbers, so it can be compared in runs that drew other ones."""
    settings = ((before, after) for before, after in pairs(old, new) if before.kind == "update" and before.is_public)
    return [found for before, after in settings if (found := _beyond(before, after, 0, is_exact=True))][:1]


def _beyond(old: Point, new: Point, noise: float, is_exact: bool) -> Difference | None:
    if (moved := distance(old, new)) is None:
        return describe(new, 1, 0) if is_exact and not old.rounding else None
    scale, calls = norm(old) or moved or 1, max(1, old.call)  # a point adds up as many calls as came before it
    noise = max(noise, old.rounding * scale)
    least = (MAX_ROUNDINGS * old.rounding if is_exact and old.kind != "result" else LEAST_SIZE) * scale
    if moved <= max(least, DOUBTFUL_FACTOR * noise) + 1.5 * old.resolution * calls:
        return None
    how = (
        f"by {moved / scale:.2g} of its norm, summed over up to {calls:,} calls from that step on" if calls > 1 else ""
    )
    return describe(new, moved / scale, noise / scale, how) if math.isfinite(moved) else None
