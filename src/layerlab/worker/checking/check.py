"""Compares every element of every output and gradient with the reference.

Each row of a tensor has its own tolerance: MARGIN times the error that rounding can cause in that row.
The rounding of the result is always allowed for. If a row's error exceeds that, the reference is run again
with random rounding errors injected, to see how much the case's conditioning magnifies them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from ..device import Device
from ..ops.base import Identity, Index, Tensors, boxes
from ..protocol import GROSS_ERROR, WEAK_CHECK, Severity
from .reference import Observed, Part, parts
from .rounding import Exact, Precision, Rounded

MARGIN = 8
MAX_DRAWS = 10  # reruns with random rounding errors; a single one can show a small error by luck
MIN_ROW_ELEMENTS = 32
WEAK_TOLERANCE = 0.2  # as a fraction of the tensor's largest value; a wider tolerance makes the check partial
FLOAT64_NOISE = 2.0**-50  # the relative error of the reference itself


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
    layer: int = 0
    name: str = ""  # the tensor's name within that layer


def check(layers: list[Observed], settings: dict[str, Any], fused: bool, device: Device) -> dict[str, Any]:
    """Checks each layer on the inputs that it really got, and returns the outcome's fields for the check."""
    tallies: dict[str, Tally] = {}
    notes: list[str] = []
    for number, layer in enumerate(layers, 1):
        reading = _reading_taken(layer, device.tile_elements())
        layer = replace(layer, args={**layer.args, **reading})
        own = {name: Tally(seen.numel(), layer=number - 1, name=name) for name, seen in layer.results().items()}
        reason, uncompared = layer.op.uncompared(layer.tensors, output=layer.outputs.get("output"), **layer.args)
        notes += [reason] if reason else []
        dtypes = {t.dtype for t in (*layer.tensors.values(), *layer.outputs.values()) if t.is_floating_point()}
        tf32 = device.has_tf32 and any(settings[switch] for switch in layer.op.tf32_switches)
        precision = Precision.of(dtypes, tf32, layer.least_unit)
        if layer.tolerance is not None:
            precision = Precision(0.0, 0.0, layer.tolerance / MARGIN)
        rounded = Rounded(precision, fused, device.kind)
        for part in parts(layer, device.tile_elements()):
            _check_part(layer, part, uncompared, rounded, device.tile_elements(), own)
        for identity in layer.op.identities(layer.tensors, layer.results(), layer.incoming, **layer.args):
            _check_identity(identity, precision, own[identity.gradient])
        for name, tally in own.items():
            is_noise = tally.largest * precision.stored <= tally.tolerance * FLOAT64_NOISE
            tally.is_zero = is_noise or (name == "grad_bias" and _is_centred_next(layers[number:]))
            tally.example.update({"reading": reading} if tally.example and reading else {})
        tallies.update({f"layer {number} {name}" if len(layers) > 1 else name: t for name, t in own.items()})
    return _summary(tallies, notes)


def _reading_taken(layer: Observed, tile_elements: int) -> dict[str, Any]:
    """Returns the interpretation of the arguments (see `Op.readings`) whose reference is nearest to the output."""

    def distance(reading: dict[str, Any]) -> float:
        forward = replace(layer, args={**layer.args, **reading}, gradients={})
        return sum(
            float(
                (part.compute(Exact())["output"] - layer.outputs["output"][part.index.get("output", ())]).abs().nansum()
            )
            for part in parts(forward, tile_elements)
        )

    readings = layer.op.readings(layer.tensors, **layer.args)
    return min(readings, key=distance) if readings[1:] else readings[0]


def _is_centred_next(later: list[Observed]) -> bool:
    """Whether the next layer subtracts each channel's mean, which cancels this layer's bias and its gradient."""
    return bool(later) and "momentum" in later[0].args and later[0].args["training"]


def _check_identity(identity: Identity, precision: Precision, tally: Tally) -> None:
    """Marks the gradient wrong if the column sums differ by more than rounding errors, even all of one sign, allow."""
    sides = [terms.flatten(0, -2) for terms in (identity.forward_terms, identity.backward_terms)]
    expected, seen = (side.sum(0) for side in sides)
    spread = sum(torch.linalg.vector_norm(side, dim=0).max() for side in sides) + expected.abs().max()
    tolerance = float(MARGIN * (precision.result * spread + precision.underflow * len(sides[1])))
    errors = (seen - expected).abs()
    if tally.wrong or not (errors > tolerance).any():
        return
    column, shape = int(errors.nan_to_num(0).argmax()), identity.backward_terms.shape
    tally.wrong = int((errors > tolerance).sum()) * len(sides[1])
    tally.largest, tally.largest_error = float(expected.abs().max()), float(errors[column])
    tally.bounds = [(0, size - 1) for size in shape]
    tally.example = {
        "index": [0] * (len(shape) - 1) + [column],
        "seen": f"{seen[column]:.4g}",
        "expected": f"{expected[column]:.4g}",
        "tolerance": tolerance,
        "by_identity": True,
    }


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
        if uncompared is None:  # there is no single right answer, so values need only be finite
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
        tally.largest_error = max(tally.largest_error, float(errors.masked_fill(~bad, 0).max()))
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


def _summary(tallies: dict[str, Tally], partial: list[str]) -> dict[str, Any]:
    errors = {
        name: math.sqrt(tally.squared_error / tally.squared_reference)
        for name, tally in tallies.items()
        if tally.squared_reference
    }
    weak = [name for name, t in tallies.items() if t.tolerance > WEAK_TOLERANCE * t.largest and not t.is_zero]
    if weak:
        partial = [*partial, f"rounding alone moves {', '.join(weak)} {WEAK_CHECK}"]
    wrong = [_wrong_values(name, tally) for name, tally in tallies.items() if tally.wrong]
    return {
        "checked": "partial" if partial else "full",
        "notes": partial,
        "errors": {name: float(f"{error:.3g}") for name, error in errors.items() if math.isfinite(error)},
        "wrong": sorted(wrong, key=lambda one: one["severity"] == "imprecise"),
    }


def _wrong_values(name: str, tally: Tally) -> dict[str, Any]:
    share = tally.largest_error / tally.largest if tally.largest else math.inf
    severity: Severity = "not_finite" if tally.not_finite else "gross" if share > GROSS_ERROR else "imprecise"
    return {
        "tensor": name,
        "layer": tally.layer,
        "name": tally.name,
        "count": tally.wrong,
        "of": tally.elements,
        "not_finite": tally.not_finite,
        "severity": severity,
        "error_share": share if math.isfinite(share) else None,
        "bounds": tally.bounds,
        "widest_tolerance": tally.tolerance,
        **tally.example,
    }
