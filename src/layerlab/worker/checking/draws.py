"""The reruns of a reference that show how far rounding may move its results. Each is called a draw."""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..ops.base import Tensors
from ..process.failures import classify, message
from .pieces import MARGIN
from .reference import Observed, Part, is_inexact, widened
from .rounding import FLOAT64_UNIT, HALF_UNITS, Exact, Precision, Rounded

MAX_DRAWS = 10  # a single one can show a small error by luck
MAX_DRAWS_BY_ELEMENT = 16  # of each kind; more, since an element has no neighbours to average its luck with
INPUT_MARGIN = 2  # inputs are exact, so moving them only stands in for an early rounding inside the kernel
LARGEST_FLOAT16 = 65504 * (1 - MARGIN * HALF_UNITS[torch.float16])  # a value so near the limit may round over it
NO_REDUCTION = 0  # as aten numbers a loss's `reduction`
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
        if layer.op.noise == "elements" and precision.stored == HALF_UNITS[torch.float16]:
            yield _tried(part, _InFloat16()), 1 / MARGIN
        for dtype, unit in HALF_UNITS.items() if layer.op.noise == "elements" else ():
            if precision.stored == unit:
                yield _tried(part, _StepByStep(dtype)), 1.01 / MARGIN
        for number in range(MAX_DRAWS_BY_ELEMENT * (layer.op.noise == "elements")):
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
        name: own + ((up[name] - own) + (down[name] - own)) / 2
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


class _InFloat16(Exact):
    """Many gradients are formulas of several operators. One of those may overflow where the whole does not."""

    def inside(self) -> contextlib.AbstractContextManager[object]:
        return _ChangingTerms(lambda y: y.masked_fill(y.abs() > LARGEST_FLOAT16, math.inf).copysign_(y))


class _StepByStep(Exact):
    """An operator that is made of others stores each one's result. That rounding may cross a step, as of a hinge."""

    def __init__(self, dtype: torch.dtype) -> None:
        self.dtype = dtype

    def inside(self) -> contextlib.AbstractContextManager[object]:
        return _ChangingResults(lambda y: y.to(self.dtype).double())


class _ChangingResults(TorchDispatchMode):
    def __init__(self, change: Callable[[torch.Tensor], torch.Tensor]) -> None:
        super().__init__()
        self.change = change

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = func(*args, **kwargs or {})
        is_new = isinstance(y, torch.Tensor) and not func._schema.returns[0].alias_info
        return self.change(y) if is_new and y.dtype == torch.float64 and y.layout == torch.strided else y


class _ChangingTerms(_ChangingResults):
    """Also changes the terms of a loss, which its kernel may store before it takes their mean."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = super().__torch_dispatch__(func, types, args, kwargs)
        names = [one.name for one in func._schema.arguments]
        if "reduction" not in names or "backward" in func._schema.name or not isinstance(y, torch.Tensor) or y.dim():
            return y
        terms = func(args[0], **{**dict(zip(names[1:], args[1:])), **(kwargs or {}), "reduction": NO_REDUCTION})
        return y + (self.change(terms) - terms).mean()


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
        x = x.detach()
        is_given = x.to(torch.complex64 if x.is_complex() else torch.float32) == x
        return torch.where(is_given, x, self.rounded.nudged(x, self.rounded.precision.stored, 0.0))
