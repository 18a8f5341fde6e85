"""The reruns of a reference that show how far rounding may move its results. Each is called a draw."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterator

import torch

from ..ops.base import Tensors
from ..process.failures import classify, message
from . import narrow_steps
from .pieces import MARGIN
from .reference import Observed, Part, is_inexact, widened
from .rounding import FLOAT64_UNIT, Exact, Precision, Rounded

MAX_DRAWS = 10  # a single one can show a small error by luck
MAX_DRAWS_BY_ELEMENT = 16  # of each kind; more, since an element has no neighbours to average its luck with
INPUT_MARGIN = 2  # inputs are exact, so moving them only stands in for an early rounding inside the kernel
STRETCH = 2.0**-34  # enough to change how float64 rounds, while its square is too small to show
Draws = Callable[[Part, Tensors], Iterator[tuple[Tensors, float]]]


def draws_of(layer: Observed, precision: Precision, fused: bool, device: str) -> Draws:
    """Returns a function of a part and its exact results. It yields draws, each with a weight for its departure."""
    terms = max((x.numel() for x in (*layer.tensors.values(), *layer.outputs.values())), default=0)
    rounded, stretches = Rounded(precision.with_sums_of(terms), fused, device), random.Random(0)

    def by_element(part: Part, exact: Tensors, number: int) -> Iterator[tuple[Tensors, float]]:
        yield _tried(part, rounded), 1.0
        yield _tried(part, _RoundedInputs(rounded)), INPUT_MARGIN / MARGIN
        if number < 2 ** len(layer.tensors):
            yield _tried(part, _Scaled(number, precision.stored * INPUT_MARGIN)), 1.01 / MARGIN
        if layer.gradients:
            yield _tried(part, _RoundedWhenSaved(rounded)), 1.0
        yield _own_errors(part, exact, stretches.uniform(0.5, 1) * STRETCH), precision.stored / FLOAT64_UNIT

    def draws(part: Part, exact: Tensors) -> Iterator[tuple[Tensors, float]]:
        if layer.tolerance is None and layer.op.noise == "rows":
            yield from ((part.compute(rounded), 1.0) for _ in range(MAX_DRAWS))
        if layer.op.noise == "elements":
            yield from ((_tried(part, r), factor) for r, factor in narrow_steps.reruns(layer.tensors, precision))
            for number in range(MAX_DRAWS_BY_ELEMENT):
                yield from by_element(part, exact, number)
        if layer.uncompiled:
            yield {name: widened(one[part.index.get(name, ())]) for name, one in layer.uncompiled().items()}, 1.0

    return draws


def _tried(part: Part, r: Exact) -> Tensors:
    """Rounding may take a value out of an operator's domain. Such a draw excuses nothing, and the check goes on."""
    try:
        return part.compute(r)
    except RuntimeError as error:
        if classify(message(error)) in ("crash", "out_of_memory"):
            raise
        return {}


def _own_errors(part: Part, exact: Tensors, stretch: float) -> Tensors:
    """Returns results that differ from the exact ones only by how float64 rounded inside torch's calls.

    A kernel rounds in the same places in any precision. Stretching and squeezing its inputs alike changes those
    roundings, and the mean of the two runs cancels the effect of the inputs themselves.
    """
    up, down = (_tried(part, _Stretched(stretch, sign)) for sign in (1, -1))
    return {
        name: torch.where(own.isfinite(), own + ((up[name] - own) + (down[name] - own)) / 2, own)
        for name, own in exact.items()
        if is_inexact(own) and all(name in one and one[name].shape == own.shape for one in (up, down))
    }


class _Stretched(Exact):
    """Scales every input and incoming gradient by one factor, so that equal values stay equal."""

    def __init__(self, stretch: float, sign: int) -> None:
        self.stretch, self.sign = stretch, sign

    def entering(self, x: torch.Tensor) -> torch.Tensor:
        return x + self._step(x.detach())

    def leaving(self, y: torch.Tensor) -> torch.Tensor:
        if y.requires_grad:
            y.register_hook(lambda gradient: None if gradient is None else self.entering(gradient))
        return y

    def _step(self, x: torch.Tensor) -> torch.Tensor:
        return torch.where(x.isfinite(), x * (1 + self.stretch) - x, 0) * self.sign  # exact, so both signs are alike


class _RoundedInputs(Exact):
    def __init__(self, rounded: Rounded) -> None:
        self.rounded = rounded

    def entering(self, x: torch.Tensor) -> torch.Tensor:
        return self.rounded.stored(x)


class _Scaled(Exact):
    """Scales each input up or down, as the bits of `signs` say. That crosses every near step, where chance may not."""

    def __init__(self, signs: int, change: float) -> None:
        self.signs, self.change = signs, change

    def entering(self, x: torch.Tensor) -> torch.Tensor:
        self.signs, is_up = divmod(self.signs, 2)
        return x * (1 + self.change if is_up else 1 - self.change)


class _RoundedWhenSaved(Exact):
    """Rounds only what autograd stores for the backward pass. tanh's gradient, for one, is made from its output."""

    def __init__(self, rounded: Rounded) -> None:
        self.rounded = rounded

    def inside(self) -> contextlib.AbstractContextManager[object]:
        return torch.autograd.graph.saved_tensors_hooks(self._stored, lambda x: x)

    def _stored(self, x: torch.Tensor) -> torch.Tensor:
        """A value that float32 holds was given or selected, not computed, so it stays as it is."""
        if x.dtype not in (torch.float64, torch.complex128):
            return x
        x, precision = x.detach(), self.rounded.precision
        is_given = x.to(torch.complex64 if x.is_complex() else torch.float32) == x
        return torch.where(is_given, x, self.rounded.nudged(x, precision.stored, precision.underflow))
