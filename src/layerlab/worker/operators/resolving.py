"""Completes an operator's part of a job from its schema: the tensors to make, and the call as Python source."""

from __future__ import annotations

import keyword
import math
import re
from typing import Any

from ..process.failures import InvalidCall
from ..protocol import MAX_ELEMENTS, OPERATOR, Job, LayerSpec, Shape, TensorSpec, reach
from .arguments import Bound, bind, parameter_of
from .usual_values import usual

MAX_TENSORS_REPORTED = 16
WHOLE_NUMBERS = (1, 10)  # the default range of an integer tensor. It leaves out 0, which no division takes


def resolved(job: Job, device: str) -> Job:
    settings = job["settings"]
    layers = [_resolved(layer, settings, device) if layer["family"] == OPERATOR else layer for layer in job["layers"]]
    return {**job, "layers": layers}


def report(layers: list[LayerSpec]) -> list[dict[str, Any]]:
    """What a repro script needs to know of the layers. It is empty without an operator, or with very many tensors."""
    if all(layer["family"] != OPERATOR for layer in layers) or any(
        len(layer["tensors"]) > MAX_TENSORS_REPORTED for layer in layers
    ):
        return []
    told = ("call", "exact_call", "returns_tensor")
    return [
        {**layer, "args": {key: layer["args"][key] for key in told} if layer["family"] == OPERATOR else layer["args"]}
        for layer in layers
    ]


def is_inexact(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def tensor_spec(name: str, shape: Shape, attributes: dict[str, Any], settings: dict[str, Any]) -> TensorSpec:
    file, strides = attributes.get("file"), attributes.get("strides")
    keeps_its_dtype = file and ("float" not in file["dtype"] or not is_inexact(settings["dtype"]))
    dtype = attributes.get("dtype") or (file["dtype"] if file and keeps_its_dtype else settings["dtype"])
    wants_gradient = attributes.get("requires_grad", settings["pass"] == "backward" and is_inexact(dtype))
    last = attributes.get("offset", 0) + reach(shape, strides or ())
    rules = {
        f"{name} is over the limit of 2^40 elements": max(math.prod(shape), last) > MAX_ELEMENTS,
        f"{name}.file holds {attributes.get('file_shape')}, but {name} is {list(shape)}": file
        and tuple(attributes["file_shape"]) != shape,
        f"{name}.strides needs a value for each dimension of {list(shape)}": strides and len(strides) != len(shape),
        f"{name}.layout=channels_last needs 4 or 5 dimensions": attributes.get("layout") == "channels_last"
        and len(shape) not in (4, 5),
        f"{name} is {dtype}, so it takes no gradient": wants_gradient and not is_inexact(dtype),
    }
    if broken := next((rule for rule, is_broken in rules.items() if is_broken), None):
        raise InvalidCall(broken)
    spec: TensorSpec = {
        "shape": shape,
        "dtype": dtype,
        "mean": attributes.get("mean", 0.0),
        "std": attributes.get("std", 1.0),
        "channels_last": attributes.get("layout", settings["layout"]) == "channels_last" and len(shape) in (4, 5),
        "strides": strides,
        "offset": attributes.get("offset", 0),
        "requires_grad": wants_gradient,
        "fill": None,
    }
    if file:
        spec["file"] = file
    elif "groups_end" in attributes:
        spec["groups_end"] = attributes["groups_end"]
    elif "range" in attributes or not (is_inexact(dtype) or attributes.keys() & {"mean", "std"}):
        spec["range"] = attributes.get("range", (0, 2) if dtype == "bool" else WHOLE_NUMBERS)
    return spec


def _resolved(layer: LayerSpec, settings: dict[str, Any], device: str) -> LayerSpec:
    args = layer["args"]
    bound = bind(layer["op"], args, settings)
    signature, is_chained = bound.signature, args["flowing"] is not None
    first = next(iter(bound.shapes), "input")
    written = {
        name: parameter.is_returned
        for parameter in signature.parameters
        for name in bound.shapes
        if parameter.is_written and name.partition(".")[0] == parameter.name
    }
    written |= {first: True} if bound.sources.get("inplace") == "True" else {}
    if "max_norm" in bound.sources and "weight" in bound.shapes:  # embedding then rescales rows of its weight
        written["weight"] = False
    unreturned = [name for name, is_returned in written.items() if not is_returned]
    tensors = {
        name: tensor_spec(name, shape, _attributes(name, bound, args["attributes"], name in unreturned), settings)
        for name, shape in (bound.shapes or {first: (0,)}).items()
        if not (is_chained and name == first)
    }
    if stray := [name for name in args["attributes"] if "." in name and _schema_name(name, bound) not in bound.shapes]:
        raise InvalidCall(f"{layer['op']} has no tensor '{stray[0]}'; the tensors of a list are numbered from 0")
    if not bound.shapes:  # an operator that makes a tensor from nothing
        made = {"dtype": f"torch.{settings['dtype']}" if settings["dtype"] != "float32" else None, "device": "device"}
        names = [parameter.name for parameter in signature.parameters]
        bound.sources = {key: text for key, text in made.items() if text and key in names} | bound.sources

    # Autograd forbids writing to a leaf, and the check needs the layer before's output as it was.
    copied = [
        name for name in written if name not in unreturned and (name not in tensors or tensors[name]["requires_grad"])
    ]
    call = _call(bound)
    for name in copied:
        call = call.replace(f"t[{name!r}]", f"t[{name!r}].clone()")
    call = f"[{', '.join([call, *(f't[{name!r}]' for name in unreturned)])}]" if unreturned else call
    call = call.replace(f"t[{first!r}]", "x")
    exact_call = re.sub(r"torch\.(b?float\d+|float8_\w+)\b", "torch.float64", call)
    exact_call = exact_call.replace("torch.complex64", "torch.complex128")
    if "half_to_float" in bound.sources:
        exact_call = re.sub(r"True\)$", "False)", exact_call)
    every = {parameter.name: bound.sources.get(parameter.name, parameter.default) for parameter in signature.parameters}
    return {
        **layer,
        "input": first,
        "tensors": tensors,
        "args": {
            "name": signature.name,
            "call": call,
            "exact_call": exact_call,
            "values": f"{{{', '.join(f'{name!r}: {text}' for name, text in every.items())}}}",
            "returns_tensor": signature.returns_tensor and not unreturned,
            "input": first,
            "written": [name for name in written if name not in copied],
            "unreturned": unreturned,
            "feeds": args["feeds"],
            "grad_output": {} if "grad_output" in every else args["attributes"].get("grad_output", {}),
        },
    }


def _schema_name(name: str, bound: Bound) -> str:
    parameter, dot, place = name.partition(".")
    return parameter_of(parameter, bound.signature) + dot + place


def _attributes(name: str, bound: Bound, attributes: dict[str, Any], is_state: bool) -> dict[str, Any]:
    """A tensor's attributes: those given for it, then those of the list that it is in, then the usual ones."""
    given = {_schema_name(key, bound): chosen for key, chosen in attributes.items()}
    chosen = given.get(name.partition(".")[0], {}) | given.get(name, {})
    if name not in bound.shapes:
        return chosen
    dim = bound.sources.get("dim", "0")
    default = usual(bound.signature.name.rstrip("_"), name, bound.shapes, int(dim) if dim.lstrip("-").isdigit() else 0)
    default = {**default, "requires_grad": False} if is_state else dict(default)
    if chosen.keys() & {"mean", "std", "file"} or chosen.get("dtype") == "bool":
        default.pop("range", None)
    if "file" in chosen and "float" not in chosen["file"]["dtype"]:
        default.pop("dtype", None)
    return default | chosen


def _call(bound: Bound) -> str:
    """Passes arguments by position for as long as none is left out, since `self` cannot be a keyword."""
    parts, by_position = [], True
    for parameter in bound.signature.parameters:
        is_needed = parameter.default is None or (
            parameter.is_optional and not re.search(rf" {parameter.name}=", bound.signature.text)
        )
        is_needed &= bound.signature.function.count("torch.ops.") > 0
        text = bound.sources.get(parameter.name, parameter.default if is_needed else None)
        by_position &= text is not None and not parameter.is_keyword
        if text is not None:
            named = (
                f"**{{{parameter.name!r}: {text}}}" if keyword.iskeyword(parameter.name) else f"{parameter.name}={text}"
            )
            parts.append(text if by_position else named)
    return f"{bound.signature.function}({', '.join(parts)})"
