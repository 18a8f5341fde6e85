"""Compares every element of every output and gradient with the reference.

Each row of a tensor has its own tolerance: MARGIN times the error that rounding can cause in that row.
The rounding of the result is always allowed for. If a row's error exceeds that, the reference is run again
with random rounding errors injected, to see how much the case's conditioning magnifies them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ..device import Device
from ..ops.base import Identity, Tensors, boxes
from ..process.failures import require_dtype, require_shape
from ..protocol import GROSS_ERROR, WEAK_CHECK, Severity
from . import opinions
from .draws import Draws, draws_of
from .edges import Edges
from .pieces import MARGIN, ElementPiece, LayerOperatorPiece, Piece, Tally
from .reference import OWN, Observed, Part, is_inexact, parts, widened
from .rounding import Exact, Precision

MAX_SKETCHES = 8
SKETCH_NOISE = 1e-12
WEAK_TOLERANCE = 0.2  # as a fraction of the tensor's largest value; a wider tolerance makes the check partial
FLOAT64_NOISE = 2.0**-50  # the relative error of the reference itself


def check(layers: list[Observed], settings: dict[str, Any], fused: bool, device: Device) -> dict[str, Any]:
    """Checks each layer on the inputs that it really got, and returns the outcome's fields for the check."""
    tallies: dict[str, Tally] = {}
    notes: list[str] = []
    references: list[str] = []
    sketches: dict[str, list[float]] = {}
    for number, layer in enumerate(layers, 1):
        dtypes = {t.dtype for t in (*layer.tensors.values(), *layer.outputs.values()) if is_inexact(t)}
        tf32 = device.has_tf32 and any(settings[switch] for switch in layer.op.tf32_switches)
        precision = Precision.of(dtypes, tf32, layer.least_unit)
        if layer.tolerance is not None:
            precision = Precision(0.0, 0.0, layer.tolerance / MARGIN)
        judged = opinions.judge(layer, partial(_tallies, precision=precision, fused=fused, device=device))
        notes += judged.notes
        references += judged.references
        for name, tally in judged.tallies.items():
            is_noise = tally.largest * precision.stored <= tally.tolerance * FLOAT64_NOISE
            tally.is_zero = is_noise or (name == "grad_bias" and _is_centred_next(layers[number:]))
            tally.layer, tally.name = layer.places.get(name, (number - 1, name))
            tallies[f"layer {tally.layer + 1} {tally.name}" if layers[1:] or layer.places else name] = tally
            if number == 1 and layer.is_unique and not tally.needed_draws and len(judged.tallies) <= MAX_SKETCHES:
                allowed = 0.0 if tally.is_whole else MARGIN * precision.result
                sketches[name] = [*tally.sketch, (allowed + SKETCH_NOISE) * math.sqrt(tally.squared_reference)]
    sketches = {name: sketch for name, sketch in sketches.items() if all(map(math.isfinite, sketch))}
    return _summary(tallies, notes) | {
        "references": list(dict.fromkeys(filter(None, references))),
        "sketches": sketches,
    }


def _tallies(layer: Observed, precision: Precision, fused: bool, device: Device) -> dict[str, Tally]:
    """Compares a layer's results with its `op.reference`."""
    reading = _reading_taken(layer, device.tile_elements())
    layer = replace(layer, args={**layer.args, **reading})
    own = {
        name: Tally(_as_real(seen).numel(), shape=tuple(_as_real(seen).shape)) for name, seen in layer.results().items()
    }
    _, uncompared = layer.op.uncompared(layer.tensors, output=layer.outputs.get("output"), **layer.args)
    draws = draws_of(layer, precision, fused, device.kind)
    for part in _parts_of(layer, device.tile_elements()):
        _check_part(layer, part, uncompared, precision, draws, device.tile_elements(), own)
    for identity in layer.op.identities(layer.tensors, layer.results(), layer.incoming, **layer.args):
        _check_identity(identity, precision, own[identity.gradient])
    for tally in own.values():
        tally.example.update({"reading": reading} if tally.example and reading else {})
    return own


def _parts_of(layer: Observed, tile_elements: int) -> Iterable[Part]:
    """With a batch of 0, a layer's gradients are sums of nothing, and there is nothing else to compare."""
    if layer.op.noise != "rows" or all(output.numel() for output in layer.outputs.values()):
        return parts(layer, tile_elements)
    zeros = {f"grad_{name}": torch.zeros_like(widened(seen)) for name, seen in layer.gradients.items()}
    return [Part(lambda r: zeros, {})]


def _as_real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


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
    precision: Precision,
    draws: Draws,
    tile_elements: int,
    tallies: dict[str, Tally],
) -> None:
    results = layer.results()
    kind = Piece if layer.op.noise == "rows" else LayerOperatorPiece if layer.reference == OWN else ElementPiece
    pieces, exact = [], part.compute(Exact())
    edges = Edges(layer, exact)
    for name, reference in exact.items():
        index = part.index.get(name, ())
        seen = results[name][index]
        if kind is not Piece:
            require_shape(name, seen.shape, reference.shape)
            is_alike = is_inexact(seen) and is_inexact(reference) and seen.is_complex() == reference.is_complex()
            require_dtype("the operator", name, seen.dtype, [seen.dtype if is_alike else reference.dtype])
        elif seen.shape != reference.shape:
            raise AssertionError(f"the reference for {name} is {reference.shape}, not {seen.shape}")
        if uncompared is None:  # there is no single right answer, so values need only be finite
            skip = seen.isfinite() | ~reference.isfinite()
        else:
            skip = uncompared[name].expand(results[name].shape)[index] if name in uncompared else None
        if kind is ElementPiece and name.startswith("grad_") and _has_undefined_output(exact):
            either = reference.isnan() | seen.isnan() | layer.tensors[name.removeprefix("grad_")].isnan()
            skip = either if skip is None else skip | either
        for find in (edges.undefined, edges.tied):
            if (undefined := find(name, seen, reference)) is not None:
                skip, tallies[name].note = undefined if skip is None else skip | undefined, edges.note
        skip = skip[..., None].expand(*skip.shape, 2) if skip is not None and seen.is_complex() else skip
        tallies[name].skipped += 0 if skip is None else int(skip.sum())
        seen, reference = _as_real(seen), _as_real(widened(reference))
        for box in boxes(reference.shape, tile_elements // 4) if reference.numel() else ():
            pieces.append(kind(name, (index, box), seen[box], reference[box], None if skip is None else skip[box]))
            pieces[-1].measure(precision)
    doubtful = [piece for piece in pieces if piece.is_doubtful()]
    for piece in doubtful:
        tallies[piece.name].needed_draws = True
    for drawn, factor in draws(part, exact) if doubtful else ():
        for piece in doubtful:
            if piece.name in drawn and drawn[piece.name].shape == exact[piece.name].shape:
                piece.allow_for(_as_real(drawn[piece.name])[piece.where[1]], factor)
        if not (doubtful := [piece for piece in doubtful if piece.is_doubtful()]):
            break
    for piece in pieces:
        tally = tallies[piece.name]
        piece.add_to(tally)
        if layer.is_unique and isinstance(piece, ElementPiece):
            piece.add_to_sketch(tally)
        if tally.example and part.tile:
            cuts = {name: [(cut.start, cut.stop) for cut in box] for name, box in part.tile.index.items()}
            tally.example.setdefault("tile", {"index": cuts, "args": part.tile.args})


def _has_undefined_output(exact: Tensors) -> bool:
    """Outside an operator's domain its gradient means nothing, and one rounding may turn a NaN there into a number."""
    return any(bool(one.isnan().any()) for name, one in exact.items() if not name.startswith("grad_"))


def _summary(tallies: dict[str, Tally], notes: list[str]) -> dict[str, Any]:
    errors = {
        name: math.sqrt(tally.squared_error / tally.squared_reference)
        for name, tally in tallies.items()
        if tally.squared_reference
    }
    weak = [name for name, t in tallies.items() if t.tolerance > WEAK_TOLERANCE * t.largest and not t.is_zero]
    notes = [*notes, *dict.fromkeys(tally.note for tally in tallies.values() if tally.note)]
    if weak:
        notes = [*notes, f"rounding alone moves {', '.join(weak)} {WEAK_CHECK}"]
    wrong = [_wrong_values(name, tally) for name, tally in tallies.items() if tally.wrong]
    undecided = sum(tally.elements if name in weak else tally.skipped for name, tally in tallies.items())
    decided_share = 0.0 if notes else 1.0  # a check may be partial in a way that no count of elements describes
    if notes and undecided:
        decided_share = max(0.0, 1 - undecided / sum(tally.elements for tally in tallies.values()))
    return {
        "decided_share": decided_share,
        "checked": "partial" if notes else "full",
        "notes": notes,
        "errors": {name: float(f"{error:.3g}") for name, error in errors.items() if math.isfinite(error)},
        "wrong": sorted(wrong, key=lambda one: one["severity"] == "imprecise"),
    }


def _wrong_values(name: str, tally: Tally) -> dict[str, Any]:
    share = tally.largest_error / tally.largest if tally.largest else math.inf
    severity: Severity = (
        "not_finite" if tally.not_finite else "gross" if share > GROSS_ERROR or tally.is_whole else "imprecise"
    )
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
        "map": tally.map,
        "widest_tolerance": tally.tolerance,
        **tally.example,
    }
