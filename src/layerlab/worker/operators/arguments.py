"""Matches the keys of a case to one of an operator's signatures."""

from __future__ import annotations

import contextlib
import difflib
import re
from dataclasses import dataclass, field
from typing import Any

import torch

from ..process.failures import InvalidCall
from ..protocol import Shape, shape_argument
from .schemas import Parameter, Signature, is_out_variant, signatures, source

MAX_SCHEMAS_SHOWN = 6
_REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}
_TORCH_VALUES = {"ScalarType": "dtype", "Layout": "layout", "MemoryFormat": "memory_format"}
_EXPECTED = {
    "Tensor": "a shape such as 8x64, or () for no dimensions",
    "int": "a whole number",
    "float": "a number",
    "Scalar": "a number",
    "bool": "true or false",
    "ScalarType": "a dtype",
}


@dataclass
class Bound:
    """A signature with the case's values."""

    signature: Signature
    sources: dict[str, str] = field(default_factory=dict)  # by parameter. A tensor is t[NAME]
    shapes: dict[str, Shape] = field(default_factory=dict)  # by tensor. The third of a list is PARAMETER.2
    doubts: int = 0  # how many values had to be read in their less likely way


class _Misfit(Exception):
    def __init__(self, message: str, distance: int) -> None:
        super().__init__(message)
        self.distance = distance


def bind(name: str, args: dict[str, Any], settings: dict[str, Any]) -> Bound:
    """Returns the signature that fits best. Raises InvalidCall, with the schemas, if none does."""
    every, fits, misfits = signatures(name), [], []
    for signature in every:
        try:
            fits.append(_bound(signature, args, settings))
        except _Misfit as misfit:
            misfits.append((misfit.distance + is_out_variant(signature), str(misfit), signature.text))
    if fits:
        return min(fits, key=lambda bound: bound.doubts)
    misfits.sort(key=lambda misfit: misfit[0])
    others = "".join(f"\nor {text}" for _, _, text in misfits[1:MAX_SCHEMAS_SHOWN])
    raise InvalidCall(f"{name} {misfits[0][1]}. Its schema is {misfits[0][2]}{others}")


def parameter_of(key: str, signature: Signature) -> str:
    """The parameter that a key names. `self` and `input` both stand for the first tensor."""
    names = {parameter.name.lower(): parameter.name for parameter in signature.parameters}
    key = key.removeprefix("arg.")
    first = next((parameter.name for parameter in signature.parameters if parameter.kind == "Tensor"), key)
    return names.get(key, first if key in ("self", "input") else key)


def _bound(signature: Signature, args: dict[str, Any], settings: dict[str, Any]) -> Bound:
    parameters, bound = {parameter.name: parameter for parameter in signature.parameters}, Bound(signature)
    given = {parameter_of(key, signature): text for key, text in args["keys"].items()}
    described = {parameter_of(name.partition(".")[0], signature) for name in args["attributes"]} - {"grad_output"}
    if args["flowing"] is not None:
        first = next((parameter for parameter in signature.parameters if parameter.kind == "Tensor"), None)
        if first is None or first.is_list:
            raise _Misfit("has no single tensor to take from the layer before it", 50)
        given[first.name] = shape_argument(args["flowing"])
    if "training" in parameters:
        given.setdefault("training", str(settings["training"]).lower())
    if unknown := sorted((given.keys() | described) - parameters.keys()):
        nearest = "".join(f" (did you mean '{key}'?)" for key in difflib.get_close_matches(unknown[0], parameters, 1))
        raise _Misfit(f"has no key '{unknown[0]}'{nearest}", 10 * len(unknown) - 2 * bool(nearest))
    if missing := [name for name, parameter in parameters.items() if parameter.default is None and name not in given]:
        raise _Misfit(f"needs {' and '.join('arg.' * (name in settings) + name for name in missing)}", 2 * len(missing))
    for name, parameter in parameters.items():
        if name in given:
            try:
                bound.sources[name] = _argument(parameter, given[name], bound, name in described)
            except ValueError:
                expected = _EXPECTED.get(parameter.kind, f"a {parameter.kind}")
                expected = f"a list, each {expected}" if parameter.is_list else expected
                raise _Misfit(f"cannot take {name}={given[name][:40]}: expected {expected}", 1) from None
    if stray := sorted(described - {name.partition(".")[0] for name in bound.shapes}):
        raise _Misfit(f"has no tensor '{stray[0]}' to describe; give it a shape, as in {stray[0]}=8x64", 5)
    return bound


def _argument(parameter: Parameter, text: str, bound: Bound, is_described: bool) -> str:
    if text == "none" and parameter.is_optional and (parameter.default == "None" or not parameter.is_list):
        return "None"
    if parameter.kind == "Tensor" and parameter.is_list:
        items = enumerate([] if text == "[]" else text.split(","))
        return f"[{', '.join(_listed_tensor(parameter, f'{parameter.name}.{n}', item, bound) for n, item in items)}]"
    if parameter.kind == "Tensor":
        with contextlib.suppress(ValueError):
            shape = _shape(text if "x" in text else text.replace(",", "x"))
            # A whole number may be a length or a value. It is a length if that fits the first tensor.
            fits = not bound.shapes or is_described or shape[-1:] == next(iter(bound.shapes.values()))[-1:]
            fits &= parameter.name not in ("start", "end")  # of linspace, whose tensors have no dimensions
            bound.doubts += 2 * ((text.isdigit() and not fits) or "," in text)
            bound.shapes[parameter.name] = shape
            return f"t[{parameter.name!r}]"
        bound.doubts += 3  # arithmetic takes a number in a tensor's place
        if not bound.shapes:
            raise ValueError(text)
        return _scalar("Scalar", text, parameter.name)
    is_several = re.search(r",|\dx-?\d", text) or text in ("[]", "()")
    if parameter.is_list or (parameter.kind == "any" and is_several):
        parts = [] if text in ("[]", "()") else re.split(r",|(?<=\d)x", text)
        bound.doubts += len(parts) == 1
        parts *= parameter.length if parameter.length and len(parts) == 1 and parameter.name != "dim" else 1
        return f"[{', '.join(_scalar(parameter.kind, part, parameter.name) for part in parts)}]"
    bound.doubts += (parameter.kind == "str" and text.lstrip("+-")[:1].isdigit()) or parameter.kind == "Scalar"
    return _scalar(parameter.kind, text, parameter.name)


def _listed_tensor(parameter: Parameter, name: str, text: str, bound: Bound) -> str:
    if text == "none" and parameter.is_optional:
        return "None"
    bound.shapes[name] = _shape(text)
    return f"t[{name!r}]"


def _shape(text: str) -> Shape:
    if not re.fullmatch(r"\(\)|\d+(x\d+)*", text):
        raise ValueError(text)
    return tuple(map(int, re.findall(r"\d+", text)))


def _scalar(kind: str, text: str, name: str) -> str:
    """Returns the source of a value. Raises ValueError if the text is not of this kind."""
    if kind == "str":
        return repr(text)
    if kind in ("bool", "Scalar", "any") and text in ("true", "false"):
        return text.capitalize()
    if kind == "int":
        return source(_REDUCTIONS[text] if name == "reduction" and text in _REDUCTIONS else int(text))
    if kind == "float":
        return source(float(text))
    if kind in ("Scalar", "any"):
        for number in (int, float, complex):
            with contextlib.suppress(ValueError):
                return f"complex({text!r})" if number is complex and number(text) else source(number(text))
    if kind in _TORCH_VALUES:
        value = getattr(torch, {"contiguous": "contiguous_format", "bf16": "bfloat16"}.get(text, text), None)
        if isinstance(value, getattr(torch, _TORCH_VALUES[kind])):
            return str(value)
    if kind == "Device" and text in ("cpu", "cuda"):
        return repr(text)
    if kind != "any":
        raise ValueError(text)
    return "None" if text == "none" else repr(text)
