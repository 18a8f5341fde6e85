"""The witnesses of a layer or operator: reruns of its reference that round wherever a correct kernel may."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch

from .. import switches
from ..operators.reruns import NarrowSteps
from ..ops.base import Tensors
from ..process.failures import classify, message
from .comparison import MARGIN, Witness
from .reference import Observed, Part, is_inexact
from .rounding import FLOAT64_UNIT, HALF_UNITS, ROUNDINGS_IN_A_VALUE, Exact, Precision, Rounded

DRAWS_FOR_ROWS = 10  # a single random witness can have a small error by luck
DRAWS_FOR_ELEMENTS = 16  # of each kind; more, since an element has no neighbours to average its luck with
INPUT_MARGIN = 2  # inputs are exact, so moving them only stands in for an early rounding inside the kernel
SAME_VALUE = 1.01  # the margin of a witness that should give just the kernel's own value
STRETCH = 2.0**-34  # enough to change how float64 rounds, while its square is too small to show


class Witnesses:
    def __init__(self, layer: Observed, precision: Precision, fused: bool, device: str) -> None:
        terms = max((x.numel() for x in (*layer.tensors.values(), *layer.outputs.values())), default=0)
        self.layer, self.precision = layer, precision
        self.rounded, self.stretches = Rounded(precision.with_sums_of(terms), fused, device), random.Random(0)

    def of(self, part: Part, exact: Tensors) -> Iterator[Witness]:
        if self.layer.op.rounds and self.layer.op.scope == "row":
            yield from (Witness(part.compute(self.rounded)) for _ in range(DRAWS_FOR_ROWS))
        elif self.layer.op.rounds:
            yield from self._with_narrow_steps(part)
            for number in range(DRAWS_FOR_ELEMENTS):
                yield from self._perturbed(part, exact, number)
        if self.layer.eager:
            yield Witness({name: values[part.index.get(name, ())] for name, values in self.layer.eager().items()})

    def _with_narrow_steps(self, part: Part) -> Iterator[Witness]:
        """Nothing can be marked inside an operator, but the operators that it calls can be held to its dtype."""
        half = next((dtype for dtype, unit in HALF_UNITS.items() if self.precision.stored == unit), None)
        if half:
            yield Witness(_try(part, _Within(partial(NarrowSteps, half, rounds=True))), SAME_VALUE)
        if self.precision.stored > FLOAT64_UNIT * ROUNDINGS_IN_A_VALUE:
            yield Witness(_try(part, _Within(partial(NarrowSteps, half or torch.float32, rounds=False))))
        elif not all(map(is_inexact, self.layer.tensors.values())):
            # A step that is given only integers computes in float32, even where a later one meets a float64 tensor.
            yield Witness(_try(part, _Within(partial(switches.default_dtype, torch.float32))), INPUT_MARGIN)

    def _perturbed(self, part: Part, exact: Tensors, number: int) -> Iterator[Witness]:
        yield Witness(_try(part, self.rounded))
        yield Witness(_try(part, _RoundedInputs(self.rounded)), INPUT_MARGIN)
        if number < 2 ** len(self.layer.tensors):
            yield Witness(_try(part, _Scaled(number, self.precision.stored * INPUT_MARGIN)), SAME_VALUE)
        if self.layer.gradients:  # tanh's gradient, for one, is made from its rounded output
            saving = partial(torch.autograd.graph.saved_tensors_hooks, self._round_if_computed, lambda x: x)
            yield Witness(_try(part, _Within(saving)))
        in_float64 = _with_other_roundings(part, exact, self.stretches.uniform(0.5, 1) * STRETCH)
        yield Witness(in_float64, MARGIN * self.precision.stored / FLOAT64_UNIT)

    def _round_if_computed(self, x: torch.Tensor) -> torch.Tensor:
        """A value that float32 holds was given or selected, not computed, so it stays as it is."""
        if x.dtype not in (torch.float64, torch.complex128):
            return x
        x, precision = x.detach(), self.rounded.precision
        is_given = x.to(torch.complex64 if x.is_complex() else torch.float32) == x
        return torch.where(is_given, x, self.rounded.nudged(x, precision.stored, precision.underflow))


def _try(part: Part, r: Exact) -> Tensors:
    """Rounding may take a value out of an operator's domain. Such a witness explains nothing."""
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
    up, down = (_try(part, _Stretched(stretch, sign)) for sign in (1, -1))
    return {
        name: torch.where(x.isfinite(), x + ((up[name] - x) + (down[name] - x)) / 2, x)
        for name, x in exact.items()
        if is_inexact(x) and all(name in run and run[name].shape == x.shape for run in (up, down))
    }


@dataclass
class _Stretched(Exact):
    """Scales every input and incoming gradient by one factor, so that equal values stay equal."""

    stretch: float
    sign: int

    def entering(self, x: torch.Tensor) -> torch.Tensor:
        value = x.detach()  # the step is exact, so that both signs move it alike
        return x + torch.where(value.isfinite(), value * (1 + self.stretch) - value, 0) * self.sign

    def leaving(self, y: torch.Tensor) -> torch.Tensor:
        if y.requires_grad:
            y.register_hook(lambda gradient: None if gradient is None else self.entering(gradient))
        return y


@dataclass
class _RoundedInputs(Exact):
    rounded: Rounded

    def entering(self, x: torch.Tensor) -> torch.Tensor:
        return self.rounded.stored(x)


@dataclass
class _Scaled(Exact):
    """Scales each input up or down, as the bits of `signs` say. That crosses every near step, where chance may not."""

    signs: int
    change: float

    def entering(self, x: torch.Tensor) -> torch.Tensor:
        self.signs, is_up = divmod(self.signs, 2)
        return x * (1 + self.change if is_up else 1 - self.change)


@dataclass
class _Within(Exact):
    """Runs each pass of an operator inside a context."""

    context: Callable[[], contextlib.AbstractContextManager[object]]

    def inside(self) -> contextlib.AbstractContextManager[object]:
        return self.context()
