"""Finds the elements that have no single right value, because the case's own numbers are tied or not finite."""

from __future__ import annotations

import functools
import math

import torch

from ..ops.base import Tensors
from .reference import OWN, Observed, are_finite, is_inexact, widened

TIE_MARGIN = 8  # times the rounding error of a sum
HEADROOM = 2**10  # a result this near float32's largest value comes from terms that may be past it


class Edges:
    """It is asked only where a result and its reference differ in being finite, so a usual case pays little."""

    def __init__(self, layer: Observed, exact: Tensors) -> None:
        self.layer, self.exact, self.note = layer, exact, ""

    def undefined(self, name: str, seen: torch.Tensor, reference: torch.Tensor) -> torch.Tensor | None:
        """Returns a mask of the elements that cannot be compared, and sets `note`; or None."""
        is_choice = self.layer.op.only_selects and name.startswith("grad_")  # among equal infinities, any is right
        if "grid" in self.layer.tensors and not self.layer.tensors["grid"].isfinite().all():
            self.note = "a coordinate is not finite, so no pixel is the right one"
            return torch.ones_like(seen, dtype=torch.bool)
        if not is_inexact(seen) or (not is_choice and bool(seen.isfinite().all() & reference.isfinite().all())):
            return None
        unequal = (seen != reference) & ~(seen.isnan() & reference.isnan())
        if self._is_spoiled_by_an_input and (name.startswith("grad_") or not self.layer.op.only_selects):
            if not name.startswith("grad_") and self._has_nan_that_must_show and bool(seen.isfinite().all()):
                return None
            self.note = "an input is not finite, and kernels differ in where that shows"
            found = unequal if is_choice else unequal & ~(seen.isfinite() & reference.isfinite())
        elif not is_choice and self._overflows(seen.dtype):
            self.note = "the right results are too large for the dtype, so any NaN is the case's own overflow"
            found = unequal & ~seen.isfinite() & (seen != reference.to(seen.dtype))
            if self.layer.op.is_pointwise and not name.startswith("grad_"):
                found &= self._may_overflow_alone(seen.dtype, reference)
        elif seen.is_complex():
            self.note = "kernels differ in whether a complex value that is not finite holds inf or NaN"
            found = ~seen.isfinite() & ~reference.isfinite()
        else:
            return None
        return found if found.any() else None

    def tied(self, name: str, seen: torch.Tensor, reference: torch.Tensor) -> torch.Tensor | None:
        """Any of equal maxima may get the gradient, as long as the inputs of that value get all of it between them."""
        if not name.startswith("grad_") or not self.layer.op.takes_maxima or not seen.numel():
            return None
        unit = TIE_MARGIN * torch.finfo(seen.dtype).eps
        error = (seen - reference).abs()
        if not (error > unit * reference.abs().max()).any():
            return None
        values, which = self.layer.tensors[name.removeprefix("grad_")].detach().double().unique(return_inverse=True)

        def sums(terms: torch.Tensor) -> torch.Tensor:
            return reference.new_zeros(len(values)).index_add_(0, which.flatten(), terms.double().flatten())

        is_kept = sums(seen - reference).abs() <= unit * sums(reference**2 + seen.double() ** 2).sqrt()
        found = (is_kept & (sums(error) > unit * sums(reference.abs())))[which] & (error > 0)
        self.note = "maxima are tied, and the gradient of a tie went to another of its elements"
        return found if found.any() else None

    @functools.cached_property
    def _is_spoiled_by_an_input(self) -> bool:
        """Only for a reference of ours. Any other is the same operator, and a mask is meant to hold -inf."""
        given = [*(x for name, x in self.layer.tensors.items() if name != "mask"), *self.layer.incoming.values()]
        results = {**self.layer.outputs, **self.exact}  # a large case's gradients are checked apart from its outputs
        return self.layer.reference == OWN and not are_finite(results.values()) and not are_finite(given)

    @functools.cached_property
    def _has_nan_that_must_show(self) -> bool:
        """Kernels differ in how far a NaN spreads, but none may lose it. A weight may meet only padding, though."""
        spared = ("mask", "weight") if "padding" in self.layer.args else ("mask",)
        return any(bool(x.isnan().any()) for name, x in self.layer.tensors.items() if name not in spared)

    def _overflows(self, dtype: torch.dtype) -> bool:
        least, most = self._safe_sizes(dtype)
        sizes = [float(x.abs().nan_to_num(0, 0, 0).max()) for x in self.exact.values() if is_inexact(x) and x.numel()]
        return any(size > most or 0 < size < least for size in sizes)

    def _may_overflow_alone(self, dtype: torch.dtype, reference: torch.Tensor) -> torch.Tensor:
        """The elements of a pointwise result whose steps may overflow: its square would, or that of an input."""
        least, most = self._safe_sizes(dtype)
        found = ~((least <= reference.abs()) & (reference.abs() <= math.sqrt(most)))
        for given in self.layer.tensors.values():
            is_large = ~(widened(given.detach()).abs() <= math.sqrt(most))
            fits = given.dim() <= found.dim() and all(a in (1, b) for a, b in zip(given.shape[::-1], found.shape[::-1]))
            found |= is_large if fits else is_large.any()
        return found

    def _safe_sizes(self, dtype: torch.dtype) -> tuple[float, float]:
        """A result too small even for float32 is as telling as a large one: it comes from dividing by one."""
        dtypes = [dtype, *(one.dtype for one in self.layer.outputs.values() if is_inexact(one))]
        most = min(torch.finfo(one).max / (1 if one == torch.float16 else HEADROOM) for one in dtypes)
        return 1 / max(most * HEADROOM, torch.finfo(torch.float32).max), most
