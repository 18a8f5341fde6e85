"""Computes an ONNX model node by node, so that ONNX Runtime is not its own reference.

A common node is computed by ONNX's own definition in numpy, or by torch where that is too slow. Any other runs alone in
ONNX Runtime, where nothing can be fused with it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from ..protocol import needed_by
from .ort_sessions import ort_session

# With the first opset from which that definition is fast, and agrees with runtimes on ONNX's operator tests.
DEFINED = {
    **dict.fromkeys(["Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Exp", "Log", "Neg", "Abs", "Sin", "Cos"], 9),
    **dict.fromkeys(["Relu", "LeakyRelu", "Sigmoid", "Tanh", "MatMul", "Gemm", "GlobalAveragePool", "Where"], 9),
    **dict.fromkeys(["Constant", "Shape", "Reshape", "Flatten", "Transpose", "Concat", "Gather", "Expand"], 9),
    **dict.fromkeys(["Squeeze", "Unsqueeze", "Slice", "ReduceMean", "ReduceSum", "InstanceNormalization"], 11),
    **dict.fromkeys(["Equal", "Less", "Greater", "Not", "And", "Or", "Min", "Max", "Floor", "Ceil", "Identity"], 9),
    **dict.fromkeys(["Cast", "ConstantOfShape", "Reciprocal", "HardSigmoid", "Elu", "Tile", "ArgMax", "ArgMin"], 9),
    **dict.fromkeys(["Clip", "Round", "Range", "CumSum", "ReduceMax", "ReduceMin"], 11),
    "Softmax": 13,
    "BatchNormalization": 14,
    "LayerNormalization": 17,
}
_IN_TORCH = ("Conv", "ConvTranspose", "MaxPool", "Erf")
_ONLY_MOVE = {"Constant", "Reshape", "Flatten", "Transpose", "Concat", "Gather", "Expand", "Slice"}
_ONLY_MOVE |= {"Squeeze", "Unsqueeze"}


class Interpreter:
    def __init__(self, path: str) -> None:
        self.model = onnx.load(path)
        self.opset = max(opset.version for opset in self.model.opset_import if opset.domain in ("", "ai.onnx"))
        self.left_to_the_runtime: set[str] = set()  # types of node
        self.has_float16 = False  # known after a run
        self.weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}

    def run(
        self, feeds: dict[str, Any], names: list[str], noisy: Callable[[Any], Any], widens: bool = False
    ) -> list[Any]:
        """`noisy` is applied to what each node computes from the inputs. `widens` turns float16 into float32."""
        values, nodes, varying = {**self.weights, **feeds}, self.model.graph.node, set(feeds)
        last_use = {name: number for number, node in enumerate(nodes) for name in needed_by(node)}
        for number, node in enumerate(nodes):
            given = {name: values[name] for name in needed_by(node)}
            if halves := [name for name, x in given.items() if x.dtype == np.float16]:
                self.has_float16 = True
                given |= {name: given[name].astype(np.float32) for name in halves if widens}
            outputs = [name for name in node.output if name]
            varies = node.op_type != "Shape" and not varying.isdisjoint(given)
            varying.update(outputs if varies else ())
            for name, value in zip(outputs, self._compute(node, given, outputs)):
                is_exact = not varies or node.op_type in _ONLY_MOVE or np.array_equal(value, np.trunc(value + 0.0))
                values[name] = np.asarray(value if is_exact else noisy(value))
            for name in given:
                if last_use[name] == number and name not in names:
                    del values[name]
        return [values[name] for name in names]

    def _compute(self, node: Any, given: dict[str, Any], outputs: list[str]) -> list[Any]:
        is_standard = node.domain in ("", "ai.onnx")
        with contextlib.suppress(RuntimeError):  # torch refuses some sizes that ONNX allows
            if is_standard and node.op_type in _IN_TORCH and (found := _in_torch(node, given)) is not None:
                return [found]
        kinds = {name: helper.np_dtype_to_tensor_dtype(x.dtype) for name, x in given.items()}
        ports = [helper.make_tensor_value_info(name, kinds[name], x.shape) for name, x in given.items()]
        graph = helper.make_graph([node], "node", ports, list(map(helper.make_empty_tensor_value_info, outputs)))
        is_plain = all(x.size and x.dtype != np.float16 for x in given.values()) and len(outputs) == 1
        if is_standard and is_plain and self.opset >= DEFINED.get(node.op_type, np.inf):
            with np.errstate(all="ignore"):
                return list(map(np.asarray, ReferenceEvaluator(graph, opsets={"": self.opset}).run(None, given)))
        self.left_to_the_runtime.add(node.op_type)
        alone = helper.make_model(
            graph,
            opset_imports=self.model.opset_import,
            ir_version=self.model.ir_version,
            functions=self.model.functions,
        )
        return ort_session(alone.SerializeToString()).run(None, given)


def _in_torch(node: Any, given: dict[str, Any]) -> Any:
    """None if the node leaves its sizes to the runtime."""
    a = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    arrays = [given[name] for name in node.input if name]
    count = arrays[0].ndim - 2
    is_implied = a.get("auto_pad", b"NOTSET").startswith(b"SAME") or a.get("ceil_mode") or "output_shape" in a
    if is_implied or count > 3 or node.output[1:] or arrays[0].dtype.kind != "f":
        return None
    x, *rest = (
        torch.tensor(array, dtype=torch.float64 if array.dtype == np.float64 else torch.float32) for array in arrays
    )
    pads, stride, dilation = a.get("pads", [0] * 2 * count), a.get("strides", 1), a.get("dilations", 1)
    ends = [pads[dim + end] for dim in reversed(range(count)) for end in (0, count)]
    if node.op_type == "Erf":
        y = x.erf()
    elif node.op_type == "MaxPool":
        y = getattr(F, f"max_pool{count}d")(F.pad(x, ends, value=-np.inf), a["kernel_shape"], stride, 0, dilation)
    elif node.op_type == "Conv":
        y = getattr(F, f"conv{count}d")(F.pad(x, ends), *[*rest, None][:2], stride, 0, dilation, a.get("group", 1))
    else:
        extra = a.get("output_padding", 0)
        y = getattr(F, f"conv_transpose{count}d")(x, *[*rest, None][:2], stride, 0, extra, a.get("group", 1), dilation)
        y = F.pad(y, [-end for end in ends])
    return y.numpy().astype(arrays[0].dtype)
