"""Finds the shape of each value of an ONNX graph, without its weights.

Exported graphs compute shapes at run time, which ONNX's own shape inference cannot follow. So this goes node by node
and evaluates the small integer tensors on the way.
"""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from layerlab.cases.onnx.model_file import RANDOM, port_of
from layerlab.util.errors import LabError, suggest
from layerlab.worker.protocol import needed_by

MAX_CONSTANT = 1024  # elements


class Values:
    def __init__(self, model: Any, sizes: Mapping[str, tuple[int, ...]], place: str) -> None:
        """`sizes` maps the name of a dynamic size to a number, or the name of an input to a shape."""
        self.imports, graph = list(model.opset_import), model.graph
        self.opset = max((opset.version for opset in self.imports if opset.domain in ("", "ai.onnx")), default=0)
        self.types = {t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer}
        self.weights = set(self.types)
        self.fixed = set(self.types)  # the values that follow from weights and shapes, and not from data
        self.seen: dict[str, Any] = {}  # the types that a real run gave
        self.constants: dict[str, Any] = {
            tensor.name: numpy_helper.to_array(tensor)
            for tensor in graph.initializer
            if tensor.data_location != onnx.TensorProto.EXTERNAL and math.prod(tensor.dims) <= MAX_CONSTANT
        }
        self.types |= _input_types([value for value in graph.input if value.name not in self.types], sizes, place)
        self._declared = {value.name: value.type for value in (*graph.value_info, *graph.output)}

    def shape(self, name: str) -> tuple[int, ...]:
        """Returns a value's shape. Raises KeyError if the shape is unknown."""
        if not _is_known(kind := self.types[name]):
            raise KeyError(name)
        return tuple(dim.dim_value for dim in kind.tensor_type.shape.dim)

    def dtype(self, name: str) -> str:
        return port_of(self.types[name]).dtype

    def follow(self, node: Any) -> None:
        """Infers a node's outputs. Any error leaves them unknown, since ONNX's errors share no base class."""
        inputs = list(filter(None, node.input))
        with contextlib.suppress(Exception):
            schema = onnx.defs.get_schema(node.op_type, self.opset, node.domain.removeprefix("ai.onnx"))
            data = {name: numpy_helper.from_array(self.constants[name]) for name in inputs if name in self.constants}
            types = {name: self.types[name] for name in inputs}
            self.types |= onnx.shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=self.imports)
        for name in node.output:
            if name in self.seen:
                self.types[name] = self.seen[name]
            elif not _is_known(self.types.get(name)) and name in self._declared:
                self.types[name] = self._declared[name]
        if node.op_type in RANDOM:
            return
        for known in (self.weights, self.fixed):
            known.update(node.output if all(name in known for name in needed_by(node)) else ())
        self.fixed.update(node.output if node.op_type in ("Shape", "Size") else ())
        with contextlib.suppress(Exception):
            self._evaluate(node, inputs)

    def knows(self, name: str) -> bool:
        return _is_known(self.types.get(name))

    def _evaluate(self, node: Any, inputs: list[str]) -> None:
        if node.op_type in ("Shape", "Size"):
            given = {inputs[0]: np.broadcast_to(np.float32(0), self.shape(inputs[0]))}
        else:
            given = {name: self.constants[name] for name in inputs}
            if any(_is_known(self.types.get(n)) and math.prod(self.shape(n)) > MAX_CONSTANT for n in node.output):
                return
        # Wrapped in a graph, because the evaluator assumes the newest opset for a bare node.
        before, after = (list(map(helper.make_empty_tensor_value_info, names)) for names in (given, node.output))
        evaluator = ReferenceEvaluator(helper.make_graph([node], "node", before, after), opsets={"": self.opset})
        for name, value in zip(node.output, map(np.asarray, evaluator.run(None, given)), strict=True):
            self.types[name] = helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            self.constants[name] = value


def _is_known(kind: Any) -> bool:
    return bool(kind and kind.tensor_type.HasField("shape")) and all(
        dim.HasField("dim_value") and dim.dim_value >= 0 for dim in kind.tensor_type.shape.dim
    )


def _input_types(inputs: list[Any], sizes: Mapping[str, tuple[int, ...]], place: str) -> dict[str, Any]:
    declared = {value.name: list(port_of(value.type).shape or ()) for value in inputs}
    names = {size for shape in declared.values() for size in shape if isinstance(size, str)} - {"?"}
    for name, given in sizes.items():
        if name not in names and name not in declared:
            raise LabError(
                f"no dynamic size or input is called '{name}'. {suggest(name, names | set(declared))}", place
            )
        if name not in declared and len(given) > 1:
            raise LabError(f"'{name}' is a single dynamic size, so give it one number", place)
    types, missing = {}, []
    for value in inputs:
        declared_shape = declared[value.name]
        shape = sizes.get(value.name) or [
            sizes[size][0] if isinstance(size, str) and size in sizes else size for size in declared_shape
        ]
        is_other = any(a != b for a, b in zip(declared_shape or (), shape, strict=False) if isinstance(a, int))
        if declared_shape and (len(declared_shape) != len(shape) or is_other):
            message = f"the input '{value.name}' is {declared_shape} in the model, which {list(shape)} does not fit"
            raise LabError(message, place)
        if "?" in shape:
            missing.append(
                f"--dim {value.name}={'x'.join(str(size) if isinstance(size, int) else 'N' for size in shape)}"
            )
        else:
            missing += [f"--dim {size}=N" for size in shape if isinstance(size, str)]
        types[value.name] = helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shape)
    if missing:
        raise LabError(f"the model has dynamic sizes. Give them with {' '.join(dict.fromkeys(missing))}", place)
    return types
