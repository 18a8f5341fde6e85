"""Finds the elements of a layer or operator that have no single right value. They count as undecided."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ..ops.base import Tensors, Uncompared
from .comparison import MARGIN
from .reference import Observed, Part, are_finite, is_inexact, widened

HEADROOM = 2**10  # a result this near float32's largest value comes from terms that may be past it
Found = Iterator[tuple[str, torch.Tensor]]


@dataclass
class Allowances:
    layer: Observed
    is_spelled_out: bool  # the reference is ours, and not the operator itself
    uncompared: Uncompared  # what the op's own record leaves out
    part: Part
    exact: Tensors

    def __call__(self, name: str, seen: torch.Tensor, exact: torch.Tensor) -> Found:
        (reason, masks), op = self.uncompared, self.layer.op
        source = self.layer.tensors.get(name.removeprefix("grad_")) if name.startswith("grad_") else None
        if reason and masks is None:  # as under dropout, the values need only be finite
            yield reason, seen.isfinite() | ~exact.isfinite()
        elif reason and masks and name in masks:
            yield reason, masks[name].expand(self.layer.results()[name].shape)[self.part.index.get(name, ())]
        if source is not None and op.scope == "element" and self._has_nan_output:
            undefined = exact.isnan() | seen.isnan() | source.isnan()
            yield "an output is NaN, so its gradient means nothing", undefined & _differ(seen, exact)
        if is_inexact(seen):
            yield from self._not_finite(seen, exact, source is not None)
        if source is not None and op.takes_maxima and seen.numel():
            yield from _tied(seen, exact, source)

    def _not_finite(self, seen: torch.Tensor, exact: torch.Tensor, is_gradient: bool) -> Found:
        op = self.layer.op
        is_choice = op.only_selects and is_gradient  # among equal infinities, any may get the gradient
        if not is_choice and are_finite([seen, exact]):
            return
        if self._has_input_that_spreads and (is_gradient or not op.only_selects):
            if is_gradient or not self._has_nan_that_must_show or not seen.isfinite().all():
                found = _differ(seen, exact) & (is_choice | ~(seen.isfinite() & exact.isfinite()))
                yield "an input is not finite, and kernels differ in where that shows", found
        elif not is_choice and self._overflows(seen.dtype):
            found = _differ(seen, exact) & ~seen.isfinite() & (seen != exact.to(seen.dtype))
            if op.is_pointwise and not is_gradient:
                found &= self._may_overflow_alone(seen.dtype, exact)
            yield "the right results are too large for the dtype, so any NaN is the case's own overflow", found
        elif seen.is_complex():
            found = ~seen.isfinite() & ~exact.isfinite()
            yield "kernels differ in whether a complex value that is not finite holds inf or NaN", found

    @functools.cached_property
    def _has_nan_output(self) -> bool:
        return any(bool(values.isnan().any()) for name, values in self.exact.items() if not name.startswith("grad_"))

    @functools.cached_property
    def _has_input_that_spreads(self) -> bool:
        """A kernel may skip a product with zero that our reference computes, or compute one that it skips."""
        layer = self.layer
        given = [*(x for name, x in layer.tensors.items() if name not in layer.op.masks), *layer.incoming.values()]
        results = {**layer.outputs, **self.exact}  # a large case's gradients are checked apart from its outputs
        return self.is_spelled_out and not are_finite(results.values()) and not are_finite(given)

    @functools.cached_property
    def _has_nan_that_must_show(self) -> bool:
        """Kernels differ in how far a NaN spreads, but none may lose it."""
        spared = self.layer.op.masks + self.layer.op.may_meet_only_padding
        return any(bool(x.isnan().any()) for name, x in self.layer.tensors.items() if name not in spared)

    def _overflows(self, dtype: torch.dtype) -> bool:
        least, most = self._safe_sizes(dtype)
        sizes = [float(x.abs().nan_to_num(0, 0, 0).max()) for x in self.exact.values() if is_inexact(x) and x.numel()]
        return any(size > most or 0 < size < least for size in sizes)

    def _may_overflow_alone(self, dtype: torch.dtype, exact: torch.Tensor) -> torch.Tensor:
        """The elements of a pointwise result whose steps may overflow: its square would, or that of an input."""
        least, most = self._safe_sizes(dtype)
        found = ~((least <= exact.abs()) & (exact.abs() <= math.sqrt(most)))
        for given in self.part.of(self.layer.tensors).values():
            is_large = ~(widened(given.detach()).abs() <= math.sqrt(most))
            fits = given.dim() <= found.dim() and all(a in (1, b) for a, b in zip(given.shape[::-1], found.shape[::-1]))
            found |= is_large if fits else is_large.any()
        return found

    def _safe_sizes(self, dtype: torch.dtype) -> tuple[float, float]:
        """A result that is too small even for float32 counts too, since it comes from dividing by a large one."""
        dtypes = [dtype, *(output.dtype for output in self.layer.outputs.values() if is_inexact(output))]
        most = min(torch.finfo(kind).max / (1 if kind == torch.float16 else HEADROOM) for kind in dtypes)
        return 1 / max(most * HEADROOM, torch.finfo(torch.float32).max), most


def _differ(seen: torch.Tensor, exact: torch.Tensor) -> torch.Tensor:
    return (seen != exact) & ~(seen.isnan() & exact.isnan())


def _tied(seen: torch.Tensor, exact: torch.Tensor, source: torch.Tensor) -> Found:
    """Any of equal maxima may get the gradient, as long as the inputs of that value get all of it between them."""
    unit, error = MARGIN * torch.finfo(seen.dtype).eps, (seen - exact).abs()
    if not (error > unit * exact.abs().max()).any():
        return
    values, which = source.detach().double().unique(return_inverse=True)

    def sums(terms: torch.Tensor) -> torch.Tensor:
        return exact.new_zeros(len(values)).index_add_(0, which.flatten(), terms.double().flatten())

    is_kept = sums(seen - exact).abs() <= unit * sums(exact**2 + seen.double() ** 2).sqrt()
    found = (is_kept & (sums(error) > unit * sums(exact.abs())))[which] & (error > 0)
    yield "maxima are tied, and the gradient of a tie went to another of its elements", found
