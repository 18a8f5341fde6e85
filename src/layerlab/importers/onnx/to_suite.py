"""Makes a suite of the layers and operators of an ONNX model."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from layerlab.cases.onnx import running
from layerlab.cases.onnx.inputs import read_inputs
from layerlab.cases.onnx.model_file import load_model
from layerlab.cases.onnx.node import Inexpressible
from layerlab.cases.tensor_file import TensorFile
from layerlab.importers.draft import Draft
from layerlab.importers.onnx.nodes import is_taken, read_node
from layerlab.importers.onnx.shapes import Values
from layerlab.util.errors import LabError

OLDEST_OPSET = 9
RUN_SECONDS = 300
MAX_KNOB_ELEMENTS = 4  # an input this small is usually a speed or a scale, for which 1 is valid


def read_onnx(path: Path, sizes: Mapping[str, tuple[int, ...]], inputs: str | None = None) -> Draft:
    """Imports a model. `sizes` maps the name of a dynamic size to a number, or the name of an input to a shape."""
    model = _load(path)
    try:
        files = {
            name or model.graph.input[0].name: file for name, file in (read_inputs(inputs).files if inputs else ())
        }
    except ValueError as error:
        raise LabError(str(error), f"--inputs {inputs}") from None
    sizes = {name: file.shape for name, file in files.items()} | dict(sizes)
    given = "".join(f", {name}={'x'.join(map(str, size))}" for name, size in sizes.items())
    draft, values = Draft(f"The layers of {path.name}{given}"), followed(model, sizes, path)
    if values.opset < OLDEST_OPSET:
        raise LabError(f"its opset is {values.opset}; export the model with opset {OLDEST_OPSET} or later", str(path))
    tensors = [name for node in model.graph.node for name in node.output if name and _is_tensor(values, name)]
    if not all(map(values.knows, tensors)):
        try:
            seen = running.types_in(model, path.parent, _inputs(model, values, files), tensors, RUN_SECONDS)
            values = followed(model, sizes, path, seen)
            source = "the given inputs" if files else "made-up inputs; give real ones with --inputs"
            draft.remarks.append(f"other sizes where they depend on data. These are from one run on {source}")
        except running.CannotRun as error:
            draft.remarks.append(f"the sizes that depend on data, since ONNX Runtime could not run the model: {error}")
    for number, node in enumerate(model.graph.node):
        _add(draft, node, values, node.name.strip("/") or f"{node.op_type} {number}")
    return draft


def followed(
    model: Any, sizes: Mapping[str, tuple[int, ...]], path: Path, seen: dict[str, Any] | None = None
) -> Values:
    values = Values(model, sizes, str(path))
    values.seen = seen or {}
    for node in model.graph.node:
        values.follow(node)
    return values


def _load(path: Path) -> Any:
    try:
        model = load_model(path)
    except ValueError as error:
        raise LabError(str(error), str(path)) from None
    return onnx.inliner.inline_local_functions(model) if model.functions else model


def _is_tensor(values: Values, name: str) -> bool:
    return name not in values.types or values.types[name].WhichOneof("value") in (None, "tensor_type")


def _inputs(model: Any, values: Values, files: Mapping[str, TensorFile]) -> running.Arrays:
    """Whole numbers are 1, which is a valid token and mask value, or else the longest size if they are lengths."""
    shapes = {port.name: values.shape(port.name) for port in model.graph.input if port.name not in values.weights}
    longest, arrays = max((shape[-1] for shape in shapes.values() if shape[1:]), default=1), {}
    for name, shape in shapes.items():
        dtype = values.dtype(name)
        if dtype not in np.sctypeDict:
            raise running.CannotRun(f"the input '{name}' is {dtype}")
        if name in files:
            arrays[name] = files[name].array().astype(dtype)
        elif "float" in dtype and math.prod(shape) > MAX_KNOB_ELEMENTS:
            arrays[name] = np.random.default_rng(0).normal(0, 0.1, shape).astype(dtype)
        else:
            arrays[name] = np.full(shape, longest if "len" in name.lower() and "int" in dtype else 1, dtype)
    return arrays


def _add(draft: Draft, node: Any, values: Values, name: str) -> None:
    """A node that works only on weights and shapes is no layer, since a runtime computes it once."""
    if all(output in values.fixed for output in node.output if output):
        return
    if is_taken(node):
        try:
            draft.add(*read_node(node, values)[0], name)
        except Inexpressible as error:
            draft.unseen[f"{node.op_type} {error}"] += 1
    elif any(attribute.HasField("g") for attribute in node.attribute):
        draft.unseen[f"the subgraphs of {node.op_type}"] += 1
    else:
        is_standard = node.domain in ("", "ai.onnx")
        draft.unseen[node.op_type if is_standard else f"the custom operator {node.domain}.{node.op_type}"] += 1
