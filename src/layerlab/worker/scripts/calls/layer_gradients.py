"""Checks a layer's gradients when its autograd node has run, against the inputs that its forward call had."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ...described_calls import Description
from ...operators import own_references
from ...ops.attention import MASKS
from ...ops.base import Tensors
from . import comparing, describing
from .arguments import with_defaults
from .judging import Seen
from .judging_watcher import JudgingWatcher
from .layer_calls import Layer
from .ledger import Entry

_ENTRY = "layerlab entry"  # a key in an autograd node's metadata


def owner(node: Any, operator: str) -> Entry | None:
    """The entry of the layer whose gradients a call computes, if they are checked here."""
    return node.metadata.get(_ENTRY) if node is not None and "backward" in operator else None


def watch(checker: JudgingWatcher, name: str, key: Any, layer: Layer, outputs: Tensors, node: Any) -> None:
    entry, place = checker.ledger.entry(("backward", key)), checker.place_of(node)
    node.metadata[_ENTRY] = entry
    if entry.count and _is_short_of_memory(layer.first):  # holding the inputs would undo activation checkpointing
        return
    layer = replace(layer, tensors={role: x for role, x in layer.tensors.items() if role not in layer.updated})
    held = [(layer, outputs, [x._version for x in layer.tensors.values()])]

    def after(computed: Any, flowing: Any) -> None:
        if held:  # otherwise the graph was retained, and is run again
            with checker.sparing_the_script(entry):
                check(computed, flowing)

    def check(computed: Any, flowing: Any) -> None:
        layer, outputs, versions = held.pop()
        if any(gradient is not None and "Batched" in repr(torch._C._dispatch_keys(gradient)) for gradient in flowing):
            entry.missed = entry.missed and "gradients of layers under vmap, as in a vectorized Jacobian"
            return
        incoming = {role: gradient.detach() for role, gradient in zip(outputs, flowing) if gradient is not None}
        gradients = {
            role: gradient.detach() for role, gradient in zip(layer.edges, computed) if role and gradient is not None
        }
        if versions != [x._version for x in layer.tensors.values()]:
            entry.missed = entry.missed and "gradients of calls whose inputs were then changed in place"
        elif gradients and incoming:
            with checker.set_aside():
                checker.judge(seen(checker, entry, name, place, layer, outputs, incoming, gradients))

    node.register_hook(after)


def of_attention(func: Any, args: Any, kwargs: Any, result: Any) -> tuple[Layer, Tensors, Tensors, Tensors] | None:
    """Reads the backward call of fused attention, for when no autograd node leads to its forward call."""
    name = func.overloadpacket.__name__
    if not (name.startswith("_scaled_dot_product") and name.endswith("_backward")):
        return None
    v = with_defaults(func, args, kwargs)
    tensors = {key: x for key, x in v.items() if key in ("query", "key", "value", *MASKS) or not torch.is_tensor(x)}
    if not (found := own_references.as_layer(name.removesuffix("_backward"), tensors | {"self": v["query"]})):
        return None
    layer = Layer(*found, ["query", "key", "value", "mask"], is_fused=True)
    gradients = {role: x for role, x in zip(layer.edges, result) if role and x is not None and role in layer.tensors}
    return layer, {"output": v["out"]}, {"output": args[0]}, gradients


def seen(
    checker: JudgingWatcher,
    entry: Entry,
    name: str,
    place: describing.Place,
    layer: Layer,
    outputs: Tensors,
    incoming: Tensors,
    gradients: Tensors,
) -> Seen:
    def describe() -> Description:
        gradient = incoming.get("output", torch.zeros_like(outputs["output"]))
        described = describing.of_layer(layer, True, checker.options["saved"], gradient)
        return {"op": name, "where": str(place), "layer": described, "on_gpu": gradient.is_cuda}

    inputs, made = [*layer.values, *incoming.values()], list(gradients.values())
    compare = partial(comparing.of_layer, layer, outputs, (incoming, gradients))
    return Seen(entry, f"the gradient of {name}", inputs, made, compare, describe, lambda: place)


def _is_short_of_memory(like: torch.Tensor) -> bool:
    return like.is_cuda and 2 * torch.cuda.memory_allocated() > torch.cuda.get_device_properties(0).total_memory
