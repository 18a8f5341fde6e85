"""The reference of a compiled chain, whose values between the layers cannot be seen: its layers' own, in a row."""

from __future__ import annotations

from typing import Any

from ..operators import not_unique, references
from ..operators.calling import values_of
from ..ops.base import Op, Results, Tensors, Uncompared, one_tile
from ..protocol import OPERATOR, LayerSpec
from .reference import OWN, Observed, is_inexact
from .rounding import Exact, autocast_unit


def joined(layers: list[LayerSpec], observed: list[Observed], is_random: bool, autocast: str) -> Observed:
    """Returns the chain as one layer. The tensor NAME of layer N is called "N NAME"."""
    last = len(layers) - 1

    def own(index: int, tensors: Tensors, flowing: str) -> Tensors:
        return {f"{index} {name}": x for name, x in tensors.items() if name != flowing}

    tensors, outputs, incoming, gradients = dict[str, Any](), dict[str, Any](), dict[str, Any](), dict[str, Any]()
    for index, (layer, one) in enumerate(zip(layers, observed)):
        entering, leaving = layer["input"] if index else "", "output" if index < last else ""
        tensors |= own(index, one.tensors, entering)
        gradients |= own(index, one.gradients, entering)
        outputs |= own(index, one.outputs, leaving)
        incoming |= own(index, one.incoming, leaving)

    def reference(r: Exact, t: Tensors) -> Results:
        made, x = dict[str, Any](), t[f"0 {layers[0]['input']}"]
        for index, (layer, one) in enumerate(zip(layers, observed)):
            given = {**{name: t[f"{index} {name}"] for name in layer["tensors"]}, layer["input"]: x}
            results = _reference(r, layer, one, given)
            made |= {f"{index} {name}": result for name, result in zip(one.outputs, results)}
            x = r.result(results[0]) if is_inexact(results[0]) else results[0]
        return tuple(made[name] for name in outputs)

    reasons = ["the chain is random"] * is_random + [_why_uncompared(*pair) for pair in zip(layers, observed)]

    def uncompared(t: Tensors, **_: Any) -> Uncompared:
        reason = next(filter(None, reasons), None)
        return (f"{reason}, so the compiled values need only be finite", None) if reason else (None, {})

    has_operator = any(layer["family"] == OPERATOR for layer in layers)
    ops = [
        references.as_op(layer["op"], reference) if layer["family"] == OPERATOR else one.op
        for layer, one in zip(layers, observed)
    ]
    tf32 = tuple(switch for op in ops for switch in op.tf32_switches)
    op = Op(ops[0].make, reference, one_tile, tf32, uncompared, noise="elements" if has_operator else "rows")
    places = {name: _place(name, "") for name in outputs} | {
        f"grad_{name}": _place(name, "grad_") for name in gradients
    }
    unit = autocast_unit(autocast)
    name = "float64" if has_operator else OWN
    return Observed(op, {}, tensors, outputs, incoming, gradients, unit, reference=name, places=places)


def _reference(r: Exact, layer: LayerSpec, observed: Observed, t: Tensors) -> Results:
    if layer["family"] == OPERATOR:
        return next(iter(references.references_of(layer["args"], t, len(observed.outputs)).values()))(r, t)
    if layer["family"] == "relu":  # its input is rounded now, so a value near zero may get either slope
        return (r.relu(t["input"]),)
    return observed.op.reference(r, t, **layer["args"])


def _why_uncompared(layer: LayerSpec, observed: Observed) -> str | None:
    if layer["family"] != OPERATOR:
        reason, masks = observed.op.uncompared(observed.tensors, **layer["args"])
        return reason if masks is None or masks else None
    name = layer["args"]["name"].rstrip("_")
    if name in not_unique.DEFINITIONS:
        return f"{layer['op']} has several right answers"
    return references.why_unchecked(name, values_of(layer["args"], observed.tensors), observed.tensors)


def _place(key: str, prefix: str) -> tuple[int, str]:
    index, _, name = key.partition(" ")
    return int(index), prefix + name
