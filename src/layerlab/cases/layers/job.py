"""Checks a case against every rule, and builds the job that the worker runs."""

import math
from collections.abc import Sequence
from typing import Any

from layerlab.cases.layers.backends import all_settings, check_backend
from layerlab.cases.layers.layer import Layer
from layerlab.cases.ops.base import Invalid, Shape, Tensor, library_rule, require
from layerlab.cases.settings import ATTRIBUTES
from layerlab.cases.values import BYTES_PER_ELEMENT, shape_text
from layerlab.worker.protocol import Job, LayerSpec, TensorSpec

MAX_ELEMENTS = 2**40
MAX_DIMENSIONS = 16


class InvalidCase(Exception):
    def __init__(self, layer: int, key: str, message: str) -> None:
        super().__init__(message)
        self.layer, self.key = layer, key


def make_job(layers: Sequence[Layer], given: dict[str, Any], anyway: bool = False) -> Job:
    """Builds the job, or raises InvalidCase at the first broken rule. `anyway` skips the libraries' own rules."""
    settings = all_settings(layers, given) | {"anyway": anyway}
    specs: list[LayerSpec] = []
    for index, layer in enumerate(layers):
        last = index == len(layers) - 1
        try:
            check_backend(layer, settings, chained=len(layers) > 1)
            specs.append(_layer_spec(layer, settings, specs, last))
            if last:
                _check_whole(specs, settings)
        except Invalid as error:
            where = f"layer {index + 1} ({layer.op.name})" if len(layers) > 1 else layer.op.name
            raise InvalidCase(index, error.key, f"{where}: {error}") from None
    return {"settings": settings, "layers": specs}


def bytes_needed(job: Job) -> int:
    """Returns a lower bound on memory: the case's own tensors and gradients, without any workspace."""
    total = 0
    for layer in job["layers"]:
        for spec in layer["tensors"].values():
            total += math.prod(spec["shape"]) * BYTES_PER_ELEMENT.get(spec["dtype"], 1) * (1 + spec["requires_grad"])
        outputs = sum(math.prod(shape) for shape in layer["outputs"].values())
        total += outputs * BYTES_PER_ELEMENT[job["settings"]["dtype"]] * (1 + bool(layer["gradients"]))
    return total


def _layer_spec(layer: Layer, settings: dict[str, Any], earlier: list[LayerSpec], last: bool) -> LayerSpec:
    op = layer.op
    values = settings | {name: layer.given.get(name, param.default) for name, param in op.params.items()}
    if earlier:
        flowing = earlier[-1]["outputs"]["output"]
        require(flowing, op.input, "the layer before puts out a single number, which no layer takes")
        require(
            values[op.input] in (None, flowing),
            op.input,
            f"{op.input} is given as {shape_text(values[op.input] or ())}, "
            f"but the layer before puts out {shape_text(flowing)}",
        )
        values[op.input] = flowing
    plan = op.plan(values)

    made = plan.tensors if earlier or op.is_model else {op.input: Tensor(values[op.input]), **plan.tensors}
    tensors = {name: _tensor_spec(name, tensor, layer.given, settings) for name, tensor in made.items()}
    # With --anyway, a computed output size may be zero or negative.
    outputs = {name: tuple(max(1, size) for size in shape) for name, shape in plan.outputs.items()}
    for name, shape in outputs.items():
        _check_size(op.input, name, shape)
    gradients = {}
    if settings["pass"] == "backward":
        gradients = {
            name: _tensor_spec(f"grad_{name}", Tensor(shape, differentiable=False), layer.given, settings)
            for name, shape in outputs.items()
            if last or name != "output"
        }
    spec: LayerSpec = {
        "op": op.name,
        "family": op.family,
        "input": next(iter(tensors)) if op.is_model else op.input,
        "args": plan.args,
        "tensors": tensors,
        "outputs": outputs | plan.state,
        "gradients": gradients,
    }
    if settings["autocast"] == "off" and not op.is_model:
        first = (earlier or [spec])[0]
        _check_dtypes(layer, values, tensors, first["tensors"][first["input"]]["dtype"])
    return spec


def _tensor_spec(name: str, tensor: Tensor, given: dict[str, Any], settings: dict[str, Any]) -> TensorSpec:
    key = tensor.key or name
    own = {attribute: given[f"{key}.{attribute}"] for attribute in ATTRIBUTES if f"{key}.{attribute}" in given}
    shape, strides = tensor.shape, own.get("strides")
    _check_size(key, name, shape)
    require(
        own.get("layout") != "channels_last" or len(shape) in (4, 5),
        f"{key}.layout",
        f"channels_last needs 4 or 5 dimensions, but {name} is {shape_text(shape)}",
    )
    require(
        strides is None or len(strides) == len(shape),
        f"{key}.strides",
        f"{key}.strides needs a value for each dimension of {shape_text(shape)}",
    )
    reach = own.get("offset", 0) + sum((n - 1) * s for n, s in zip(shape, strides or (), strict=False))
    require(reach < MAX_ELEMENTS, f"{key}.strides", f"{name} spans more than the limit of 2^40 elements")
    require(
        tensor.differentiable or not own.get("requires_grad"),
        f"{key}.requires_grad",
        f"{name} takes no gradient",
    )
    require(
        not (tensor.fill and own.keys() & {"mean", "std"}),
        key,
        f"{name} is filled with a fixed pattern, so it takes no mean or std",
    )
    default_dtype = "bool" if tensor.fill else given.get(f"{tensor.dtype_of}.dtype", settings["dtype"])
    return {
        "shape": shape,
        "dtype": own.get("dtype", tensor.dtype or default_dtype),
        "mean": own.get("mean", tensor.mean),
        "std": own.get("std", tensor.std),
        "channels_last": own.get("layout", settings["layout"]) == "channels_last" and len(shape) in (4, 5),
        "strides": strides,
        "offset": own.get("offset", 0),
        "requires_grad": own.get("requires_grad", tensor.differentiable and settings["pass"] == "backward"),
        "fill": tensor.fill,
    }


def _check_size(key: str, name: str, shape: Shape) -> None:
    require(min(shape, default=1) >= 1, key, f"{name} would be empty")
    require(len(shape) <= MAX_DIMENSIONS, key, f"{name} is over the limit of {MAX_DIMENSIONS} dimensions")
    require(
        math.prod(shape) <= MAX_ELEMENTS,
        key,
        f"{name} ({shape_text(shape)}) is over the limit of 2^40 elements",
    )


def _check_dtypes(layer: Layer, values: dict[str, Any], tensors: dict[str, TensorSpec], flowing: str) -> None:
    for name, spec in tensors.items():
        allowed = {flowing, "bool"}
        if flowing != "float64" and (layer.op.float32_parameters or spec["fill"]):
            allowed.add("float32")
        library_rule(
            values,
            spec["dtype"] in allowed,
            f"{name}.dtype" if f"{name}.dtype" in layer.given else f"{layer.op.input}.dtype",
            f"{name} is {spec['dtype']}, but the {layer.op.input} is {flowing}. "
            "Give them one dtype, or turn on autocast",
        )


def _check_whole(layers: list[LayerSpec], settings: dict[str, Any]) -> None:
    shape = layers[0]["tensors"][layers[0]["input"]]["shape"]
    require(
        settings["layout"] == "contiguous" or len(shape) in (4, 5),
        "layout",
        f"channels_last needs an input with 4 or 5 dimensions, not {shape_text(shape)}",
    )
    require(
        settings["pass"] == "forward"
        or any(spec["requires_grad"] for layer in layers for spec in layer["tensors"].values()),
        "pass",
        "pass=backward needs a tensor with requires_grad=true",
    )
