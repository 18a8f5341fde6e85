"""How far rounding alone moves each value, from replays of the old stack in which every operator rounded otherwise."""

import math
from collections import defaultdict
from collections.abc import Iterable

from layerlab.runner.tracing import Trace
from layerlab.worker.tracing.records import Point

LEAST_ROUNDINGS = 1.5  # of any value's noise, since two right kernels may round its last operation otherwise
FACTOR = 3  # a large tensor has changed if it lies this many times its noise from the recorded one
DOUBTFUL_FACTOR = 1.5  # from here on, a module's output that moved by `MAX_ROUNDINGS` is not called rounding
MAX_ROUNDINGS = 8
OTHER_INPUT = 0.01  # of its norm. An input that moves so far in the old stack's own replay does so by itself
FEW_ELEMENTS = 3  # the noise of n elements is itself uncertain, so the factors are widened by this over the root of n


class Noise:
    def __init__(self, replays: Iterable[Trace]) -> None:
        self._own: dict[tuple[str, int], float] = defaultdict(float)
        self._most: dict[str, float] = defaultdict(float)  # by address, over all of its calls
        self._most_relative: dict[str, float] = defaultdict(float)
        self.unsteady: set[tuple[str, int]] = set()  # the points whose shape or finiteness a rounding changed
        self.unpaired: set[str] = set()  # the addresses at which some value had no match of its shape
        self.varying_input: Point | None = None  # the first, as where calls come in any order
        for point in (point for replay in replays for point in replay.points):
            key = point.address, point.call
            if is_unpaired := point.distance is None and point.dtype:
                self.unpaired.add(point.address)
            if point.newly_finite or point.newly_not_finite or is_unpaired:
                self.unsteady.add(key)
            if point.distance:
                self._own[key] = max(self._own[key], point.distance)
                self._most[point.address] = max(self._most[point.address], point.distance)
                relative = point.distance / point.norm if point.norm else math.inf
                self._most_relative[point.address] = max(self._most_relative[point.address], relative)
                if point.kind == "input" and point.is_public and relative > OTHER_INPUT:
                    self.varying_input = self.varying_input or point

    def of(self, old: Point, new: Point) -> float:
        """An address's other calls count too: a rare event, such as a tie that flips, may have come in one of them."""
        relative = self._most_relative.get(new.address, 0.0)
        pooled = min(self._most.get(new.address, 0.0), relative * new.norm if new.norm else math.inf)
        least = LEAST_ROUNDINGS * max(old.rounding, new.rounding) * new.norm
        return max(self._own.get((new.address, new.call), 0.0), pooled, least)

    def relative(self, point: Point) -> float:
        """For a value that is the same on both stacks, whose norm was not worked out."""
        return min(1.0, max(self._most_relative.get(point.address, 0.0), LEAST_ROUNDINGS * point.rounding))

    def excess(self, old: Point, new: Point) -> float:
        """The distance in noises, less what the last digit of a printed number and a small tensor's luck can do."""
        distance = max(0.0, (new.distance or 0) - 1.5 * max(old.resolution, new.resolution))
        noise = self.of(old, new) * (1 + FEW_ELEMENTS / math.sqrt(math.prod(new.shape)))
        return distance / noise if noise else math.inf if distance else 0.0
