"""The witnesses of a layer or operator: reruns of its reference that round wherever a correct kernel may."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import torch

from .. import switches
from ..operators.reruns import NarrowSteps
from ..ops.base import Tensors
from ..process.failures import classify, message
from .comparison import MARGIN, Checkpoint, Witness
from .large_tensors import copied
from .reference import Observed, Part, as_real, is_inexact
from .rounding import FLOAT64_UNIT, HALF_UNITS, ROUNDINGS_IN_A_VALUE, Around, Exact, Precision, Rounded

DRAWS_FOR_ROWS = 10  # a single random witness can have a small error by luck
ROW_DRAWS_IN_A_ROUND = 2
DRAWS_FOR_ELEMENTS = 16  # of each kind; more, since an element has no neighbours to average its luck with
INPUT_MARGIN = 2  # inputs are exact, so moving them only stands in for an early rounding inside the kernel
SAME_VALUE = 1.01  # the margin of a witness that should give just the kernel's own value
STRETCH = 2.0**-34  # enough to change how float64 rounds, while its square is too small to show
# The work of witnesses is counted in the elements that they read and compute, and this limit is in tiles.
FREE_WORK = 2  # past it, draws end once some value is far off


class Witnesses:
    def __init__(self, layer: Observed, precision: Precision, fused: bool, device: str, tile_elements: int) -> None:
        self.layer, self.precision, self._fused, self._device = layer, precision, fused, device
        self._tile_elements, self._work = tile_elements, 0.0

    @cached_property
    def rounded(self) -> Rounded:
        terms = max((x.numel() for x in (*self.layer.tensors.values(), *self.layer.outputs.values())), default=0)
        return Rounded(self.precision.with_sums_of(terms), self._fused, self._device)

    @cached_property
    def stretches(self) -> random.Random:
        return random.Random(0)

    def of(self, part: Part, exact: Tensors) -> Iterator[Witness | Checkpoint]:
        """Random witnesses come in rounds. All that are not random come before the first checkpoint."""
        work = sum(map(torch.numel, [*part.of(self.layer.tensors).values(), *exact.values()])) / self._tile_elements
        for witness in self._in_order(part, exact):
            self._work += 0 if isinstance(witness, Checkpoint) else work
            yield witness

    def _in_order(self, part: Part, exact: Tensors) -> Iterator[Witness | Checkpoint]:
        op, eager = self.layer.op, self._eager(part)
        rounds, scaled = DRAWS_FOR_ROWS // ROW_DRAWS_IN_A_ROUND, iter(list[Witness]())
        if op.rounds and op.scope != "row":
            rounds, scaled = DRAWS_FOR_ELEMENTS, self._scaled(part)
            yield from self._with_narrow_steps(part)
        for done in range(1, rounds + 1) if op.rounds else ():
            if op.scope == "row":
                yield from (Witness(part.compute(self.rounded)) for _ in range(ROW_DRAWS_IN_A_ROUND))
            else:
                yield from self._perturbed(part, exact, scaled)
            if self._work > FREE_WORK and done < rounds:
                yield from itertools.chain(scaled, eager)
                if done == 1 and op.scope != "row":  # equal inputs share its luck, so one draw is too few
                    yield self._stretched(part, exact)
                yield Checkpoint(math.sqrt(DRAWS_FOR_ELEMENTS / done))
        yield from eager

    def _eager(self, part: Part) -> Iterator[Witness]:
        if self.layer.eager:
            yield Witness(part.of(self.layer.eager()))

    def _with_narrow_steps(self, part: Part) -> Iterator[Witness]:
        """Nothing can be marked inside an operator, but the operators that it calls can be held to its dtype."""
        half = next((dtype for dtype, unit in HALF_UNITS.items() if self.precision.stored == unit), None)
        if half:
            yield Witness(_try(part, context=partial(NarrowSteps, half, rounds=True)), SAME_VALUE)
        if self.precision.stored > FLOAT64_UNIT * ROUNDINGS_IN_A_VALUE:
            yield Witness(_try(part, context=partial(NarrowSteps, half or torch.float32, rounds=False)))
        elif not all(map(is_inexact, self.layer.tensors.values())):
            # A step that is given only integers computes in float32, even where a later one meets a float64 tensor.
            yield Witness(_try(part, context=partial(switches.default_dtype, torch.float32)), INPUT_MARGIN)

    def _scaled(self, part: Part) -> Iterator[Witness]:
        """Scaling each input up or down crosses every near step, where chance may not."""
        step, count = self.precision.stored * INPUT_MARGIN, sum(map(is_inexact, self.layer.tensors.values()))

        def scaled(signs: Iterator[int], x: torch.Tensor) -> torch.Tensor:
            return copied(x).mul_(1 + next(signs, -1) * step)

        for number in range(min(2**count, DRAWS_FOR_ELEMENTS)):
            signs = (1 if number >> place & 1 else -1 for place in range(count))
            yield Witness(_try(part, argument=partial(scaled, signs)), SAME_VALUE)

    def _perturbed(self, part: Part, exact: Tensors, scaled: Iterator[Witness]) -> Iterator[Witness]:
        yield Witness(_try(part, self.rounded), rounds_result=True)
        yield Witness(_try(part, argument=self.rounded.stored), INPUT_MARGIN)
        yield from itertools.islice(scaled, 1)
        if self.layer.gradients:  # a gradient may be made from the rounded output, as that of tanh is
            saving = partial(torch.autograd.graph.saved_tensors_hooks, self._round_if_computed, lambda x: x)
            yield Witness(_try(part, context=saving))
        yield self._stretched(part, exact)

    def _stretched(self, part: Part, exact: Tensors) -> Witness:
        in_float64 = _with_other_roundings(part, exact, self.stretches.uniform(0.5, 1) * STRETCH)
        return Witness(in_float64, MARGIN * self.precision.stored / FLOAT64_UNIT)

    def _round_if_computed(self, x: torch.Tensor) -> torch.Tensor:
        """A value that float32 holds was given or selected, not computed, so it stays as it is."""
        if x.dtype not in (torch.float64, torch.complex128):
            return x
        x, precision = x.detach(), self.rounded.precision
        is_given = x.to(torch.complex64 if x.is_complex() else torch.float32) == x
        return torch.where(is_given, x, self.rounded.nudged(x, precision.stored, precision.underflow))


def _try(part: Part, r: Exact | None = None, **around: Any) -> Tensors:
    """Rounding may take a value out of an operator's domain. Such a witness explains nothing."""
    r = r or Exact()
    r.around = Around(**around)
    try:
        return part.compute(r)
    except RuntimeError as error:
        if classify(message(error)) in ("crash", "out_of_memory"):
            raise
        return {}


def _with_other_roundings(part: Part, exact: Tensors, stretch: float) -> Tensors:
    """Returns results that differ from the exact ones only by how float64 rounded inside torch's calls.

    A kernel rounds in the same places in any precision. Stretching and squeezing its inputs alike changes those
    roundings, and the mean of the two runs cancels the effect of the inputs themselves.
    """

    def stretched(sign: int, x: torch.Tensor) -> torch.Tensor:
        value = x.detach()  # the step is exact, so that both signs move it alike
        step = copied(value).mul_(1 + stretch).sub_(value)
        as_real(step).nan_to_num_(0, 0, 0).mul_(sign)
        return step.add_(x)

    up, down = (_try(part, argument=partial(stretched, sign), gradient=partial(stretched, sign)) for sign in (1, -1))
    return {
        name: torch.where(x.isfinite(), x + ((up[name] - x) + (down[name] - x)) / 2, x)
        for name, x in exact.items()
        if is_inexact(x) and all(name in run and run[name].shape == x.shape for run in (up, down))
    }
