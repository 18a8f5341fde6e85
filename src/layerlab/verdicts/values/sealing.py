"""Takes from a trace whatever could give a sample or a weight away, so that it can be committed in a baseline.

A small tensor could be found by trying every value against its hash. So that hash is salted with a secret which the
file does not hold: the full hashes of the program's first data and weights, of which only a part is kept.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from layerlab.runner.tracing import Trace
from layerlab.util.digest import digest
from layerlab.util.masking import is_secret_variable
from layerlab.util.private_paths import scrubbed
from layerlab.worker.tracing.records import Point

MAX_SUMS, ELEMENTS_PER_SUM = 8, 8
FEW_ELEMENTS = 4  # data and weights with fewer keep no sum, no norm and no moments
GUESSABLE = 256  # elements
ANCHORS = 4  # of the inputs, and of the weights
HASH_DIGITS, SMALL_ANCHOR_DIGITS, UNSALTED_DIGITS = 8, 4, 2
NORM_DIGITS, MOMENT_DIGITS = 3, 5

Key = tuple[str, int]


def sealed(trace: Trace, like: Trace | None = None) -> Trace:
    """`like` is the baseline's trace that this one is to be compared with."""
    public = cache(scrubbed)  # the keys of a dict, and a test's parameters, are part of an address
    trace = replace(
        trace,
        points=[
            p._replace(address=public(p.address), what=public(p.what), scope=public(p.scope)) for p in trace.points
        ],
    )
    anchors = _anchors(like or trace)
    salt = digest([point.bits for key in anchors if (point := trace.by_key.get(key))])

    def hashed(point: Point) -> str:
        if math.prod(point.shape) >= GUESSABLE or not point.bits:
            return point.bits[:HASH_DIGITS]
        if (point.address, point.call) in anchors:
            return point.bits[:SMALL_ANCHOR_DIGITS]
        return digest([salt, point.bits])[: HASH_DIGITS if anchors else UNSALTED_DIGITS]

    found = replace(trace, points=[_with_less(point)._replace(bits=hashed(point)) for point in trace.points])
    if like is None or has_same_salt(like, found):
        return found
    return replace(
        found, points=[_if_unknown(point, like.by_key.get((point.address, point.call))) for point in found.points]
    )


def has_same_salt(old: Trace, new: Trace) -> bool:
    """If not, the small tensors that have no sums cannot be compared."""
    return all(key in new.by_key and new.by_key[key].bits == old.by_key[key].bits for key in _anchors(old))


def _anchors(trace: Trace) -> list[Key]:
    def first(points: Iterable[Point]) -> list[Key]:
        listed = list(points)
        of_kinds = ([point for point in listed if point.kind == kind][:ANCHORS] for kind in ("input", "weights"))
        return [(point.address, point.call) for of_kind in of_kinds for point in of_kind]

    least = {True: FEW_ELEMENTS, False: GUESSABLE}
    fit = [p for p in trace.points if p.step == 1 and not p.call and math.prod(p.shape) >= least[bool(p.rounding)]]
    return first(point for point in fit if not point.is_drawn) or first(fit)


def _if_unknown(new: Point, old: Point | None) -> Point:
    """A hash with another salt shows no difference. An anchor's is shorter, and has no salt."""
    is_salted = math.prod(new.shape) < GUESSABLE and len(new.bits) == HASH_DIGITS
    return new._replace(bits=old.bits) if old and is_salted and not new.sums else new


def _with_less(point: Point) -> Point:
    elements = math.prod(point.shape)
    # A loss or a printed number with decimals is kept. A whole number may be a token or a label.
    is_shown = point.kind in ("output", "gradient") or point.resolution or point.setting is not None
    least = bool(point.rounding and (is_shown or elements >= FEW_ELEMENTS))
    count = min(len(point.sums), MAX_SUMS, max(least, elements // ELEMENTS_PER_SUM))
    digits = 2 + math.ceil(-math.log10(point.rounding or 1e-10))
    has_moments = any(error for _, error in point.moments) if point.kind == "draw" else elements >= FEW_ELEMENTS
    return point._replace(
        sums=_rounded([sum(point.sums[start::count]) for start in range(count)], digits),
        norm=_rounded([point.norm], NORM_DIGITS)[0] if count else 0.0,
        distance=point.distance and (_rounded([point.distance], NORM_DIGITS)[0] if count else 1.0),
        moments=[_rounded(moment, MOMENT_DIGITS) for moment in point.moments if has_moments],
        attributes={name: text for name, text in point.attributes.items() if not is_secret_variable(name, text)},
    )


def _rounded(values: Sequence[float], digits: int) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]
