"""Estimates the effect of rounding on a case, by perturbing its reference wherever a kernel may round."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from . import large_tensors

# Relative errors of one rounding. TF32 may truncate, which doubles its error.
HALF_UNITS = {torch.float16: 2.0**-11, torch.bfloat16: 2.0**-8}
TF32_UNIT = 2.0**-10
_PARTS = {torch.complex64: torch.float32, torch.complex128: torch.float64}
# float32 and float64 results come from several roundings, and from sums of up to a million terms.
ROUNDINGS_IN_A_VALUE = 8
ROUNDINGS_IN_A_SUM = 256
FLOAT64_UNIT = 2.0**-53
LONGEST_FLOAT64_SUM = 2**22  # terms. With more, one rounding to float32 could pass for the error of the sum
FLOAT16_UNDERFLOW = 2.0**-25
PARTIAL_SUM = 0.25  # the typical error of one addition, relative to the largest rounding error of the total
PERIOD = 1_048_573  # of the errors in a large tensor. It is a prime, so that no two rows get the same ones
KINK_WIDTH = 8  # a ReLU input within this many rounding errors of zero may get either sign


def autocast_unit(autocast: str) -> float:
    """The relative error of one rounding to the dtype of the `autocast` setting, or 0 if that is off."""
    return HALF_UNITS.get(getattr(torch, autocast, None), 0.0)


@dataclass(frozen=True)
class Precision:
    wide: float  # the relative error of a value that kernels keep in float32 or better
    stored: float  # the relative error of a value in the case's own precision
    summed: float  # the relative error of a sum in float32 or better
    underflow: float = 0.0  # an absolute error

    @property
    def result(self) -> float:
        return max(self.stored, self.summed)

    @classmethod
    def of(cls, dtypes: set[torch.dtype], tf32: bool, least_unit: float = 0.0) -> Precision:
        dtypes = {_PARTS.get(dtype, dtype) for dtype in dtypes}
        unit = FLOAT64_UNIT if dtypes == {torch.float64} else 2.0**-24
        units = [unit * ROUNDINGS_IN_A_VALUE, least_unit, *(HALF_UNITS.get(dtype, 0.0) for dtype in dtypes)]
        if tf32 and dtypes == {torch.float32}:
            units.append(TF32_UNIT)
        underflow = FLOAT16_UNDERFLOW if torch.float16 in dtypes or least_unit else 0.0
        return cls(units[0], max(units), unit * ROUNDINGS_IN_A_SUM, underflow)

    def with_sums_of(self, terms: int) -> Precision:
        """float64 has no wider type to add in. Equal terms all round the same way, so their errors do not cancel."""
        error = FLOAT64_UNIT * min(terms, LONGEST_FLOAT64_SUM) * PARTIAL_SUM
        return replace(self, stored=max(self.stored, error))


class Around(NamedTuple):
    """What a witness does around a call of torch's own, inside which nothing can be marked."""

    argument: Callable[[torch.Tensor], torch.Tensor] = lambda x: x
    gradient: Callable[[torch.Tensor], torch.Tensor] = lambda x: x  # for one that flows into the call
    context: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext  # for both passes


class Exact:
    """References call these methods wherever a correct kernel may round. This class does not round; `Rounded` does."""

    around = Around()

    def given(self, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        """Marks an input whose original dtype was `dtype`."""
        return x

    def wide(self, x: torch.Tensor) -> torch.Tensor:
        """Marks a value that stays in float32 or better."""
        return x

    def stored(self, x: torch.Tensor) -> torch.Tensor:
        """Marks a value that, like its gradient, may be stored in the case's precision."""
        return x

    def stored_unless_fused(self, x: torch.Tensor) -> torch.Tensor:
        return x

    def scattered(self, x: torch.Tensor, terms: float) -> torch.Tensor:
        """Marks a value whose gradient may be accumulated from `terms` terms in the case's precision."""
        return x

    def misplaced(self, x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        """Marks a value whose gradient goes to indices that were computed from numbers of size `scale`."""
        return x

    def through_stored(self, x: torch.Tensor, stored: torch.Tensor) -> torch.Tensor:
        """Marks a value whose gradient a kernel makes from `stored`, after that was rounded to the case's precision."""
        return x

    def recomputed(self, left: torch.Tensor, right: torch.Tensor, product: torch.Tensor) -> torch.Tensor | None:
        """Returns how far the backward pass's own `left @ right` may be from `product`; None if it reuses that."""
        return None

    def approximated(self, x: torch.Tensor, instead: Callable[[], torch.Tensor]) -> torch.Tensor:
        """Marks a value for which a kernel computes something near it by design."""
        return x

    def result(self, x: torch.Tensor) -> torch.Tensor:
        return x

    def tanh(self, x: torch.Tensor) -> torch.Tensor:
        return x.tanh()

    def sigmoid(self, x: torch.Tensor) -> torch.Tensor:
        return x.sigmoid()

    def relu(self, x: torch.Tensor) -> torch.Tensor:
        return torch.where(x <= 0, x.new_zeros(()), x)

    def across_step(self, x: torch.Tensor, scale: float | torch.Tensor) -> torch.Tensor:
        """Marks a value at whose integers a result is discontinuous. It was computed from numbers of size `scale`."""
        return x


class Rounded(Exact):
    """Injects new random rounding errors at every call. The generator is seeded, so runs repeat."""

    def __init__(self, precision: Precision, fused: bool, device: str) -> None:
        self.precision, self.fused = precision, fused
        self.generator = torch.Generator(device).manual_seed(0)

    def given(self, x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
        is_narrowed = HALF_UNITS.get(dtype, 0.0) < self.precision.stored  # by autocast or TF32
        return self.stored(x) if is_narrowed else self.wide(x)

    def wide(self, x: torch.Tensor) -> torch.Tensor:
        return _Nudge.apply(x, self, self.precision.wide, self.precision.wide, 0.0)

    def stored(self, x: torch.Tensor) -> torch.Tensor:
        return _Nudge.apply(x, self, self.precision.stored, self.precision.stored, self.precision.underflow)

    def stored_unless_fused(self, x: torch.Tensor) -> torch.Tensor:
        forward = self.precision.wide if self.fused else self.precision.stored
        return _Nudge.apply(x, self, forward, self.precision.stored, self.precision.underflow)

    def scattered(self, x: torch.Tensor, terms: float) -> torch.Tensor:
        return _Nudge.apply(x, self, 0.0, self.precision.stored * terms**0.5 * PARTIAL_SUM, 0.0)

    def misplaced(self, x: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
        """A few draws cannot visit every index that rounding may reach, once that is more than the next one."""
        if x.requires_grad and bool((scale * self.precision.stored > 1).any()):
            x = x.clone()
            x.register_hook(lambda gradient: gradient + self._uniform(gradient) * gradient.abs().max())
        return x

    def through_stored(self, x: torch.Tensor, stored: torch.Tensor) -> torch.Tensor:
        """Rounds to a grid at a random place. Close values then get close errors, which add up and do not cancel."""
        mantissa, _ = torch.frexp(stored.detach().nan_to_num())
        steps = mantissa / self.precision.stored + self._uniform(mantissa.new_empty(()))
        return _with_slope(x.detach(), x, 1 + 2 * self.precision.stored * (steps.round() - steps))

    def recomputed(self, left: torch.Tensor, right: torch.Tensor, product: torch.Tensor) -> torch.Tensor | None:
        """The terms may cancel, so the error follows from their size as well as from the product's."""
        if not self.fused:
            return None
        left, right = left.detach(), right.detach()
        terms = (left.square() @ right.square()).sqrt_().mul_(left.shape[-1] ** 0.5 * PARTIAL_SUM)
        size = terms.maximum(product.detach().abs()).nan_to_num_(0, 0, 0)
        return self._uniform(size) * size * (self.precision.wide / ROUNDINGS_IN_A_VALUE)

    def approximated(self, x: torch.Tensor, instead: Callable[[], torch.Tensor]) -> torch.Tensor:
        return instead()

    def result(self, x: torch.Tensor) -> torch.Tensor:
        return _Nudge.apply(x, self, self.precision.result, self.precision.result, self.precision.underflow)

    def tanh(self, x: torch.Tensor) -> torch.Tensor:
        """Kernels compute the derivative from the rounded output, which matters where tanh saturates."""
        y = self.stored(x.detach().tanh())
        return _with_slope(y, x, 1 - y * y)

    def sigmoid(self, x: torch.Tensor) -> torch.Tensor:
        y = self.stored(x.detach().sigmoid())
        return _with_slope(y, x, y * (1 - y))

    def relu(self, x: torch.Tensor) -> torch.Tensor:
        """Flips the derivative between 0 and 1 wherever rounding could change the sign of `x`."""
        value = x.detach()
        unsure = value.abs() < KINK_WIDTH * self.precision.result * value.square().mean().sqrt()
        return _with_slope(super().relu(value), x, (value > 0) ^ unsure)

    def across_step(self, x: torch.Tensor, scale: float | torch.Tensor) -> torch.Tensor:
        """Moves a value within rounding error of an integer to the other side of it; an exact one to either side."""
        gap, width = x.detach().round() - x.detach(), self.precision.stored * scale
        moved = torch.where(gap == 0, self._uniform(x) * width, 2 * gap)
        return x + moved * (gap.abs() < width)

    def nudged(self, x: torch.Tensor, unit: float, underflow: float) -> torch.Tensor:
        x = self._uniform(x).mul_(unit).add_(1).mul_(x)
        return x.add_(self._uniform(x), alpha=underflow) if underflow else x

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        """`like` may be on another device than the generator: a GPU case has a reference on the CPU."""
        if large_tensors.is_large(like) and like.numel() > PERIOD:
            whole, period = large_tensors.empty(like, like.dtype), self._uniform(like.new_empty(PERIOD))
            for piece in whole.view(-1).split(PERIOD):
                piece.copy_(period[: len(piece)])
            return whole
        drawn = like.new_empty(like.shape, device=self.generator.device).uniform_(-1, 1, generator=self.generator)
        return drawn.to(like.device)


def _with_slope(value: torch.Tensor, x: torch.Tensor, slope: torch.Tensor) -> torch.Tensor:
    return value + torch.where(x.isfinite(), x - x.detach(), 0) * slope


class _Nudge(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: torch.Tensor, rounded: Rounded, forward: float, backward: float, underflow: float
    ) -> torch.Tensor:
        context.rounded, context.errors = rounded, (backward, underflow)
        return rounded.nudged(x, forward, underflow)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        return context.rounded.nudged(gradient, *context.errors), None, None, None, None
