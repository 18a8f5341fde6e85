"""Compares one block of a result with its reference, and adds up what was found."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from ..inputs import filled
from ..ops.base import Index
from .rounding import Precision

MARGIN = 8
MIN_ROW_ELEMENTS = 32
MAP_CELLS = (16, 32)


@dataclass
class Tally:
    """Error statistics of one output or gradient, accumulated over its pieces."""

    elements: int
    squared_error: float = 0.0
    squared_reference: float = 0.0
    largest: float = 0.0
    tolerance: float = 0.0
    wrong: int = 0
    not_finite: int = 0
    bounds: list[tuple[int, int]] = field(default_factory=list)  # the wrong elements' first and last index, per dim
    example: dict[str, Any] = field(default_factory=dict)
    largest_error: float = 0.0  # among the wrong elements
    is_zero: bool = False  # the tensor is mathematically zero, so a relatively wide tolerance is expected
    is_whole: bool = False  # the tensor holds whole numbers, so any error is gross
    needed_draws: bool = False  # rounding the result alone did not explain its errors
    sketch: list[float] = field(default_factory=lambda: [0.0, 0.0])  # see `ElementPiece.add_to_sketch`
    skipped: int = 0  # elements that were not compared
    note: str = ""  # why
    layer: int = 0
    name: str = ""  # the tensor's name within that layer
    shape: tuple[int, ...] = ()
    cells: set[tuple[int, int]] = field(default_factory=set)  # those of the map that hold a wrong element

    @property
    def mapped(self) -> list[tuple[int, int]]:
        """The map's two dimensions, the last that are longer than 1, with the count of its cells in each; or none."""
        long = [dim for dim, size in enumerate(self.shape) if size > 1][-2:]
        return [(dim, min(self.shape[dim], most)) for dim, most in zip(long, MAP_CELLS)] if long[1:] else []

    @property
    def map(self) -> dict[str, Any] | None:
        if not self.cells:
            return None
        (down, rows), (across, columns) = self.mapped
        marks = ["".join(".#"[(y, x) in self.cells] for x in range(columns)) for y in range(rows)]
        return {"dimensions": [down, across], "rows": marks}


@dataclass
class Piece:
    """A block of one result and its reference. It stores errors and tolerances per row, not per element."""

    name: str
    where: tuple[Index, Index]  # the part within the tensor, and the box within the part
    seen: torch.Tensor
    reference: torch.Tensor
    skip: torch.Tensor | None

    def measure(self, precision: Precision) -> None:
        self.unit = precision.result
        error, size = self._errors(), self._rows(self.reference.abs().nan_to_num_(0, 0, 0))
        self.row_error, row_size = error.amax(1), size.amax(1)
        self.norms = [torch.linalg.vector_norm(error), torch.linalg.vector_norm(size), row_size.max()]
        # Winograd and FFT convolutions spread a little error into rows that are exactly zero.
        smallest = max(torch.finfo(self.seen.dtype).tiny * torch.finfo(self.seen.dtype).eps, 2.0**-126)
        floor = (self.norms[2] * precision.summed).clamp_(min=smallest)
        self.row_tolerance = torch.maximum(row_size * precision.result, floor) * MARGIN

    def is_doubtful(self) -> bool:
        """Whether a row fails that a wider tolerance could pass. No tolerance excuses a NaN or an infinity."""
        return bool(((self.row_error > self.row_tolerance) & (self.row_error < math.inf)).any())

    def allow_for(self, drawn: torch.Tensor, factor: float = 1) -> None:
        """Widens the tolerance to cover another draw of the reference, whose departure counts `factor` times."""
        noise = self._rows((drawn - self.reference).abs_().nan_to_num_(0, 0, 0)).amax(1) * factor
        self.row_tolerance = torch.maximum(self.row_tolerance, noise * MARGIN)

    def add_to(self, tally: Tally) -> None:
        excess = (self.row_error - self.row_tolerance).max()
        error, reference, largest, tolerance, excess = torch.stack(
            [*self.norms, self.row_tolerance.max(), excess]
        ).tolist()
        tally.squared_error += error * error
        tally.squared_reference += reference * reference
        tally.largest, tally.tolerance = max(tally.largest, largest), max(tally.tolerance, tolerance)
        if excess > 0:
            self._locate(tally)

    def _locate(self, tally: Tally) -> None:
        errors = self._errors()
        bad = errors > self.row_tolerance[:, None]
        first = int(bad.flatten().byte().argmax())
        shape = self.seen.shape
        local = [first // math.prod(shape[dim + 1 :]) % size for dim, size in enumerate(shape)]
        origin = [sum(index[dim].start or 0 for index in self.where if dim < len(index)) for dim in range(len(shape))]
        tally.wrong += int(bad.sum())
        tally.not_finite += int(errors.isinf().sum())
        tally.largest_error = max(tally.largest_error, float(errors.masked_fill(~bad, 0).max()))
        seen, expected = (float(values[tuple(local)]) for values in (self.seen, self.reference))
        digits = next((n for n in range(4, 17) if f"{seen:.{n - 1}g}" != f"{expected:.{n - 1}g}"), 17)
        tally.example = tally.example or {
            "index": [start + place for start, place in zip(origin, local)],
            "seen": f"{seen:.{digits}g}",
            "expected": f"{expected:.{digits}g}",
            "tolerance": float(self.row_tolerance[first // errors.shape[1]]),
            "nearby_error": min(float(self.row_error.max()), torch.finfo(torch.float64).max),
        }
        _mark(tally, bad.view(shape), origin)
        bounds = []
        for dim, start in enumerate(origin):
            hit = bad.view(math.prod(shape[:dim]), shape[dim], -1).any(2).any(0).nonzero()
            bounds.append((start + int(hit[0]), start + int(hit[-1])))
        tally.bounds = [(min(a, c), max(b, d)) for (a, b), (c, d) in zip(bounds, tally.bounds or bounds)]

    def _errors(self) -> torch.Tensor:
        """Returns absolute errors, as rows: 0 where both are the same NaN or infinity, inf where only one is."""
        seen, reference = self.seen.to(torch.float64, memory_format=torch.contiguous_format), self.reference
        overflowed = (reference * (1 + MARGIN * self.unit)).to(self.seen.dtype)
        agree = (seen.isnan() & reference.isnan()) | (self.seen.isinf() & (self.seen == overflowed))
        if self.skip is not None:
            agree |= self.skip
        return self._rows((seen - reference).abs_().nan_to_num_(math.inf, math.inf).masked_fill_(agree, 0))

    @staticmethod
    def _rows(values: torch.Tensor) -> torch.Tensor:
        width = 1
        for size in reversed(values.shape):
            if width < MIN_ROW_ELEMENTS:
                width *= size
        return values.contiguous().view(-1, width)


def _mark(tally: Tally, bad: torch.Tensor, origin: list[int]) -> None:
    if tally.mapped:
        (down, rows), (across, columns) = tally.mapped
        y, x = bad.movedim((down, across), (0, 1)).reshape(bad.shape[down], bad.shape[across], -1).any(2).nonzero().T
        y, x = (y + origin[down]) * rows // tally.shape[down], (x + origin[across]) * columns // tally.shape[across]
        counts = torch.bincount(y * columns + x)
        tally.cells.update(divmod(cell, columns) for cell in counts.nonzero().flatten().tolist())


class ElementPiece(Piece):
    """A piece of an operator's result. That may jump, as floor does, so a draw excuses only the elements it moves."""

    def measure(self, precision: Precision) -> None:
        self.is_whole, self.excused, self.note = not self.seen.is_floating_point(), 0.0, ""
        if self.is_whole:  # compared before they are converted, since float64 holds only 53 bits
            self.differs = self.seen != self.reference
            self.seen, self.reference = self.seen.double(), self.reference.double()
        super().measure(precision)
        if self.is_whole:
            self.row_tolerance = torch.zeros_like(self.row_tolerance)

    def is_doubtful(self) -> bool:
        return bool((self.row_error > self.row_tolerance).any())

    def allow_for(self, drawn: torch.Tensor, factor: float = 1) -> None:
        drawn, errors = drawn.double(), self._errors().view(self.seen.shape)
        is_at_edge = drawn.isfinite() != self.reference.isfinite()  # of the operator's domain
        is_at_edge |= drawn.isnan() & self.seen.isnan() | drawn.isinf() & (drawn == self.seen)  # x / 0, with x near 0
        noise = (drawn - self.reference).abs_().nan_to_num_(0, 0, 0) * (factor * MARGIN)
        if 4 * int((noise > self.norms[2]).sum()) > noise.numel():  # the whole result is what cancelling left over
            noise = noise.max()
        is_at_edge |= self.seen.isinf() & (noise > self.reference.abs())  # of a pole, which rounding may hit
        excused, largest = is_at_edge | (errors <= noise), float(self.norms[2])
        self.excused = max(self.excused, float(errors.masked_fill(~excused, 0).nan_to_num_(0, largest).max()))
        if not largest and bool((excused & errors.isinf()).any()):  # no tolerance can be wide beside only zeros
            self.note = "a step may overflow, so values that are not finite were not compared"
        self.skip = excused if self.skip is None else self.skip | excused
        self.row_error = self._rows(errors.masked_fill(excused, 0)).amax(1)

    def add_to(self, tally: Tally) -> None:
        super().add_to(tally)
        tally.tolerance, tally.is_whole = max(tally.tolerance, self.excused), self.is_whole
        tally.note = tally.note or self.note

    def add_to_sketch(self, tally: Tally) -> None:
        """Adds to two sums with fixed weights: of the reference's finite values, and of the others."""
        weights = filled(f"sketch {self.where}", self.seen.shape, torch.float64, self.seen.device.type)
        finite = self.reference.nan_to_num(0, 0, 0)
        for place, values in enumerate((finite, (self.reference - finite).nan_to_num_(1, 2, 3))):
            tally.sketch[place] += float((values * weights).sum())

    def _errors(self) -> torch.Tensor:
        if not self.is_whole:
            return super()._errors()
        wrong = self.differs if self.skip is None else self.differs & ~self.skip
        return self._rows((self.seen - self.reference).abs_().clamp_(min=1) * wrong)


class LayerOperatorPiece(ElementPiece):
    """A piece of an operator that is one of our layers. Its rows get the tolerances that the layer's would."""

    def allow_for(self, drawn: torch.Tensor, factor: float = 1) -> None:
        super().allow_for(drawn, factor)
        if not self.is_whole:
            Piece.allow_for(self, drawn, factor)
