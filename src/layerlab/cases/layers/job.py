"""Checks a case against every rule, and builds the job that the worker runs."""

import math
from collections.abc import Sequence
from typing import Any

from layerlab.cases.layers.backends import all_settings, check_backend
from layerlab.cases.layers.layer import Layer
from layerlab.cases.layers.operator import is_argument, likely_shape
from layerlab.cases.ops.base import Invalid, Op, Plan, Shape, Tensor, library_rule, require
from layerlab.cases.settings import ATTRIBUTES
from layerlab.cases.values import BYTES_PER_ELEMENT, ONLY_A_BATCH, shape_text
from layerlab.worker.protocol import MAX_ELEMENTS, OPERATOR, Job, LayerSpec, TensorSpec, reach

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
            specs.append((_operator_spec if layer.is_operator else _layer_spec)(layer, settings, specs, last))
            if last and not layers[0].is_operator:
                _check_whole(specs, settings)
        except Invalid as error:
            where = f"layer {index + 1} ({layer.op.name})" if len(layers) > 1 else layer.op.name
            is_guessed = index and layers[index - 1].is_operator and layer.op.input not in layer.given
            hint = f". If the operator before it changes the shape, give {layer.op.input}=SHAPE" if is_guessed else ""
            raise InvalidCase(index, error.key, f"{where}: {error}{hint}") from None
    return {"settings": settings, "layers": specs}


def bytes_needed(job: Job) -> int:
    """Returns a lower bound on memory: the case's own tensors and gradients, without any workspace."""
    total = 0
    for layer in job["layers"]:
        for spec in layer["tensors"].values():
            total += math.prod(spec["shape"]) * BYTES_PER_ELEMENT.get(spec["dtype"], 1) * (1 + spec["requires_grad"])
        outputs = sum(math.prod(shape) for shape in layer["outputs"].values() if layer["family"] != OPERATOR)
        total += outputs * BYTES_PER_ELEMENT[job["settings"]["dtype"]] * (1 + bool(layer["gradients"]))
    return total


def _operator_spec(layer: Layer, settings: dict[str, Any], earlier: list[LayerSpec], last: bool) -> LayerSpec:
    """The worker replaces `tensors` and `outputs`. Until then, the output is taken to have the input's shape."""
    op, attributes = layer.op, dict[str, dict[str, Any]]()
    for key, value in layer.given.items():
        if not is_argument(key):
            tensor, _, name = key.rpartition(".")
            attributes.setdefault(tensor, {})[name] = value
    for tensor, of_tensor in attributes.items():
        _check_source(tensor, of_tensor)
        if file := of_tensor.get("file"):
            of_tensor.update(file=file.spec, file_shape=file.shape)
    shape = earlier[-1]["outputs"]["output"] if earlier else likely_shape(layer.given)
    _check_size(op.input, op.input, shape, may_be_empty=True)
    dtype = layer.given.get(f"{op.input}.dtype") if last else None
    first = _tensor_spec(op.input, Tensor(shape, dtype=dtype), {}, settings)
    keys = {key: value for key, value in layer.given.items() if is_argument(key)}
    return {
        "op": op.name,
        "family": op.family,
        "input": op.input,
        "args": {"keys": keys, "attributes": attributes, "flowing": shape if earlier else None, "feeds": None},
        "tensors": {} if earlier else {op.input: first},
        "outputs": {"output": shape},
        "gradients": {},
    }


def _layer_spec(layer: Layer, settings: dict[str, Any], earlier: list[LayerSpec], last: bool) -> LayerSpec:
    op = layer.op
    values = settings | layer.given | {name: layer.given.get(name, param.default) for name, param in op.params.items()}
    if earlier and earlier[-1]["family"] == OPERATOR:  # the worker checks that the operator puts out this shape
        shape = values[op.input] or earlier[-1]["outputs"]["output"]
        earlier[-1]["outputs"]["output"] = earlier[-1]["args"]["feeds"] = shape
    if earlier:
        flowing = earlier[-1]["outputs"]["output"]
        require(flowing, op.input, "the previous layer returns a single number, which no layer takes as input")
        require(
            values[op.input] in (None, flowing),
            op.input,
            f"{op.input} is given as {shape_text(values[op.input] or ())}, "
            f"but the previous layer returns {shape_text(flowing)}",
        )
        values[op.input] = flowing
    is_empty = op.is_model or 0 in values[op.input]  # a model's own inputs may be empty
    plan = _plan_for_no_samples(op, values) if is_empty and not op.is_model else op.plan(values)

    made = plan.tensors if earlier or op.is_model else {op.input: Tensor(values[op.input]), **plan.tensors}
    tensors = {name: _tensor_spec(name, tensor, layer.given, settings) for name, tensor in made.items()}
    # With --anyway, a computed output size may be zero or negative.
    outputs = {name: tuple(max(int(not is_empty), size) for size in shape) for name, shape in plan.outputs.items()}
    for name, shape in outputs.items():
        _check_size(op.input, name, shape, is_empty)
    for name, tensor in made.items():
        _check_size(tensor.key or name, name, tensor.shape, is_empty)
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


def _plan_for_no_samples(op: Op, values: dict[str, Any]) -> Plan:
    """Plans a layer whose input is empty. The 0 must be its batch, and so the first size of the output too."""
    shape = values[op.input]
    is_empty = f"{op.input} ({shape_text(shape)}) is empty"
    is_unbatched = len(shape) == 1 or op.name[-2:] == f"{len(shape) - 1}d"  # its first size is the channels
    require(not is_unbatched and 0 not in shape[1:], op.input, f"{is_empty}. {ONLY_A_BATCH}")
    require(op.family not in ("rnn", "ctc_loss"), op.input, f"{is_empty}, which layerlab's {op.name} does not take")
    plan = op.plan(values)
    output = plan.outputs["output"]
    require(output[:1] == (0,), op.input, f"{is_empty}, but the output's batch is not. {ONLY_A_BATCH}")
    return plan


def _tensor_spec(name: str, tensor: Tensor, given: dict[str, Any], settings: dict[str, Any]) -> TensorSpec:
    key = tensor.key or name
    attributes = {attribute: given[f"{key}.{attribute}"] for attribute in ATTRIBUTES if f"{key}.{attribute}" in given}
    attributes = {"file": tensor.file} if tensor.file else attributes
    shape, strides = tensor.shape, attributes.get("strides")
    _check_source(key, attributes)
    require(
        attributes.get("layout") != "channels_last" or len(shape) in (4, 5),
        f"{key}.layout",
        f"channels_last needs 4 or 5 dimensions, but {name} is {shape_text(shape)}",
    )
    require(
        strides is None or len(strides) == len(shape),
        f"{key}.strides",
        f"{key}.strides needs a value for each dimension of {shape_text(shape)}",
    )
    last = attributes.get("offset", 0) + reach(shape, strides or ())
    require(last < MAX_ELEMENTS, f"{key}.strides", f"{name} spans more than the limit of 2^40 elements")
    require(
        tensor.differentiable or not attributes.get("requires_grad"),
        f"{key}.requires_grad",
        f"{name} takes no gradient",
    )
    require(
        not (tensor.fill and attributes.keys() & {"mean", "std", "range", "file"}),
        key,
        f"{name} is filled with a fixed pattern, so it takes no other values",
    )
    default_dtype = "bool" if tensor.fill else given.get(f"{tensor.dtype_of}.dtype", settings["dtype"])
    spec: TensorSpec = {
        "shape": shape,
        "dtype": attributes.get("dtype", tensor.dtype or default_dtype),
        "mean": attributes.get("mean", tensor.mean),
        "std": attributes.get("std", tensor.std),
        "channels_last": attributes.get("layout", settings["layout"]) == "channels_last" and len(shape) in (4, 5),
        "strides": strides,
        "offset": attributes.get("offset", 0),
        "requires_grad": attributes.get("requires_grad", tensor.differentiable and settings["pass"] == "backward"),
        "fill": tensor.fill,
    }
    if "range" in attributes:
        spec["range"] = attributes["range"]
    if file := attributes.get("file"):
        holds = f"{key}.file holds {shape_text(file.shape)}"
        require(file.shape == shape, f"{key}.file", f"{holds}, but {name} is {shape_text(shape)}")
        require("complex" not in file.dtype, f"{key}.file", f"{key}.file is complex, which only an operator takes")
        spec["file"] = file.spec
    return spec


def _check_source(key: str, attributes: dict[str, Any]) -> None:
    sources = ("file", "range", "mean" if "mean" in attributes else "std")
    named = [f"{key}.{name}" for name in sources if name in attributes]
    require(
        len(named) < 2,
        named[-1] if named else key,
        f"{' and '.join(named)} each set the tensor's values; give only one of them",
    )


def _check_size(key: str, name: str, shape: Shape, may_be_empty: bool) -> None:
    require(may_be_empty or 0 not in shape, key, f"{name} would be empty, though the input is not. {ONLY_A_BATCH}")
    require(len(shape) <= MAX_DIMENSIONS, key, f"{name} is over the limit of {MAX_DIMENSIONS} dimensions")
    require(
        math.prod(shape) <= MAX_ELEMENTS,
        key,
        f"{name} ({shape_text(shape)}) is over the limit of 2^40 elements",
    )


def _check_dtypes(layer: Layer, values: dict[str, Any], tensors: dict[str, TensorSpec], flowing: str) -> None:
    for name, spec in tensors.items():
        allowed = {flowing, "bool"}
        if flowing != "float64" and (layer.op.float32_parameters or name == "mask"):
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
