"""The one comparison of values. Layers, operators, compiled graphs, ONNX models and a program's calls all use it.

It takes what was seen, the exact values, and witnesses: other valid evaluations, which show how far rounding can move
a result. Each element ends in one of three states:

- right: it is within a tolerance that is tight enough to mean something.
- undecided: an allowance leaves it out, or only a very wide tolerance explains it.
- wrong: nothing explains it.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch

from ..ops.base import Index, Scope, Tensors, boxes
from .reference import are_finite, as_real, widened
from .rounding import Precision
from .verdict import TOO_WIDE, Tally, count_of

MARGIN = 8  # a tolerance is this many times the error that rounding was seen or is known to cause
NORM_MARGIN = 4  # the same for the norm of the errors. Healthy compiled gradients reach 1.4 times eager's
WEAK_TOLERANCE = 0.2  # of the largest value. A wider tolerance decides nothing
MIN_ROW_ELEMENTS = 32
BLOCKS_IN_A_TILE = 4  # a block's errors need several tensors of its size
FLOAT64_NOISE = 2.0**-50  # the relative error of the exact values themselves

MAY_JUMP = "some values differ, but rounding can explain that"
FEWER_DRAWS = "some values differ a little, and the call is too large to tell whether rounding explains that"
MAY_OVERFLOW = "a step may overflow or leave its domain, so values that are not finite were not compared"

# Takes a result's name, its values and its exact values. Yields reasons, each with the elements that it leaves out.
Allowances = Callable[[str, torch.Tensor, torch.Tensor], Iterable[tuple[str, torch.Tensor]]]


class Witness(NamedTuple):
    """Another valid evaluation of some of the results."""

    values: Tensors
    margin: float = MARGIN  # an error may be this many times the witness's own
    decides: bool = True  # if False, what it explains is undecided, however small the error is
    rounds_result: bool = False  # a part of its error is then one that the least tolerance allows for anyway


class Checkpoint(NamedTuple):
    """A place between costly witnesses. The rest are skipped only if some value is wrong whatever they show."""

    luck: float  # the rest might reach this many times as far as those so far


class Comparison:
    """Compares results with their exact values, which may come in parts, and keeps a tally for each result."""

    def __init__(self, seen: Tensors, precision: Precision, scope: Scope, block_elements: int = 2**62) -> None:
        self.seen, self.precision, self.scope, self.block_elements = seen, precision, scope, block_elements
        self.tallies = {name: Tally(name, tuple(as_real(values).shape)) for name, values in seen.items()}
        self._is_costly = False  # its witnesses have come to a checkpoint

    def add(
        self,
        exact: Tensors,
        witnesses: Iterable[Witness | Checkpoint],
        allowances: Allowances = lambda *_: (),
        index: dict[str, Index] | None = None,
    ) -> Comparison:
        """`index` places a part in the whole results. A witness is computed only while some error is unexplained."""
        blocks = [block for name in exact for block in self._blocks(name, exact[name], allowances, index or {})]
        doubtful = [block for block in blocks if block.is_doubtful()]
        for block in doubtful:
            block.tally.needed_witnesses = True
            if self._is_costly and block.is_like_known_errors():
                block.excused = block.most_explained(1)
        if doubtful := [block for block in doubtful if block.excused is None]:
            self._explain(doubtful, exact, witnesses)
        for block in blocks:
            block.count()
        return self

    def _explain(self, doubtful: list[_Block], exact: Tensors, witnesses: Iterable[Witness | Checkpoint]) -> None:
        for witness in witnesses:
            if isinstance(witness, Checkpoint):
                self._is_costly = True
                if wrong := {block.tally.name for block in doubtful if block.is_far_off(witness.luck)}:
                    for block in doubtful:  # in a result that is wrong anyway, luck can only change the count
                        block.excused = block.most_explained(1 if block.tally.name in wrong else witness.luck)
                    return
                continue
            for block in doubtful:
                values = witness.values.get(block.tally.name)
                if values is not None and values.shape == exact[block.tally.name].shape:
                    block.explain(as_real(values)[block.box].to(block.exact), witness)
            if not (doubtful := [block for block in doubtful if block.is_doubtful()]):
                return

    def _blocks(
        self, name: str, exact: torch.Tensor, allowances: Allowances, index: dict[str, Index]
    ) -> Iterable[_Block]:
        tally, part = self.tallies[name], index.get(name, ())
        seen, left_out = self.seen[name][part], None
        for reason, mask in allowances(name, seen, exact):
            mask = mask[..., None].expand(*mask.shape, 2) if seen.is_complex() else mask
            if count := int((mask if left_out is None else mask & ~left_out).sum()):
                tally.undecided[reason] += count
                left_out = mask if left_out is None else mask | left_out
        seen, exact = as_real(seen), as_real(widened(exact))
        for box in boxes(exact.shape, self.block_elements) if exact.numel() else ():
            yield _Block(self, tally, (part, box), seen[box], exact[box], None if left_out is None else left_out[box])


class _Block:
    """A block of one result, seen as rows. It keeps one error and one tolerance for each row, until it needs more."""

    def __init__(
        self,
        comparison: Comparison,
        tally: Tally,
        place: tuple[Index, Index],
        seen: torch.Tensor,
        exact: torch.Tensor,
        left_out: torch.Tensor | None,
    ) -> None:
        self.tally, (self.part, self.box), self.seen, self.left_out = tally, place, seen, left_out
        self.precision, self.exact = comparison.precision, exact.double()
        tally.is_whole = not seen.is_floating_point()
        self.differs = seen != exact if tally.is_whole else None  # float64 holds only 53 bits of a whole number
        self.unit = 0.0 if tally.is_whole else self.precision.result
        self.scope = "element" if tally.is_whole and comparison.scope == "row" else comparison.scope

        self.is_finite = left_out is None  # until the norms show otherwise. It spares many passes over the block
        self._measure()
        if self.is_finite and not math.isfinite(self.error_norm + self.norm):
            self.is_finite = False
            self._measure()
        if not tally.is_whole:  # Winograd and FFT convolutions spread a little error into rows that are exactly zero
            limits = torch.finfo(seen.dtype)
            floor = max(self.largest * self.precision.summed, limits.tiny * limits.eps, 2.0**-126)
            self.least_tolerance.clamp_(min=floor * MARGIN)
        self.tolerance = self.least_tolerance
        self.reach = 0.0  # the most that a witness allowed any element, apart from rounding its result
        self.is_near_edge = False  # a witness was finite where the exact value is not, or the reverse
        self.excused: float | None = None  # errors up to this size are undecided, since witnesses were skipped

    def _measure(self) -> None:
        errors, sizes = self._errors(), _rows(self.exact.abs())
        sizes = sizes if self.is_finite else sizes.nan_to_num_(0, 0, 0)
        self.error, row_size = errors.amax(1, keepdim=True), sizes.amax(1, keepdim=True)
        figures = [torch.linalg.vector_norm(errors), torch.linalg.vector_norm(sizes), row_size.max()]
        self.error_norm, self.norm, self.largest = torch.stack(figures).tolist()
        self.least_tolerance = row_size.mul_(self.unit * MARGIN)

    def is_doubtful(self) -> bool:
        """Whether an error is left that a witness could explain. In a layer's rows, none explains a NaN or an inf."""
        return bool(self.doubts().any())

    def doubts(self) -> torch.Tensor:
        is_over = self.error > self.tolerance
        return is_over & (self.error < math.inf) if self.scope == "row" else is_over

    def most_explained(self, luck: float) -> float:
        """The largest error that the skipped witnesses might explain. One element's luck says too little for that."""
        if self.is_near_edge and bool((self.doubts() & self.error.isinf()).any()):
            return math.inf
        least = float(self.least_tolerance.max())
        most = luck * max(least, self.reach) if self.scope == "row" else least + luck * self.reach
        return max(most, self.tally.widest_tolerance)

    def is_far_off(self, luck: float) -> bool:
        return bool(((self.error > self.tolerance) & (self.error > self.most_explained(luck))).any())

    def is_like_known_errors(self) -> bool:
        """Whether its result is wrong already, by about as much as this block may be."""
        return bool(self.tally.wrong) and float(self.error.max()) <= 2 * self.tally.largest_error

    def explain(self, values: torch.Tensor, witness: Witness) -> None:
        """Widens the tolerance by how far a witness lies from the exact values. It is infinite where none applies."""
        values, exact, seen = _rows(values), _rows(self.exact), _rows(self.seen)
        noise = (values - exact).abs_().nan_to_num_(0, 0, 0)
        if self.scope == "row":
            self.tolerance = torch.maximum(self.tolerance, noise.amax(1, keepdim=True) * witness.margin)
            self.reach = float(self.tolerance.max())
            return
        if self.error.shape != exact.shape:
            self.error = self._errors()
        is_at_edge = torch.zeros_like(exact, dtype=torch.bool)  # of the operator's domain, or of the dtype's range
        if not (is_finite := self.is_finite and are_finite([values])):
            is_at_edge = values.isfinite() != exact.isfinite()
            self.is_near_edge |= bool(is_at_edge.any())
            is_at_edge |= values.isnan() & seen.isnan() | values.isinf() & (values == seen)
        if self.scope == "tensor":
            is_at_edge |= ~seen.isfinite() & (exact.isfinite() & ~values.isfinite()).any()  # an overflow spreads
            is_near = self.error.nan_to_num(0, 0).norm() <= NORM_MARGIN * noise.norm().clamp(min=self.unit * self.norm)
            reach = noise.max().clamp(min=self.unit * self.largest) * witness.margin * is_near
            if not witness.decides and noise.max() > MARGIN * self.largest:  # only rounding errors are left of it
                reach = self.error.nan_to_num(0, 0)
        else:
            reach = noise * witness.margin
            most = float(reach.max())
            beyond = float((reach - self.least_tolerance).max()) if witness.rounds_result else most
            self.reach = max(self.reach, beyond)
            if most > self.largest and 4 * count_of(reach > self.largest) > reach.numel():
                reach = reach.max()  # the whole result is what cancelling left over
            if not is_finite:
                is_at_edge |= seen.isinf() & (reach > exact.abs())  # rounding may hit a pole
        is_in_reach = self.error <= reach
        is_explained = (self.error > self.tolerance) & (is_in_reach | is_at_edge)
        decides = is_in_reach & (witness.decides and not self.tally.is_whole)
        self.tolerance = torch.where(is_explained, torch.where(decides, reach, math.inf), self.tolerance)

    def count(self) -> None:
        """Adds the block's elements to its tally."""
        figures = [self.tolerance.nan_to_num(0, 0).max(), (self.error > self.tolerance).any()]
        (widest, is_wrong), tally, largest = torch.stack(figures).tolist(), self.tally, self.largest
        tally.squared_error += self.error_norm * self.error_norm
        tally.squared_exact += self.norm * self.norm
        tally.largest, tally.widest_tolerance = max(tally.largest, largest), max(tally.widest_tolerance, widest)
        # Beside values that are mathematically zero, every tolerance is wide. Near a pole, an element's is wide anyway.
        is_by_element = self.scope != "row" and self.tolerance is not self.least_tolerance
        noise = float(self.error.nan_to_num(0, 0).max()) if is_by_element else widest
        is_zero = tally.cancels or largest * self.precision.stored <= noise * FLOAT64_NOISE
        too_wide = math.inf if is_zero else WEAK_TOLERANCE * largest
        if not is_wrong and widest <= too_wide and self.tolerance is self.least_tolerance:
            return
        errors, shape = self._errors(), self.seen.shape
        wrong = errors > self.tolerance
        undecided = {}
        if max(float(self.tolerance.max()), float(self.least_tolerance.max())) >= too_wide:
            needed = torch.where(errors <= self.least_tolerance, self.least_tolerance, self.tolerance)
            needed.masked_fill_(wrong if self.left_out is None else wrong | _rows(self.left_out), 0)
            undecided[MAY_OVERFLOW] = needed.isinf() & errors.isinf()
            undecided[MAY_JUMP] = needed.isinf() & errors.isfinite()
            undecided[TOO_WIDE] = needed.isfinite() & (needed > too_wide)
        if self.excused is not None:
            undecided[FEWER_DRAWS] = wrong & (errors <= self.excused)
            is_wrong = bool((wrong := wrong & ~undecided[FEWER_DRAWS]).any())
        tally.undecided.update({reason: count for reason, mask in undecided.items() if (count := count_of(mask))})
        if is_wrong:
            cuts = (self.part, self.box)
            origin = [sum(cut[dim].start or 0 for cut in cuts if dim < len(cut)) for dim in range(len(shape))]
            tolerances = self.tolerance.expand_as(errors).reshape(shape)
            tally.add_wrong(origin, wrong.view(shape), self.seen, self.exact, errors.view(shape), tolerances)

    def _errors(self) -> torch.Tensor:
        """Returns absolute errors, as rows: 0 where both are the same NaN or infinity, inf where only one is."""
        seen = self.seen.to(torch.float64, memory_format=torch.contiguous_format)
        errors = (seen - self.exact).abs_()
        if self.is_finite and self.differs is None:
            return _rows(errors)
        errors.nan_to_num_(math.inf, math.inf)
        if self.differs is None:
            overflowed = (self.exact * (1 + MARGIN * self.unit)).to(self.seen.dtype)
            agree = (seen.isnan() & self.exact.isnan()) | (self.seen.isinf() & (self.seen == overflowed))
        else:
            errors, agree = errors.clamp_(min=1), ~self.differs
        return _rows(errors.masked_fill_(agree if self.left_out is None else agree | self.left_out, 0))


def _rows(values: torch.Tensor) -> torch.Tensor:
    width = 1
    for size in reversed(values.shape):
        if width < MIN_ROW_ELEMENTS:
            width *= size
    return values.contiguous().view(-1, width)
