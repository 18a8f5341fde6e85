"""Matrix products, as torch.nn.Linear and torch.matmul."""

import math
from random import Random

from layerlab.cases import values as kinds
from layerlab.cases.onnx.node import Node, NodeLayer, expressible
from layerlab.cases.ops import drawing
from layerlab.cases.ops.base import (
    Op,
    Param,
    Plan,
    Tensor,
    Values,
    broadcast,
    by_name,
    implied_size,
    library_rule,
    require_at_least,
)
from layerlab.cases.values import shape_text


def _linear(values: Values) -> Plan:
    features = implied_size(values, "in_features", values["input"][-1], "features")
    require_at_least(values, 1, "out_features")
    tensors = {"weight": Tensor((values["out_features"], features), std=features**-0.5)}
    if values["bias"]:
        tensors["bias"] = Tensor((values["out_features"],))
    return Plan({}, tensors, {"output": (*values["input"][:-1], values["out_features"])})


def _matmul(values: Values) -> Plan:
    left, right = values["input"], values["other"]
    inner = right[-2:][0]
    both = f"the input ({shape_text(left)}) and other ({shape_text(right)})"
    library_rule(values, left[-1] == inner, "other", f"cannot multiply {both}: {left[-1]} columns meet {inner} rows")
    batch, unequal = broadcast(left[:-2], right[:-2])
    library_rule(values, not unequal, "other", f"the batch sizes of {both} must be equal or 1")
    output = (*batch, *left[-2:-1], *right[1:][-1:])
    return Plan({}, {"other": Tensor(right, std=max(1, inner) ** -0.5)}, {"output": output})


def _generate_linear(rng: Random, op: str) -> drawing.Keys:
    sizes = [rng.randint(1, 40) for _ in range(rng.randint(1, 3))]
    keys: drawing.Keys = {"input": drawing.shape(sizes), "out_features": rng.randint(1, 70)}
    return keys | drawing.some(rng, bias=[False], in_features=[sizes[-1]] * 4 + [3])


def _generate_matmul(rng: Random, op: str) -> drawing.Keys:
    batch, (rows, inner, columns) = [rng.randint(1, 3), rng.randint(1, 4)], (rng.randint(1, 40) for _ in range(3))
    left, right = [*batch, rows, inner], [*drawing.near(rng, [*batch, inner]), columns]
    return {
        "input": drawing.shape(left[rng.randrange(4) :]),
        "other": drawing.shape(right[rng.randrange(3) :] if rng.random() < 0.9 else [inner]),
    }


OPS = [
    Op(
        "linear",
        "linear",
        by_name(
            Param("input", kinds.SHAPE, required=True),
            Param("in_features", kinds.INTEGER, implied=True),
            Param("out_features", kinds.INTEGER, required=True),
            Param("bias", kinds.BOOLEAN, True),
        ),
        ("input", "weight", "bias"),
        _linear,
        libraries=("onednn", "blas", "tensorrt"),
        independent="rows",
        generate=_generate_linear,
    ),
    Op(
        "matmul",
        "matmul",
        by_name(Param("input", kinds.SHAPE, required=True), Param("other", kinds.SHAPE, required=True)),
        ("input", "other"),
        _matmul,
        libraries=("onednn", "blas", "tensorrt"),
        generate=_generate_matmul,
    ),
]


def _from_gemm(node: Node) -> NodeLayer:
    expressible((node.get("alpha", 1), node.get("beta", 1)) == (1, 1), "with alpha or beta")
    rows, features = node.shape()[:: -1 if node.get("transA") else 1]
    width = node.shape(1)[0 if node.get("transB") else 1]
    expressible(not node.has(2) or math.prod(node.shape(2)[:-1]) == 1, "that adds more than a bias")
    keys = {"input": (rows, features), "input.strides": (1, rows) if node.get("transA") else None}
    return "linear", keys | {
        "out_features": width,
        "bias": node.has(2),
        "weight.strides": None if node.get("transB") else (1, width),
    }


def _from_matmul(node: Node) -> NodeLayer:
    if node.inputs[1] in node.values.weights and len(node.shape(1)) == 2:
        return "linear", {"out_features": node.shape(1)[1], "bias": False}
    return "matmul", {"other": node.shape(1)}


FROM_ONNX = {"Gemm": _from_gemm, "MatMul": _from_matmul}
