"""Reads one ONNX node as a layer, or else as an operator."""

import math
from collections.abc import Callable
from typing import Any

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.onnx.node import Inexpressible, Node, NodeLayer, Operand, expressible
from layerlab.cases.ops import MODULES
from layerlab.cases.recorded.writing import case_of
from layerlab.cases.values import BYTES_PER_ELEMENT, FLOAT_DTYPES
from layerlab.importers.onnx.operators import OPERATORS
from layerlab.importers.onnx.shapes import Values
from layerlab.worker.protocol import shape_argument

LAYERS: dict[str, Callable[[Node], NodeLayer]] = {
    name: reader for module in MODULES for name, reader in getattr(module, "FROM_ONNX", {}).items()
}


def is_taken(node: Any) -> bool:
    return node.domain in ("", "ai.onnx") and (node.op_type in LAYERS or node.op_type in OPERATORS)


def read_node(node: Any, values: Values) -> tuple[NodeLayer, dict[str, Operand]]:
    """Returns the op and its keys, and an operator's tensors by their keys. Raises Inexpressible."""
    try:
        try:
            if node.op_type in LAYERS:
                return _as_layer(Node(node, values)), {}
        except Inexpressible:
            if node.op_type not in OPERATORS:
                raise
        return _as_operator(Node(node, values))
    except KeyError:
        raise Inexpressible("whose shapes could not be worked out") from None
    except (IndexError, TypeError, ValueError, ZeroDivisionError):
        raise Inexpressible("with unexpected inputs or attributes") from None


def _as_layer(node: Node) -> NodeLayer:
    dtypes = {node.values.dtype(name) for name in node.inputs[: 1 if "size" in node.op_type else 3] if name}
    expressible(node.dtype() in FLOAT_DTYPES, f"in {node.dtype()}")
    expressible(len(dtypes) == 1 or node.op_type == "Upsample", "with several dtypes")
    op, op_keys = LAYERS[node.op_type](node)
    node.require_all_read()
    keys = {"input": node.shape(), "dtype": node.dtype(), **op_keys}
    shape = _valid_case(op, keys).output_shape
    if node.values.knows(node.outputs[0]):
        expressible(math.prod(shape or ()) == math.prod(node.output), "whose output has another size in torch")
    return op, keys


def _as_operator(node: Node) -> tuple[NodeLayer, dict[str, Operand]]:
    op, arguments = OPERATORS[node.op_type](node)
    node.require_all_read()
    operands = {key: value for key, value in arguments.items() if isinstance(value, Operand)}
    for key, items in arguments.items():
        listed = enumerate(items) if isinstance(items, list) else ()
        operands |= {f"{key}.{number}": item for number, item in listed if isinstance(item, Operand)}
    for operand in operands.values():
        expressible(operand.dtype in BYTES_PER_ELEMENT, f"in {operand.dtype}")
    dtype = next(iter(operands.values())).dtype
    keys = {key: _text(value) for key, value in arguments.items()} | {"dtype": dtype}
    for key, operand in operands.items():
        keys |= {f"{key}.dtype": operand.dtype} if operand.dtype != dtype else {}
        keys |= {f"{key}.{name}": value for name, value in operand.values.items()}
    _valid_case(op, keys)
    return (op, keys), operands


def _text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return ",".join(map(str, map(_text, value))) or "[]"
    return shape_argument(value.shape) if isinstance(value, Operand) else value


def _valid_case(op: str, keys: dict[str, Any]) -> LayerCase:
    if (case := case_of(op, keys)) is None:
        raise Inexpressible("on an empty tensor, or with arguments that layerlab does not support")
    if case.problem:  # valid in ONNX, so not the model's fault
        raise Inexpressible(f"that torch does not accept ({case.problem.message})")
    return case
