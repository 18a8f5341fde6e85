"""Reads an operator call as one of our layers, whose reference shares no kernel with it and can be tiled."""

from __future__ import annotations

import functools
import inspect
import math
import re
from dataclasses import dataclass
from typing import Any

import torch

from ...checking.dropout_masks import Redraw
from ...operators import own_references
from ...ops import READERS
from ...ops.base import Call, Tensors
from . import recurrent
from .arguments import with_defaults
from .operator_calls import parameters

# Their gradients come from a kernel of their own. Those of the other families are ordinary calls.
_WITH_BACKWARD = re.compile(r"conv\w*|\w+_pool|sdpa|\w+_norm|grid_sample|interpolate|rnn")
_signature_of = functools.cache(inspect.signature)
_RUNNING = ("running_mean", "running_var")


@dataclass
class Layer:
    family: str
    tensors: Tensors
    args: dict[str, Any]
    edges: list[str | None]  # the tensors' names, in the order of the autograd node's gradients
    is_fused: bool = False  # attention keeps its scores in float32
    redraw: Redraw | None = None  # if it has dropout

    @property
    def has_backward(self) -> bool:
        return bool(_WITH_BACKWARD.fullmatch(self.family))

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the operator's first results. Any further ones are only for its backward pass."""
        return ("output", "h_n", "c_n")[: 1 + ("h_0" in self.tensors) + ("c_0" in self.tensors)]

    @property
    def values(self) -> list[torch.Tensor]:
        """The tensors that should be finite."""
        return [x for name, x in self.tensors.items() if name != "mask"]

    @property
    def first(self) -> torch.Tensor:
        return next(iter(self.tensors.values()))

    @property
    def updated(self) -> list[str]:
        return [name for name in _RUNNING if name in self.tensors and self.args["training"]]

    def as_call(self) -> Call:
        """The call as the importer would read it from torch.nn.functional."""
        if self.family == "rnn":
            return recurrent.as_call(self.tensors, self.args)
        sizes = next((self.args[key] for key in ("stride", "output_size") if key in self.args), None)
        name = {"sdpa": "scaled_dot_product_attention"}.get(self.family, self.family)
        reader = READERS[f"{name}{len(sizes)}d" if sizes else name]
        given = {"attn_mask" if key == "mask" else key: value for key, value in {**self.args, **self.tensors}.items()}
        known = _signature_of(reader).parameters
        return reader(**{key: value for key, value in given.items() if key in known or "options" in known})


def read(func: Any, args: Any, kwargs: dict[str, Any]) -> Layer | None:
    if not may_be_layer(func):
        return None
    name = func.overloadpacket.__name__
    values = with_defaults(func, args, kwargs)
    if name in recurrent.OPERATORS:
        every, options = recurrent.read(name, values) or ({}, {})
        used = {key: x for key, x in every.items() if x is not None}
        return Layer("rnn", used, options, [key if key in used else None for key in every]) if used else None
    tensors = [values[parameter.name] for parameter in parameters(func) if parameter.takes_tensor]
    if not (
        found := own_references.as_layer(name, values | {"self": tensors[0], "input": tensors[0]}, has_readings=True)
    ):
        return None
    family, given, layer_args = found
    if family == "batch_norm":
        given |= {key: values[key] for key in _RUNNING if values.get(key) is not None}
    # By position, since one tensor may be given twice, as in attention of x with itself.
    names = iter(given)
    edges = [next(names, None) if x is not None else None for x in tensors]
    return Layer(family, given, layer_args, edges, name.startswith("_scaled"))


def with_plain_mask(given: Tensors) -> Tensors:
    """Programs hide keys with the dtype's lowest value. A row that has only such values has no right answer."""
    mask = given.get("mask")
    if mask is None or not mask.is_floating_point():
        return given
    return given | {"mask": mask.masked_fill(mask <= torch.finfo(mask.dtype).min / 2, -math.inf)}


@functools.cache
def may_be_layer(func: Any) -> bool:
    name = func.overloadpacket.__name__
    is_known = name in recurrent.OPERATORS or own_references.has_reader(name)
    return is_known and func._schema.name.startswith("aten::") and func._schema.overload_name not in ("out", "dtype")
