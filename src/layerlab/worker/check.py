"""Compares every element of every output and gradient with the reference.

Each row of a tensor has its own tolerance: MARGIN times what rounding does to that row. Rounding the
result is always allowed for. Only where that is not enough is the reference run again with rounding
errors in it, to see how much the case's conditioning magnifies them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import torch

from .device import Device
from .ops.base import Index, Tensors, boxes
from .reference import Observed, Part, parts
from .rounding import Exact, Precision, Rounded

MARGIN = 8
MAX_DRAWS = 10  # a single draw can be small by luck
MIN_ROW_ELEMENTS = 32
WEAK_TOLERANCE = 0.2  # of the tensor's largest value


@dataclass
class Tally:
    """What is known of one tensor, over all its pieces."""

    elements: int
    squared_error: float = 0.0
    squared_reference: float = 0.0
    largest: float = 0.0
    tolerance: float = 0.0
    wrong: int = 0
    not_finite: int = 0
    bounds: list[tuple[int, int]] = field(default_factory=list)  # of the wrong elements, inclusive
    example: dict[str, Any] = field(default_factory=dict)


def check(layers: list[Observed], settings: dict[str, Any], fused: bool, device: Device) -> dict[str, Any]:
    """Each layer of a chain is checked on the inputs that it really got."""
    tallies: dict[str, Tally] = {}
    notes: list[str] = []
    for number, layer in enumerate(layers, 1):
        own = {name: Tally(seen.numel()) for name, seen in layer.results().items()}
        reason, uncompared = layer.op.uncompared(layer.tensors, **layer.args)
        notes += [reason] if reason else []
        dtypes = {t.dtype for t in (*layer.tensors.values(), *layer.outputs.values()) if t.is_floating_point()}
        tf32 = device.has_tf32 and any(settings[switch] for switch in layer.op.tf32_switches)
        precision = Precision.of(dtypes, tf32, layer.least_unit)
        if layer.tolerance is not None:
            precision = Precision(0.0, 0.0, layer.tolerance / MARGIN)
        rounded = Rounded(precision, fused, device.kind)
        for part in parts(layer, device.tile_elements()):
            _check_part(layer, part, uncompared, rounded, device.tile_elements(), own)
        tallies.update({f"layer {number} {name}" if len(layers) > 1 else name: t for name, t in own.items()})
    return _summary(tallies, notes)


def _check_part(
    layer: Observed,
    part: Part,
    uncompared: Tensors | None,
    rounded: Rounded,
    tile_elements: int,
    tallies: dict[str, Tally],
) -> None:
    results = layer.results()
    pieces = []
    for name, reference in part.compute(Exact()).items():
        index = part.index.get(name, ())
        seen = results[name][index]
        if seen.shape != reference.shape:
            raise AssertionError(f"the reference for {name} is {reference.shape}, not {seen.shape}")
        if uncompared is None:  # no one right answer: only finite values are asked for
            skip = seen.isfinite() | ~reference.isfinite()
        else:
            skip = uncompared[name].expand(results[name].shape)[index] if name in uncompared else None
        for box in boxes(reference.shape, tile_elements // 4) if reference.numel() else ():
            where = (index, box)
            pieces.append(_Piece(name, where, seen[box], reference[box], None if skip is None else skip[box]))
            pieces[-1].measure(rounded.precision)

    doubtful = [piece for piece in pieces if piece.is_doubtful()]
    for _ in range(MAX_DRAWS if layer.tolerance is None else 0):
        if not doubtful:
            break
        drawn = part.compute(rounded)
        for piece in doubtful:
            piece.allow_for(drawn[piece.name][piece.where[1]])
        doubtful = [piece for piece in doubtful if piece.is_doubtful()]
    for piece in pieces:
        tally = tallies[piece.name]
        piece.add_to(tally)
        if tally.example and part.tile:
            cuts = {name: [(cut.start, cut.stop) for cut in box] for name, box in part.tile.index.items()}
            tally.example.setdefault("tile", {"index": cuts, "args": part.tile.args})


@dataclass
class _Piece:
    """A box of one tensor. Between steps it keeps only a number or two for each row."""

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
        """Whether a wider tolerance could make a row right. None makes up for a NaN or an infinity."""
        return bool(((self.row_error > self.row_tolerance) & (self.row_error < math.inf)).any())

    def allow_for(self, drawn: torch.Tensor) -> None:
        noise = self._rows((drawn - self.reference).abs_().nan_to_num_(0, 0, 0)).amax(1)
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
        seen, expected = self.seen[tuple(local)].item(), self.reference[tuple(local)].item()
        digits = next((n for n in range(4, 17) if f"{seen:.{n - 1}g}" != f"{expected:.{n - 1}g}"), 17)
        tally.example = tally.example or {
            "index": [start + place for start, place in zip(origin, local)],
            "seen": f"{seen:.{digits}g}",
            "expected": f"{expected:.{digits}g}",
            "tolerance": float(self.row_tolerance[first // errors.shape[1]]),
            "nearby_error": min(float(self.row_error.max()), torch.finfo(torch.float64).max),
        }
        bounds = []
        for dim, start in enumerate(origin):
            hit = bad.view(math.prod(shape[:dim]), shape[dim], -1).any(2).any(0).nonzero()
            bounds.append((start + int(hit[0]), start + int(hit[-1])))
        tally.bounds = [(min(a, c), max(b, d)) for (a, b), (c, d) in zip(bounds, tally.bounds or bounds)]

    def _errors(self) -> torch.Tensor:
        """By row: 0 where both are the same NaN or infinity, infinite where only one is."""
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


def _summary(tallies: dict[str, Tally], partial: list[str]) -> dict[str, Any]:
    errors = {
        name: math.sqrt(tally.squared_error / tally.squared_reference)
        for name, tally in tallies.items()
        if tally.squared_reference
    }
    weak = [name for name, tally in tallies.items() if tally.tolerance > WEAK_TOLERANCE * tally.largest]
    notes = [f"rounding alone moves {', '.join(weak)} so far that only gross errors would show"] if weak else []
    return {
        "checked": "partial" if partial else "full",
        "notes": partial + notes,
        "errors": {name: float(f"{error:.3g}") for name, error in errors.items() if math.isfinite(error)},
        "wrong": [
            {
                "tensor": name,
                "count": t.wrong,
                "of": t.elements,
                "not_finite": t.not_finite,
                "bounds": t.bounds,
                "widest_tolerance": t.tolerance,
            }
            | t.example
            for name, t in tallies.items()
            if t.wrong
        ],
    }
