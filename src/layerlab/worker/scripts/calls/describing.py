"""Describes a call for the lab, which makes a case of it: where it was made, its arguments, and its tensors."""

from __future__ import annotations

import contextlib
import hashlib
import sys
from types import FrameType
from typing import Any, NamedTuple

import torch

from ...described_calls import Description, RecordedCall
from ...ops.base import Inexpressible
from ..inside.imports import user_line
from . import layer_calls, operator_calls, saving, surroundings, tensors


class Place(NamedTuple):
    module: str
    line: str  # the innermost outside torch
    own_line: str  # the innermost in the user's own files

    def __str__(self) -> str:
        lines = ", from ".join(dict.fromkeys(filter(None, [self.line, self.own_line])))
        return " at ".join(filter(None, [self.module, lines])) or "the backward pass"


def place() -> Place:
    root, path, line = surroundings.site()
    return Place(path or root, line, user_line())


def is_initializing() -> bool:
    """Whether the call is made while a module is built or its parameters are first filled."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        name = frame.f_code.co_name
        if name in ("__init__", "reset_parameters", "_init_weights") and frame.f_code.co_varnames[:1] == ("self",):
            if isinstance(frame.f_locals.get("self"), torch.nn.Module):
                return True
        elif frame.f_globals.get("__name__") == "torch.nn.init":
            return True
        frame = frame.f_back
    return False


def key_of(value: Any, floats: list[float]) -> Any:
    """What tells one call from another, without its floats, which go into `floats`. Those in lists are dropped."""
    if isinstance(value, torch.Tensor):
        if value.layout is not torch.strided or value.is_nested:
            return str(value.layout), value.dtype
        return tuple(value.shape), value.stride(), value.dtype, value.is_cuda, value.storage_offset() % 4
    if isinstance(value, (list, tuple)):
        return tuple([key_of(item, []) for item in value])
    if isinstance(value, (float, complex)):
        floats.append(abs(value))
        return float
    return value if value is None or isinstance(value, (int, str, torch.dtype, torch.memory_format)) else type(value)


def id_of(key: Any) -> str:
    """The same in every run of the script."""
    return hashlib.sha256(repr(key).encode()).hexdigest()[:12]


def describe(
    func: Any, arguments: tuple[Any, dict[str, Any]], where: Place, with_values: bool = True, folder: str | None = None
) -> Description:
    """With a folder, the call's tensors are saved there."""
    args, kwargs = arguments
    found: Description = {"op": func.overloadpacket.__name__, "where": str(where), "line": where.line}
    devices = [kwargs.get("device"), *(x.device for x in operator_calls.tensors_in(args, kwargs))]
    found |= {"name": operator_calls.name_of(func), "on_gpu": any("cuda" in str(device) for device in devices)}
    with contextlib.suppress(Inexpressible):
        call = operator_calls.read(func, args, kwargs)
        given: dict[str, Any] = call.tensors
        if all(map(tensors.is_plain, given.values())):
            forms = {name: tensors.form(tensor) | {"requires_grad": False} for name, tensor in given.items()}
            if with_values:
                tensors.add_ranges(forms, given)
            settings = surroundings.operator_settings(call.op)
            found["operator"] = {"op": call.op, "params": call.params, "settings": settings, "tensors": forms}
            found["operator"]["files"] = saving.save(given, folder)
            if layer := layer_calls.read(func, args, kwargs):
                found["layer"] = of_layer(layer, with_values, folder)
    return found


def of_layer(
    layer: layer_calls.Layer, with_values: bool, folder: str | None, gradient: torch.Tensor | None = None
) -> RecordedCall:
    call = layer.as_call()
    given = {name: tensor for name, tensor in call.tensors.items() if tensor is not None}
    forms = {name: tensors.form(tensor) for name, tensor in given.items()}
    if with_values:
        tensors.add_layer_values(forms, given)
    elif "mask" in given:
        forms["mask"]["kind"] = "full"
    if layer.family == "rnn":  # its many weights share one key
        given = {"input": given["input"]}
    return {
        "op": call.op,
        "params": call.params,
        "settings": surroundings.settings(call.op, layer.first.is_cuda) | {"autocast": "off"},
        "tensors": forms,
        "gradient": None if gradient is None else tensors.form(gradient),
        "files": saving.save(given | ({} if gradient is None else {"grad_output": gradient}), folder),
    }
