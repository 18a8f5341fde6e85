"""Finds the signatures of an operator, torch's own or another package's, or of a function of torch.nn.functional."""

from __future__ import annotations

import contextlib
import difflib
import functools
import importlib
import inspect
import keyword
import re
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F

from ..protocol import NO_SUCH_PACKAGE

_KINDS = {"SymInt": "int", "DeviceIndex": "int", "SymBool": "bool", "SymFloat": "float", "complex": "Scalar"}
_IN_ATEN = {"logsigmoid": "log_sigmoid", "cross_entropy": "cross_entropy_loss"}
_UPDATED_UNDECLARED = ("running_mean", "running_var")  # the schemas of batch norm do not say that it writes them


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # as in a schema, such as Tensor, int or ScalarType; "any" if a Python function does not say
    default: str | None  # as source; None if the parameter is required
    is_list: bool = False
    is_optional: bool = False  # it takes None, or else the items of its list do
    is_keyword: bool = False
    is_written: bool = False
    is_returned: bool = False  # it is written, and is among the results
    length: int | None = None  # a single value stands for a list of this many


@dataclass(frozen=True)
class Signature:
    name: str  # without its overload. Outside aten it has a namespace, as torchvision::nms
    function: str  # as source
    text: str
    parameters: list[Parameter]
    returns_tensor: bool  # one tensor, and nothing else


def signatures(name: str) -> list[Signature]:
    """Raises NotImplementedError if this release of torch has no such operator."""
    if name.startswith("aten."):
        return _of_aten(*name.split(".")[1:])
    if name.startswith("torch.ops."):
        return _of_package(*name.split(".")[2:])
    function = getattr(F, name, None)
    in_python = [_of_function(name, function)] if inspect.isfunction(function) else []
    in_aten = _IN_ATEN.get(name, name)
    return in_python + (_of_aten(in_aten) if in_aten in _operators() or not in_python else [])


def aten_names() -> list[str]:
    """The operators that torch.ops.aten has, as a case names them."""
    return sorted(f"aten.{name}" for name, found in _operators().items() if hasattr(torch.ops.aten, found[0][0]))


def is_out_variant(signature: Signature) -> bool:
    return any(parameter.is_keyword and parameter.is_written for parameter in signature.parameters)


def is_view(overload: Any) -> bool:
    return any(result.alias_info and not result.alias_info.is_write for result in overload._schema.returns)


@functools.cache
def _operators() -> dict[str, list[tuple[str, str]]]:
    """The names and overloads that the dispatcher knows, by the name in lower case."""
    found: dict[str, list[tuple[str, str]]] = {}
    for full in torch._C._dispatch_get_all_op_names():
        if full.startswith("aten::"):
            name, _, overload = full[len("aten::") :].partition(".")
            if "name" not in overload.lower():  # those overloads are for named dimensions, which no case has
                found.setdefault(name.lower(), []).append((name, overload or "default"))
    return found


@functools.cache
def _of_aten(name: str, overload: str | None = None) -> list[Signature]:
    if name not in _operators():
        nearest = "".join(f". Did you mean aten.{found}?" for found in difflib.get_close_matches(name, _operators(), 1))
        raise NotImplementedError(f"torch {torch.__version__} has no operator aten.{name}{nearest}")
    every = sorted(_operators()[name], key=lambda found: (found[1] != "default", found[1] != "Tensor", found[1]))
    wanted = [found for found in every if overload in (None, found[1].lower())]
    if not wanted:
        others = ", ".join(found[1] for found in every)
        raise NotImplementedError(
            f"torch {torch.__version__} has no aten.{name}.{overload}; its overloads are {others}"
        )
    return [_of_overload(*found) for found in wanted]


def _of_package(namespace: str, name: str, overload: str | None = None) -> list[Signature]:
    """A package registers its operators as it is imported, mostly under its own name."""
    if not hasattr(getattr(torch.ops, namespace), name):
        with contextlib.suppress(ImportError):
            importlib.import_module(namespace)
    packet = getattr(getattr(torch.ops, namespace), name, None)
    overloads = packet.overloads() if isinstance(packet, torch._ops.OpOverloadPacket) else []
    if not (wanted := [found for found in overloads if overload in (None, found)]):
        raise NotImplementedError(f"{NO_SUCH_PACKAGE} {namespace}::{name}")
    return [_of_overload(name, found, namespace) for found in wanted]


@functools.cache
def _of_overload(name: str, overload: str, namespace: str = "aten") -> Signature:
    schema = getattr(getattr(getattr(torch.ops, namespace), name), overload)._schema
    text = str(schema).replace("::", ".", 1)
    returned = {alias for result in schema.returns if result.alias_info for alias in result.alias_info.before_set}
    parameters = []
    for argument in schema.arguments:
        declared = re.search(rf"(\w+)(?:\([^()]*\))?(\??(?:\[(\d*)\])?\??) {argument.name}\b", text)
        kind, suffix, length = declared.groups() if declared else ("any", "", None)
        alias = argument.alias_info
        is_updated = argument.name in _UPDATED_UNDECLARED and "backward" not in name
        parameters.append(
            Parameter(
                argument.name,
                _KINDS.get(kind, kind),
                source(argument.default_value)
                if argument.has_default_value()
                else "None"
                if suffix[-1:] == "?"
                else None,
                is_list="[" in suffix,
                is_optional="?" in suffix,
                is_keyword=argument.kwarg_only,
                is_written=is_updated or bool(alias and alias.is_write),
                is_returned=bool(alias and alias.is_write and alias.before_set & returned),
                length=int(length) if length else None,
            )
        )
    returns_tensor = [str(result.type) for result in schema.returns] == ["Tensor"]
    packet = f"torch.ops.{namespace}.{name}"
    function = f"getattr({packet}, {overload!r})" if keyword.iskeyword(overload) else f"{packet}.{overload}"
    return Signature(name if namespace == "aten" else schema.name, function, text, parameters, returns_tensor)


def _of_function(name: str, function: Any) -> Signature:
    parameters, shown = [], []
    for place, (key, parameter) in enumerate(inspect.signature(function).parameters.items()):
        is_tensor = place == 0 or "Tensor" in str(parameter.annotation)
        kind = (
            "Tensor"
            if is_tensor
            else "ScalarType"
            if key == "dtype"
            else "str"
            if parameter.annotation is str
            else "any"
        )
        default = None if parameter.default is parameter.empty else source(parameter.default)
        is_list = not is_tensor and str(parameter.annotation).lower().startswith(("typing.list", "list"))
        parameters.append(Parameter(key, kind, default, is_list, is_optional=parameter.default is None))
        shown.append(key if default is None else f"{key}={default}")
    text = f"torch.nn.functional.{name}({', '.join(shown)})"
    return Signature(name, f"torch.nn.functional.{name}", text, parameters, returns_tensor=True)


def source(value: Any) -> str:
    text = repr(value)
    return f"float({text!r})" if text in ("inf", "-inf", "nan") and isinstance(value, float) else text
