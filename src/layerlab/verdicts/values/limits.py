"""How far each value of a sketch may lie from a baseline's.

Every operator of a sketched run rounds its exact result, so two stacks that do the same arithmetic give the same bits.
The first value that differs has the same inputs, and is judged as in a replay. From there on the difference may grow,
so the later values are held to the noise that had built up in the old stack's own runs.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from layerlab.results.values import Difference
from layerlab.runner.tracing import Trace
from layerlab.verdicts.values import drift, replays
from layerlab.verdicts.values.noise import FACTOR, FEW_ELEMENTS, LEAST_ROUNDINGS, MAX_ROUNDINGS, Noise
from layerlab.verdicts.values.sealing import Key
from layerlab.verdicts.values.traces import pairs
from layerlab.worker.tracing.records import LEAST_ELEMENTS, Point

LEAST_SUMS = 4  # from which the size of a step can be estimated


@dataclass
class _Limit:
    noise: float
    change: float  # the distance from which a value has changed


class Limits(Noise):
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
                self._first_ticks.setdefault(process_of(after), after.tick)
        self._ever_moved = {point.address for point in old.points if point.distance != 0}  # by a rounding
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
        moved = max(0.0, (new.distance or 0) - 1.5 * max(old.resolution, new.resolution))
        if limit is None or not moved:
            return 0.0
        return FACTOR * moved / limit.change if limit.change else math.inf

    def take(self, old: Point | None, new: Point) -> Point:
        """Returns the new point as a replay would have written it, or the old one if they are not to be compared."""
        if old is None:
            self.other_draw = self.other_draw or (new if is_draw(new) and not new.call else None)
            return new
        process, same = process_of(new), old._replace(distance=0.0, newly_not_finite=0, is_drawn=False)
        self._grown[new.address] = max(self._grown[new.address], old.distance or 0.0)
        self._coarsest = max(self._coarsest, old.rounding if old.kind == "output" else 0)
        point = new._replace(
            distance=distance(old, new),
            norm=old.norm if old.sums else 1.0,
            newly_not_finite=max(0, new.not_finite - old.not_finite),
            newly_finite=max(0, old.not_finite - new.not_finite),
            is_drawn=False,
        )
        is_source = old.distance == 0 and (old.kind == "weights" or "DataLoader" in old.what or old.setting is not None)
        self.sources |= {new.address} if is_source else set()
        if is_draw(new) or self._is_replaced(old, new):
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
        if has_drifted and _is_discrete(old):
            self._part(point, has_drifted)
            return same
        if point.distance is not None and (old.sums or old.distance == 0):
            (self._limit_after_drift if has_drifted else self._limit_for_exact_inputs)(old, point)
        if new.kind == "gradient" or _is_after_optimizer(new):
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
        in_others = (tick <= last for process, tick in self._first_ticks.items() if process != process_of(new))
        return process_of(new) in self._unequal or old.is_late or new.is_late or any(in_others)

    def _limit_for_exact_inputs(self, old: Point, new: Point) -> None:
        noise = max(self._grown[new.address], _least(old, new))
        if (new.address, new.call) in self._local_keys:
            noise = min(noise, self._local.of(old, new))
        if self.first_unequal is None and new.kind != "result":
            self.first_unequal = new
        self._limits[new.address, new.call] = _Limit(noise, FACTOR * noise * _luck(new))

    def _limit_after_drift(self, old: Point, new: Point) -> None:
        noise, least = max(self._grown[new.address], _least(old, new)), 0.0
        is_after_training = process_of(new) in self._trained_apart or old.is_late or new.kind in ("gradient", "update")
        if is_after_training and (old.distance != 0 or old.kind not in ("input", "weights")):
            least = drift.LEAST_SIZE * new.norm
            if old.kind in ("update", "weights") or (old.kind == "result" and not old.is_public):
                # Adam's first step is the gradient's sign, so a rounding can turn an element's whole step around.
                step = self._step_of(old)
                noise, least = max(noise, step / math.sqrt(math.prod(old.shape))), drift.LEAST_SIZE * step
        change = max(least, drift.DOUBTFUL_FACTOR * noise * _luck(new))
        self._limits[new.address, new.call] = _Limit(noise, change)
        moved = (new.distance or 0) - 1.5 * old.resolution
        if max(least, FACTOR * noise * _luck(new)) < moved <= change:
            self._doubt(new, noise)
        elif moved <= change:
            self._doubt_if_blind(old, new)

    def _step_of(self, old: Point) -> float:
        """How far the optimizer has just moved a weight, or its norm if that cannot be told."""
        key = (old.address, old.call - 1) if old.call else (old.address.rpartition(" after ")[0], 0)
        before = self._old.by_key.get(key)
        is_known = before is not None and len(before.sums) == len(old.sums) >= LEAST_SUMS and _is_after_optimizer(old)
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
        allowed = replays.DRAWS_DIFFER * new.norm if old.sums and new.rounding else 0
        is_same = new.distance is not None and new.distance <= allowed
        if not is_same and new.kind == "draw" and self.other_draw is None:
            self.other_draw = new
        if process_of(new) in self._has_parted:
            return
        has_moments = new.kind == "draw" or math.prod(new.shape) >= LEAST_ELEMENTS
        if self._has_stand_ins and has_moments and list(old.shape) == list(new.shape):
            self.distributions += replays.other_distribution(old, new)
        if not is_same and _is_own_draw(new):
            self._part(new, self._has_drifted(old, new))

    def _part(self, new: Point, has_drifted: bool) -> None:
        """A label, a token or a draw differs. If rounding did that there on the old stack too, it is a near tie."""
        if not has_drifted or new.address not in self._ever_moved:
            self._doubt(new, 0)
        self.parted = self.parted or new
        if new.kind != "result":
            self._has_parted.add(process_of(new))


def distance(old: Point, new: Point) -> float | None:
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


def process_of(point: Point | Difference) -> str:
    """With its test, if it runs any."""
    return point.address.partition("|")[0]


def _is_discrete(point: Point) -> bool:
    """Integers, and the words and whole numbers that a program prints."""
    return bool(point.dtype) and (not point.rounding or (point.kind == "result" and point.is_public and not point.sums))


def _is_after_optimizer(point: Point) -> bool:
    """The other updates are settings and running statistics."""
    return point.kind == "update" and " after " in point.what


def is_draw(point: Point) -> bool:
    """Dropout is off, and its one draw is only evidence."""
    return point.kind == "draw" and point.what != "dropout"


def _is_own_draw(point: Point) -> bool:
    """Not one that fills a weight."""
    return is_draw(point) and not (point.is_drawn and point.what.startswith(("normal", "uniform")) and not point.module)
