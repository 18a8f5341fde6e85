"""The reference of a chain that is compiled or built into an engine. What flows between its layers cannot be seen."""

from __future__ import annotations

from typing import Any

import torch

from ..operators import references
from ..operators.calling import operator, values_of
from ..ops.base import Op, Results, Tensors, Uncompared, one_tile
from ..protocol import OPERATOR, LayerSpec
from .reference import Observed, Reference, is_inexact
from .rounding import Exact


def joined(layers: list[LayerSpec], observed: list[Observed], tile_elements: int, is_random: bool = False) -> Observed:
    """Returns the chain as one layer, whose reference is its layers' in a row. Tensor NAME of layer N is "N NAME".

    A layer with dropout has its mask as the tensor "kept". `is_random` is for any other random numbers.
    """
    tensors, outputs, incoming, gradients = dict[str, Any](), dict[str, Any](), dict[str, Any](), dict[str, Any]()
    for index, (spec, layer) in enumerate(zip(layers, observed)):
        entering, leaving = spec["input"] if index else "", "output" if layers[index + 1 :] else ""
        tensors |= _numbered(index, layer.tensors, entering)
        gradients |= _numbered(index, layer.gradients, entering)
        outputs |= _numbered(index, layer.outputs, leaving)
        incoming |= _numbered(index, layer.incoming, leaving)

    def reference(r: Exact, t: Tensors) -> Results:
        made, x = dict[str, Any](), t[f"0 {layers[0]['input']}"]
        for index, (spec, layer) in enumerate(zip(layers, observed)):
            given = {**{name: t[f"{index} {name}"] for name in spec["tensors"]}, spec["input"]: x}
            given |= {"kept": layer.tensors["kept"]} if "kept" in layer.tensors else {}
            results = _reference(r, spec, layer, given, tile_elements)
            made |= {f"{index} {name}": result for name, result in zip(layer.outputs, results)}
            x = r.result(results[0]) if is_inexact(results[0]) else results[0]
        return tuple(made[name] for name in outputs)

    reason = "the chain is random" if is_random else next(filter(None, map(_why_uncompared, layers, observed)), None)

    def uncompared(t: Tensors, **_: Any) -> Uncompared:
        return (f"{reason}, so the chain's values need only be finite", None) if reason else (None, {})

    has_operator = any(spec["family"] == OPERATOR for spec in layers)
    tf32 = tuple(switch for layer in observed for switch in layer.op.tf32_switches)
    op = Op(operator, reference, one_tile, tf32, uncompared, scope="element" if has_operator else "row")
    places = {name: _place(name, "") for name in outputs} | {
        f"grad_{name}": _place(name, "grad_") for name in gradients
    }
    in_float64 = [Reference("float64", reference)] if has_operator else []  # compiled code has kernels of its own
    return Observed(op, {}, tensors, outputs, incoming, gradients, references=in_float64, places=places)


def _numbered(index: int, tensors: Tensors, hidden: str) -> Tensors:
    return {f"{index} {name}": x for name, x in tensors.items() if name != hidden}


def _reference(r: Exact, spec: LayerSpec, layer: Observed, t: Tensors, tile_elements: int) -> Results:
    if spec["family"] == OPERATOR and "kept" in t:
        return (t[spec["input"]] * t["kept"] / (1 - values_of(spec["args"], t)["p"]),)
    if spec["family"] == OPERATOR:
        return references.references_of(spec["args"], t, len(layer.outputs))[0].compute(r, t)
    if spec["family"] == "relu":  # its input is rounded now, so a value near zero may get either slope
        return (r.relu(t["input"]),)
    if torch.is_grad_enabled() or len(layer.outputs) > 1:
        return layer.op.reference(r, t, **spec["args"])
    y = t[spec["input"]].new_empty(spec["outputs"]["output"])
    shapes = {name: tuple(tensor.shape) for name, tensor in {**t, "output": y}.items()}
    for tile in layer.op.tiles(shapes, tile_elements, **spec["args"]) if y.numel() else ():
        given = {name: tensor[tile.index.get(name, ())].contiguous() for name, tensor in t.items()}
        y[tile.index.get("output", ())] = layer.op.reference(r, given, **{**spec["args"], **tile.args})[0]
    return (y,)


def _why_uncompared(spec: LayerSpec, layer: Observed) -> str | None:
    if spec["family"] == OPERATOR:
        quirk = references.quirk_of_call(spec["args"], layer.tensors)
        return quirk.reason if quirk.is_unchecked or quirk.definition else None
    return layer.op.uncompared(layer.tensors, **spec["args"])[0]


def _place(key: str, prefix: str) -> tuple[int, str]:
    index, _, name = key.partition(" ")
    return int(index), prefix + name
