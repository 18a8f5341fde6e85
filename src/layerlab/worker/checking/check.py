"""Checks layers and operators: it computes each reference in parts, compares with it, and weighs the references."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch

from ..device import Device
from ..inputs import filled
from ..ops.base import Identity, Index, boxes
from ..process.failures import WrongShape, classify, message, require_dtype, require_shape
from ..protocol import NOTHING_COMPARED
from .allowances import Allowances
from .comparison import BLOCKS_IN_A_TILE, MARGIN, Comparison
from .reference import OWN, Observed, Part, as_real, is_inexact, parts, widened
from .rounding import HALF_UNITS, Exact, Precision
from .verdict import IN_WORDS, SAME_KERNEL, Tally, Verdict
from .witnesses import Witnesses

MAX_SKETCHES = 8
TERMS_IN_A_FLOAT16_STEP = 16
SKETCH_NOISE = 1e-12
FLOAT32_CONSTANT = 2.0**-23  # the relative error of a constant that is written in float32


def check(layers: list[Observed], settings: dict[str, Any], fused: bool, device: Device) -> Verdict:
    """Checks each layer on the inputs that it really got."""
    whole = Verdict()
    for number, layer in enumerate(layers):
        dtypes = {x.dtype for x in (*layer.tensors.values(), *layer.outputs.values()) if is_inexact(x)}
        allowed = {switch for switch in layer.op.tf32_switches if settings.get(switch)}
        tf32 = device.has_tf32 and bool(allowed - {"fp16_accumulation"})
        if "fp16_accumulation" in allowed and device.is_gpu and torch.float16 in dtypes:
            layer = replace(layer, least_unit=max(layer.least_unit, _float16_sum_unit(layer)))
        following = layers[number + 1].args if layers[number + 1 :] else {}
        is_centred = "momentum" in following and following["training"]  # a norm then subtracts this layer's bias
        if layers[1:]:
            layer = replace(layer, bias_cancels=is_centred, is_sketched=layer.is_sketched and not number)
        verdict = _by_references(layer, (Precision.of(dtypes, tf32, layer.least_unit), fused, device))
        whole.references = list(dict.fromkeys(whole.references + verdict.references))
        whole.remarks += layer.remarks + verdict.remarks
        for name, tally in verdict.tallies.items():
            tally.layer, tally.name = layer.places.get(name, (number, name))
            whole.tallies[f"layer {tally.layer + 1} {tally.name}" if layers[1:] or layer.places else name] = tally
    return whole


def _float16_sum_unit(layer: Observed) -> float:
    """The relative error of a product whose sums are rounded to float16 after each step of the tensor cores."""
    left = next(layer.tensors[name] for name in ("mat1", "batch1", "mat", "input", "self") if name in layer.tensors)
    terms = max([left.shape[-1], *(size for x in layer.incoming.values() for size in x.shape)])
    return HALF_UNITS[torch.float16] * math.sqrt(max(1, terms / TERMS_IN_A_FLOAT16_STEP))


def _by_references(layer: Observed, conditions: tuple[Precision, bool, Device]) -> Verdict:
    """Asks an operator's references in turn, until one agrees that shares no kernel with it."""
    if not layer.references:
        return _compare(layer, OWN, *conditions) if layer.results() else Verdict()
    verdicts, failures, first = dict[str, Verdict](), [], layer.references[0]
    for reference in layer.references:
        try:
            asked = replace(layer, op=replace(layer.op, reference=reference.compute))
            only_confirms = reference is layer.references[-1] and {bool(v.wrong) for v in verdicts.values()} == {True}
            verdicts[reference.name] = _compare(asked, reference.name, *conditions, until_wrong=only_confirms)
        except Exception as error:
            status = classify(message(error))
            is_final = status == "out_of_memory" or isinstance(error, WrongShape) or not layer.references[1:]
            if status == "crash" or (reference is first and is_final):
                raise
            failures.append(message(error).partition("\n")[0][:200])
            continue
        is_enough = not reference.shared and (reference is not first or not layer.always_cross_check)
        if is_enough and not verdicts[reference.name].wrong:
            break
    if not verdicts:
        return Verdict(remarks=[f"{NOTHING_COMPARED}, since no reference could be computed: {failures[0]}"])
    verdict = _weigh(verdicts)
    is_independent = any(not other.shared for other in layer.references if other.name in verdict.references)
    if not verdict.wrong and not is_independent:
        verdict.leave_undecided(SAME_KERNEL)
    return verdict


def _weigh(verdicts: dict[str, Verdict]) -> Verdict:
    """Results are wrong if every reference says so, or if only the rerun agrees and another is conclusive."""
    first, *others = verdicts
    if not others:
        return verdicts[first]
    agreeing = [name for name, verdict in verdicts.items() if not verdict.wrong]
    if not agreeing:
        return replace(verdicts[first], references=list(verdicts))
    for name in others if agreeing == [first] else ():
        if any(_is_conclusive(tally, verdicts[first].tallies[key]) for key, tally in verdicts[name].wrong.items()):
            return verdicts[name]
    chosen = replace(verdicts[agreeing[0]], references=agreeing)
    for name, verdict in verdicts.items():
        for key, tally in verdict.wrong.items():
            disputed = min(tally.wrong, chosen.tallies[key].right)
            chosen.tallies[key].undecided += Counter({f"{IN_WORDS.get(name, name)} gives other values": disputed})
    return chosen


def _is_conclusive(tally: Tally, rerun: Tally) -> bool:
    """Whether a reference that disagrees expects a finite value, and another one than the rerun does.

    Formulas often fail at the edges of a domain, round in other places, or spell a constant in another precision.
    """
    is_same_error = math.isclose(tally.squared_error, rerun.squared_error, rel_tol=1e-3)
    differs = tally.not_finite or not (is_same_error or tally.error_share < FLOAT32_CONSTANT)
    return bool(differs) and math.isfinite(float(tally.example["expected"]))


def _compare(
    layer: Observed, reference: str, precision: Precision, fused: bool, device: Device, until_wrong: bool = False
) -> Verdict:
    """Compares a layer's results with its `op.reference`, which has the name `reference`."""
    tile_elements, results = device.tile_elements(), layer.results()
    reading = _reading_taken(layer, tile_elements)
    layer = replace(layer, args={**layer.args, **reading}) if reading else layer
    comparison = Comparison(results, precision, layer.op.scope, tile_elements // BLOCKS_IN_A_TILE)
    tallies, witnesses = comparison.tallies, Witnesses(layer, precision, fused, device.kind, tile_elements)
    if layer.bias_cancels and "grad_bias" in tallies:
        tallies["grad_bias"].cancels = True
    reason, masks = layer.op.uncompared(layer.tensors, output=layer.outputs.get("output"), **layer.args)
    sketches = defaultdict[str, list[float]](lambda: [0.0, 0.0])
    for part in _parts_of(layer, tile_elements):
        exact = part.compute(Exact())
        for name, values in exact.items():
            _require_alike(name, results[name][part.index.get(name, ())], values, bool(layer.references))
        allowances = Allowances(layer, reference == OWN, (reason, masks), part, exact)
        comparison.add(exact, witnesses.of(part, exact), allowances, part.index)
        for name, tally in tallies.items():
            if tally.example and part.tile:
                cuts = {key: [(cut.start, cut.stop) for cut in box] for key, box in part.tile.index.items()}
                tally.example.setdefault("tile", {"index": cuts, "args": part.tile.args})
            if layer.is_sketched and len(tallies) <= MAX_SKETCHES and not tally.needed_witnesses and name in exact:
                _add_to_sketch(sketches[name], as_real(exact[name]), part.index.get(name), comparison.block_elements)
        del exact, allowances  # the next part needs their memory
        if until_wrong and any(tally.wrong for tally in tallies.values()):
            break
    for name, sums in sketches.items():
        tallies[name].sketch = _sketch(sums, tallies[name], precision)
    for identity in layer.op.identities(layer.tensors, results, layer.incoming, **layer.args):
        _check_identity(identity, precision, tallies[identity.gradient])
    for tally in tallies.values():
        if tally.example and reading:
            tally.example["reading"] = reading
    verdict = Verdict(tallies, [reference])
    if reason and masks == {}:
        verdict.leave_undecided(reason)
    return verdict


def _parts_of(layer: Observed, tile_elements: int) -> Iterable[Part]:
    """With a batch of 0, a layer's gradients are sums of nothing, and there is nothing else to compare."""
    if layer.references or all(output.numel() for output in layer.outputs.values()):
        return parts(layer, tile_elements)
    zeros = {f"grad_{name}": torch.zeros_like(widened(seen)) for name, seen in layer.gradients.items()}
    return [Part(lambda r: zeros, {})]


def _require_alike(name: str, seen: torch.Tensor, exact: torch.Tensor, is_operator: bool) -> None:
    """Only its reference tells an operator's shapes and dtypes. A layer's were checked as it ran."""
    if not is_operator:
        assert seen.shape == exact.shape, f"the reference for {name} is {exact.shape}, not {seen.shape}"
        return
    require_shape(name, seen.shape, exact.shape)
    if not (is_inexact(seen) and is_inexact(exact) and seen.is_complex() == exact.is_complex()):
        require_dtype("the operator", name, seen.dtype, [exact.dtype])


def _reading_taken(layer: Observed, tile_elements: int) -> dict[str, Any]:
    """Returns the interpretation of the arguments (see `Op.readings`) whose reference is nearest to the output."""

    def distance(reading: dict[str, Any]) -> float:
        forward, seen = replace(layer, args={**layer.args, **reading}, gradients={}), layer.outputs["output"]
        errors = (p.compute(Exact())["output"] - seen[p.index.get("output", ())] for p in parts(forward, tile_elements))
        return sum(float(error.abs().nansum()) for error in errors)

    readings = layer.op.readings(layer.tensors, **layer.args)
    return min(readings, key=distance) if readings[1:] else readings[0]


def _add_to_sketch(sums: list[float], exact: torch.Tensor, tile: Index | None, block_elements: int) -> None:
    """Adds up the finite exact values, and the others, with fixed weights. Another stack should get the same sums."""
    for box in boxes(exact.shape, block_elements) if exact.numel() else ():
        values = exact[box].double()
        weights = filled(f"sketch {(), tile or box}", values.shape, torch.float64, values.device.type)
        finite = values.nan_to_num(0, 0, 0)
        sums[0] += float((finite * weights).sum())
        sums[1] += float(((values - finite).nan_to_num_(1, 2, 3) * weights).sum())


def _sketch(sums: list[float], tally: Tally, precision: Precision) -> list[float]:
    """The sums, and how far another stack's may be from them."""
    allowed = SKETCH_NOISE + (0.0 if tally.is_whole else MARGIN * precision.result)
    sketch = [*sums, allowed * math.sqrt(tally.squared_exact)]
    return sketch if not tally.needed_witnesses and all(map(math.isfinite, sketch)) else []


def _check_identity(identity: Identity, precision: Precision, tally: Tally) -> None:
    """Marks the gradient wrong if the column sums differ by more than rounding errors, even all of one sign, allow."""
    sides = [terms.flatten(0, -2) for terms in (identity.forward_terms, identity.backward_terms)]
    expected, seen = (side.sum(0) for side in sides)
    spread = sum(torch.linalg.vector_norm(side, dim=0).max() for side in sides) + expected.abs().max()
    tolerance = MARGIN * (precision.result * spread + precision.underflow * len(sides[1]))
    errors, shape = (seen - expected).abs(), identity.backward_terms.shape
    if not tally.wrong and (errors > tolerance).any():
        wrong, *values = (x.expand(shape) for x in (errors > tolerance, seen, expected, errors, tolerance))
        tally.add_wrong([0] * len(shape), wrong.contiguous(), *values)
        tally.largest, tally.example["by_identity"] = float(expected.abs().max()), True
