"""Judges a stack's sketch against a baseline's, as if it were a replay.

Every operator of a sketched run rounds its exact result, so two stacks that do the same arithmetic give the same bits.
The first value that differs has the same inputs, and is judged as in a replay. From there on the difference may grow,
so the later values are held to the noise that had built up in the old stack's own runs.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from layerlab.results.values import Difference
from layerlab.runner.tracing import Trace
from layerlab.verdicts.values import drift, replays
from layerlab.verdicts.values.noise import FACTOR, FEW_ELEMENTS, LEAST_ROUNDINGS, MAX_ROUNDINGS, Noise
from layerlab.verdicts.values.sealing import Key
from layerlab.verdicts.values.traces import pairs
from layerlab.worker.tracing.records import Point

LEAST_ELEMENTS = 16  # of a value whose moments, or whose relative distance alone, can say something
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
        moved = [_distance(point, other) for other in others]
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
    walk = _Walk(old, new, has_stand_ins, local)
    replayed = replace(new, points=[walk.take(old.by_key.get((p.address, p.call)), p) for p in new.points])
    recorded = replace(old, points=[point._replace(is_late=False, is_drawn=False) for point in old.points])
    found = replays.judge(recorded, replayed, walk)
    first = walk.first_unequal
    found.doubts = [doubt for doubt in found.doubts if first and doubt.address == first.address] + walk.doubts
    found.doubts = [doubt for doubt in found.doubts if doubt.address not in found.regrouped]
    if not found.doubts and all(difference.address in found.regrouped for difference in found.differences):
        found.differences = []  # a package has only moved work from one of its modules to the next
    if walk.draws_otherwise:  # the stacks could not be given the same numbers
        found.doubts[:0] = [d for d in found.differences if d.address not in walk.sources]
        found.differences = [d for d in found.differences if d.address in walk.sources]
    of_weights = [difference for difference in walk.distributions if difference.kind == "weights"]
    found.differences = of_weights + found.differences + [d for d in walk.distributions if d not in of_weights]
    # What is computed from a process's or a test's first difference differs too.
    firsts = {_process(difference): difference for difference in reversed(found.differences)}
    found.differences = [
        d for d in found.differences if d is firsts[_process(d)] or (d.address in walk.sources and d.step == 1)
    ]
    named = [difference.address for difference in found.differences[:1]]
    is_open = first is not None and first.address not in named and Noise([]).excess(first, first) > FACTOR
    missing = (point for point in old.points if _is_draw(point) and (point.address, 0) not in new.by_key)
    return Judged(found, replayed, walk, is_open, walk.other_draw or next(missing, None), walk.parted)


@dataclass
class _Limit:
    noise: float
    change: float  # the distance from which a value has changed


class _Walk(Noise):
    """Goes through the new run's values in their order, and works out how far each may lie from the old one."""

    def __init__(self, old: Trace, new: Trace, has_stand_ins: bool, local: Sequence[Trace]) -> None:
        super().__init__([old])
        self._old, self._has_stand_ins = old, has_stand_ins
        self._local, self._local_keys = Noise(local), {key for replay in local for key in replay.by_key}
        self._limits: dict[Key, _Limit] = {}
        self._grown: dict[str, float] = defaultdict(float)  # by address: the most so far
        self._coarsest = 0.0  # rounding, of the outputs so far
        self._unequal: set[str] = set()  # processes
        self._trained_apart: set[str] = set()
        self._has_parted: set[str] = set()
        self._first_ticks: dict[str, int] = {}  # of the unequal values, by process
        for before, after in pairs(old, new):
            if before.bits != after.bits and self._is_passed_on(before, after):
                self._first_ticks.setdefault(_process(after), after.tick)
        self._ties_flip = any(p.distance != 0 and p.dtype and not p.rounding for p in old.points)
        old_draws, new_draws = ({p.address for p in run.points if _is_own_draw(p)} for run in (old, new))
        self.draws_otherwise = has_stand_ins and bool(old_draws - new_draws and new_draws - old_draws)
        self.first_unequal: Point | None = None
        self.other_draw: Point | None = None
        self.parted: Point | None = None
        self.doubts: list[Difference] = []
        self.distributions: list[Difference] = []
        self.sources: set[str] = set()  # the addresses of values that depend on nothing that torch computed

    def of(self, old: Point, new: Point) -> float:
        limit = self._limits.get((new.address, new.call))
        return limit.noise if limit else LEAST_ROUNDINGS * new.rounding * new.norm

    def excess(self, old: Point, new: Point) -> float:
        limit = self._limits.get((new.address, new.call))
        distance = max(0.0, (new.distance or 0) - 1.5 * max(old.resolution, new.resolution))
        if limit is None or not distance:
            return 0.0
        return FACTOR * distance / limit.change if limit.change else math.inf

    def take(self, old: Point | None, new: Point) -> Point:
        """Returns the new point as a replay would have written it, or the old one if they are not to be compared."""
        if old is None:
            self.other_draw = self.other_draw or (new if _is_draw(new) and not new.call else None)
            return new
        process, same = _process(new), old._replace(distance=0.0, newly_not_finite=0, is_drawn=False)
        self._grown[new.address] = max(self._grown[new.address], old.distance or 0.0)
        self._coarsest = max(self._coarsest, old.rounding if old.kind == "output" else 0)
        point = new._replace(
            distance=_distance(old, new),
            norm=old.norm if old.sums else 1.0,
            newly_not_finite=max(0, new.not_finite - old.not_finite),
            newly_finite=max(0, old.not_finite - new.not_finite),
            is_drawn=False,
        )
        is_source = old.distance == 0 and (old.kind == "weights" or "DataLoader" in old.what or old.setting is not None)
        self.sources |= {new.address} if is_source else set()
        if _is_draw(new) or self._is_replaced(old, new):
            self._take_random(old, point._replace(is_drawn=new.is_drawn))
            return same
        if process in self._has_parted and not is_source:
            if new.what.startswith("the output"):
                self._doubt_if_blind(old, point)
            return same
        if point.distance == 0 or new.kind == "draw":
            return point
        has_drifted = self._has_drifted(old, new) and not is_source
        if self._is_passed_on(old, new):
            self._unequal.add(process)
        if (
            has_drifted
            and (not old.rounding or (old.kind == "result" and not old.sums and old.is_public))
            and old.dtype
        ):
            self._part(old, point, is_explained=self._ties_flip or old.distance != 0)
            return same
        if point.distance is not None and (old.sums or old.distance == 0):
            (self._limit_after_drift if has_drifted else self._limit_for_exact_inputs)(old, point)
        if new.kind in ("gradient", "update"):
            self._trained_apart.add(process)
        return point

    def _is_passed_on(self, old: Point, new: Point) -> bool:
        return new.kind not in ("draw", "result") and not self._is_replaced(old, new)

    def _is_replaced(self, old: Point, new: Point) -> bool:
        is_alike = old.is_drawn and new.is_drawn and (old.dtype, list(old.shape)) == (new.dtype, list(new.shape))
        return self._has_stand_ins and old.kind == "weights" and is_alike

    def _has_drifted(self, old: Point, new: Point) -> bool:
        """Whether the value's inputs may differ. Ranks exchange their gradients within a tick."""
        last = new.tick if new.kind in ("gradient", "update") else new.tick - 1
        in_others = (tick <= last for process, tick in self._first_ticks.items() if process != _process(new))
        return _process(new) in self._unequal or old.is_late or new.is_late or any(in_others)

    def _limit_for_exact_inputs(self, old: Point, new: Point) -> None:
        noise = max(self._grown[new.address], _least(old, new))
        if (new.address, new.call) in self._local_keys:
            noise = min(noise, self._local.of(old, new))
        if self.first_unequal is None and new.kind != "result":
            self.first_unequal = new
        self._limits[new.address, new.call] = _Limit(noise, FACTOR * noise * _luck(new))

    def _limit_after_drift(self, old: Point, new: Point) -> None:
        noise, least = max(self._grown[new.address], _least(old, new)), 0.0
        is_after_training = _process(new) in self._trained_apart or old.is_late or new.kind in ("gradient", "update")
        if is_after_training and (old.distance != 0 or old.kind not in ("input", "weights")):
            least = drift.LEAST_SIZE * new.norm
            if old.kind in ("update", "weights") or (old.kind == "result" and not old.is_public):
                # Adam's first step is the gradient's sign, so a rounding can turn an element's whole step around.
                step = self._step_of(old)
                noise, least = max(noise, step / math.sqrt(math.prod(old.shape))), drift.LEAST_SIZE * step
        limit = self._limits[new.address, new.call] = _Limit(
            noise, max(least, drift.DOUBTFUL_FACTOR * noise * _luck(new))
        )
        distance = (new.distance or 0) - 1.5 * old.resolution
        if max(least, FACTOR * noise * _luck(new)) < distance <= limit.change:
            self._doubt(new, noise)
        elif distance <= limit.change:
            self._doubt_if_blind(old, new)

    def _step_of(self, old: Point) -> float:
        """How far the optimizer has just moved a weight, or its norm if that cannot be told."""
        key = (old.address, old.call - 1) if old.call else (old.address.rpartition(" after ")[0], 0)
        before = self._old.by_key.get(key)
        is_known = before is not None and len(before.sums) == len(old.sums) > FEW_ELEMENTS and " after " in old.what
        return math.dist(before.sums, old.sums) if before and is_known else old.norm

    def _doubt_if_blind(self, old: Point, new: Point) -> None:
        """The first time that some code runs, its output must be close enough to leave no room for a real change."""
        is_first = new.kind == "output" and not new.call and old.rounding and math.prod(new.shape) >= LEAST_ELEMENTS
        if is_first and (new.distance or 0) > max(MAX_ROUNDINGS * self._coarsest, drift.LEAST_SIZE) * new.norm:
            self._doubt(new, self._grown[new.address])

    def _doubt(self, new: Point, noise: float) -> None:
        scale = new.norm or new.distance or 1
        self.doubts.append(replays.describe(new, (new.distance or scale) / scale, noise / scale))

    def _take_random(self, old: Point, new: Point) -> None:
        """A draw, or a weight that a stand-in has replaced."""
        is_same = new.distance is not None and new.distance <= (
            replays.DRAWS_DIFFER * new.norm if old.sums and new.rounding else 0
        )
        if not is_same and new.kind == "draw" and self.other_draw is None:
            self.other_draw = new
        if _process(new) in self._has_parted:
            return
        has_moments = new.kind == "draw" or math.prod(new.shape) >= LEAST_ELEMENTS
        if self._has_stand_ins and has_moments and list(old.shape) == list(new.shape):
            self.distributions += replays.other_distribution(old, new)
        if not is_same and _is_own_draw(new):
            self._part(old, new, is_explained=self._ties_flip and self._has_drifted(old, new))

    def _part(self, old: Point, new: Point, is_explained: bool) -> None:
        """A label, a token or a draw differs. If rounding did that on the old stack too, it is a near tie."""
        if not is_explained:
            self._doubt(new, 0)
        if new.kind != "result":
            self._has_parted.add(_process(new))
            self.parted = self.parted or new


def _distance(old: Point, new: Point) -> float | None:
    """None if the shapes differ. It is 1 for values that differ, and have no sums to say how far."""
    if list(old.shape) != list(new.shape):
        return None
    if old.bits == new.bits:
        return 0.0
    return math.dist(old.sums, new.sums) if old.sums and len(old.sums) == len(new.sums) else 1.0


def _least(old: Point, new: Point) -> float:
    return LEAST_ROUNDINGS * max(old.rounding, new.rounding) * new.norm


def _luck(point: Point) -> float:
    return 1 + FEW_ELEMENTS / math.sqrt(math.prod(point.shape))


def _process(point: Point | Difference) -> str:
    return point.address.partition("|")[0]


def _is_draw(point: Point) -> bool:
    """Dropout is off, and its one draw is only evidence."""
    return point.kind == "draw" and point.what != "dropout"


def _is_own_draw(point: Point) -> bool:
    """Not one that fills a weight."""
    return _is_draw(point) and not (
        point.is_drawn and point.what.startswith(("normal", "uniform")) and not point.module
    )
