"""Chooses what an operator's results are compared with. A case and a program's call get the same references."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch

from ..checking.reference import OWN, Observed, Reference, are_finite, is_inexact, widened
from ..checking.rounding import Exact
from ..ops import OPS
from ..ops.base import Op, Results, Shapes, Tensors, Tile, Uncompared, one_tile
from ..process.failures import require_dtype
from ..protocol import NOTHING_COMPARED
from . import float8, independence, not_unique, own_references, random_draws, reruns
from .calling import Values, is_pointwise, operator, values_of
from .quirks import Quirk, quirks_of

MAX_ELEMENTS_ON_CPU = 2**24  # a larger GPU case would spend seconds on the CPU's opinion
LEAST_TILED = 2**16  # elements of a result
PROPERTIES = "properties"


def for_check(layer: Observed, is_random: bool, cross_checked_elements: int = MAX_ELEMENTS_ON_CPU) -> Observed:
    """Returns an operator's observed call, with its references and the results that the check should compare.

    A call with more elements than `cross_checked_elements` gets only the references that a full check needs.
    """
    args, name = layer.args, layer.args["name"].rstrip("_")
    v, quirk = values_of(args, layer.tensors), quirk_of_call(args, layer.tensors)
    if quirk.is_unchecked:
        return _unchecked(layer, quirk.reason)
    outputs = {key: reruns.plain(output).to(v["self"].device) for key, output in layer.outputs.items()}
    if any("float4" in str(x.dtype) for x in (*layer.tensors.values(), *outputs.values())):
        return _unchecked(layer, "torch cannot convert 4-bit floats")
    _require_dtypes(layer, v | {"dtype": v["dtype"] or torch.get_default_dtype()} if quirk.has_default_dtype else v)
    count = quirk.outputs or len(outputs)
    places = {
        key: place
        for place, key in enumerate(outputs)
        if place < count or key in layer.incoming or (key.startswith("new_") and count > 1)
    }
    gradients = {key: reruns.plain(gradient) for key, gradient in layer.gradients.items()}
    layer = replace(layer, outputs={key: outputs[key] for key in places}, gradients=gradients)
    if is_random:
        return _of_random(layer, name, v)

    if quirk.may_lack_float64 and reruns.misreads_float64(args, layer.tensors):
        return _unchecked(layer, "most values are wholly different in float64, which the operator may not support")
    if quirk.reading:
        return _by_reading(layer, *quirk.reading(v, *layer.outputs.values()))

    stored = tuple(layer.outputs.values())
    given, made = ({key: float8.readable(x) for key, x in group.items()} for group in (layer.tensors, layer.outputs))
    layer = replace(layer, tensors=given, outputs=made, least_unit=max(layer.least_unit, quirk.least_unit(v)))
    layer, seen = layer if quirk.spelled_out else _promoted(layer), tuple(made.values())
    is_small = sum(map(torch.numel, layer.tensors.values())) <= cross_checked_elements
    ways = references_of(args, layer.tensors, len(places), is_small)
    is_choice = quirk.ties and not_unique.has_indices(name, v, seen)

    def finished(way: Reference) -> Reference:
        def compute(r: Exact, t: Tensors, **tile: Any) -> Results:
            every = way.compute(r, t, **tile)
            expected = tuple(float8.before_rounding(y, every[place]) for y, place in zip(stored, places.values()))
            if quirk.ties and is_choice and expected[-1].shape == seen[-1].shape:
                return quirk.ties(name, values_of(args, t), seen, expected)
            if quirk.takes_maxima and way is not ways[0]:  # the rerun breaks ties as the kernel does
                return not_unique.with_pool_ties(name, values_of(args, t), seen, expected)
            return quirk.definition(values_of(args, t), *expected) if quirk.definition else expected

        is_named_so = quirk.definition and way is ways[0]
        return Reference(f"{way.name} definition" if is_named_so else way.name, compute, way.shared)

    layer = replace(layer, args={}, references=list(map(finished, ways)), always_cross_check=is_small)
    if as_layer := own_references.as_layer(args["name"], v):
        return replace(layer, op=_op_of_layer(as_layer, args["input"]))
    masks = quirk.undecided(name, v, layer.outputs) if quirk.undecided and seen else {}
    if quirk.definition:
        exact = values_of(args, {key: widened(tensor) for key, tensor in layer.tensors.items()})
        defining = enumerate(quirk.definition(exact, *map(widened, seen)), 1)
        remarks = [f"{quirk.reason}, so their gradients are not compared"] if layer.gradients else []
        outputs = {f"defining quantity {number}": quantity for number, quantity in defining}
        layer = replace(layer, outputs=outputs, incoming={}, gradients={}, remarks=remarks)
    elif masks and quirk.spoils_gradients:
        layer = replace(layer, incoming={}, gradients={})
    has_fractions = any(map(is_inexact, seen)) or any(isinstance(value, float) for value in v.values())
    op = as_op(
        name,
        (quirk.reason if masks else None, masks),
        rounds=not is_choice and (has_fractions or quirk.rounds),
        only_selects=quirk.takes_maxima,
        takes_maxima=quirk.takes_maxima,
        is_pointwise=_is_pointwise(args["name"]),
    )
    if quirk.spelled_out:

        def tiles(shapes: Shapes, elements: int) -> Iterator[Tile]:
            return quirk.tiles(v, shapes, elements) if quirk.tiles else one_tile(shapes, elements)

        return replace(layer, op=replace(op, scope="row", tiles=tiles, masks=("mask",)))
    if seen and seen[0].numel() >= LEAST_TILED and not (is_choice or quirk.definition or layer.gradients):
        whole = independence.whole_dimensions(name, v, op.is_pointwise, layer.tensors, outputs)
        op = op if whole is None else replace(op, tiles=partial(independence.tiles, whole, tuple(seen[0].shape)))
    return replace(layer, op=op, is_sketched=not (is_choice or quirk.definition or masks))


def _by_reading(layer: Observed, seen: Results, expected: Results) -> Observed:
    outputs = {f"defining quantity {number}": quantity for number, quantity in enumerate(seen, 1)}
    op, known = as_op(layer.args["name"], rounds=False), Reference(PROPERTIES, lambda r, t: expected)
    return replace(layer, op=op, args={}, outputs=outputs, incoming={}, gradients={}, references=[known])


def quirk_of_call(args: dict[str, Any], tensors: Tensors) -> Quirk:
    v = values_of(args, tensors)
    return next(quirk for quirk in quirks_of(args["name"]) if quirk.when(v, tensors))


def references_of(args: dict[str, Any], tensors: Tensors, count: int, is_small: bool = True) -> list[Reference]:
    """Returns the ways to compute the operator, in the order to ask them. `count` is the number of outputs needed."""
    name, v, quirk = args["name"], values_of(args, tensors), quirk_of_call(args, tensors)

    def spelled_out(r: Exact, t: Tensors) -> Results:
        layer = own_references.as_layer(name, values_of(args, t))
        assert layer
        output = OPS[layer.family].reference(r, layer.tensors, **layer.args)[0]
        if count == 1:
            return (output,)
        rounded = {key: r.stored(x) if is_inexact(x) else x for key, x in t.items()}  # the rerun marks no rounding
        return output, *reruns.rerun(args, reruns.FLOAT64).compute(r, rounded)[1:]

    if own_references.as_layer(name, v):
        return [Reference(OWN, spelled_out)]
    if plain := quirk.spelled_out:
        return [Reference(OWN, lambda r, t, **tile: plain(r, values_of(args, t), **tile))]
    call = (
        quirk.exact_call(v, torch.finfo(v["self"].dtype))
        if quirk.exact_call and v["self"].is_floating_point()
        else None
    )
    ways = [reruns.FLOAT64, reruns.IN_PYTHON if quirk.in_python else reruns.DECOMPOSED]
    ways = ways[:1] if "::" in name else ways  # torch decomposes only its own operators
    if v["self"].is_cuda and sum(map(torch.numel, tensors.values())) <= MAX_ELEMENTS_ON_CPU:
        ways.insert(1 if is_small else 2, reruns.ON_CPU)
    found = [reruns.rerun({**args, "exact_call": call or args["exact_call"]}, way) for way in ways]
    if formula := quirk.formula:
        found.append(Reference("formula", lambda r, t: (formula(r, values_of(args, t)),)))
    return found


def as_op(name: str, uncompared: Uncompared = (None, {}), **traits: Any) -> Op:
    """An operator's results may jump, as those of `floor` do. Its references are in `Observed.references`."""
    tf32 = quirks_of(name)[0].tf32_switches
    return Op(operator, lambda r, t: (), one_tile, tf32, lambda t, **_: uncompared, scope="element", **traits)


def _op_of_layer(layer: own_references.Layer, first: str) -> Op:
    """The layer's own record, with its tolerances and allowances, for a call that keeps the operator's names."""
    op = OPS[layer.family]

    def uncompared(t: Tensors, output: torch.Tensor | None = None) -> Uncompared:
        reason, masks = op.uncompared(layer.tensors, output=output, **layer.args)
        return reason, ({f"grad_{first}": masks["grad_input"], **masks} if masks and "grad_input" in masks else masks)

    return replace(op, tiles=one_tile, uncompared=uncompared, identities=as_op("").identities)


def _promoted(layer: Observed) -> Observed:
    """An operator that makes floats of integers, as sin does, rounds as it would with floats.

    Integers that it may first add to each other stay as they are, since such sums wrap around.
    """
    name, output = layer.args["input"], next(iter(layer.outputs.values()), None)
    if output is None or not output.is_floating_point() or is_inexact(layer.tensors[name]):
        return layer
    if len(layer.tensors) > 1 or output.shape != layer.tensors[name].shape:
        return layer
    return replace(layer, tensors={**layer.tensors, name: layer.tensors[name].to(output.dtype)})


@cache
def _is_pointwise(name: str) -> bool:
    packet = getattr(torch.ops.aten, name if name.endswith("__") else name.rstrip("_"), None)
    return packet is not None and any(is_pointwise(getattr(packet, overload)) for overload in packet.overloads())


def _require_dtypes(layer: Observed, v: Values) -> None:
    """No output may be less precise than every tensor and dtype that the operator was given."""
    given = [x.dtype for x in layer.tensors.values()] + [x for x in v.values() if isinstance(x, torch.dtype)]
    given = [dtype for dtype in given if dtype.is_floating_point]
    for key, output in layer.outputs.items() if given and not layer.least_unit else ():
        if output.is_floating_point() and all(torch.finfo(output.dtype).eps > torch.finfo(x).eps for x in given):
            require_dtype(layer.args["name"], key, output.dtype, given)


def _unchecked(layer: Observed, reason: str) -> Observed:
    return replace(layer, args={}, outputs={}, gradients={}, remarks=[f"{reason}: {NOTHING_COMPARED}"])


def _of_random(layer: Observed, name: str, v: Values) -> Observed:
    args, seen = layer.args, tuple(layer.outputs.values())
    if not are_finite(layer.tensors.values()):
        return _unchecked(layer, "the operator is random, and its input is not finite")
    if name in random_draws.DROPOUTS:
        gradient = layer.gradients.get(args["input"])
        kept = Reference(PROPERTIES, lambda r, t: random_draws.dropout(name, values_of(args, t), seen, gradient))
        return replace(layer, op=as_op(name), args={}, references=[kept])
    allowed = tuple(widened(random_draws.nearest_allowed(name, v, output)) for output in seen)
    note = "the operator is random, so its values need only be finite and likely, and gradients are not compared"
    op, likely = as_op(name, (note, {}), rounds=False), Reference(PROPERTIES, lambda r, t: allowed)
    return replace(layer, op=op, args={}, incoming={}, gradients={}, references=[likely])
