"""Matrix products, as torch.nn.Linear and torch.matmul."""

from layerlab.cases import values as kinds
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
    return Plan({}, {"other": Tensor(right, std=inner**-0.5)}, {"output": output})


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
    ),
    Op(
        "matmul",
        "matmul",
        by_name(Param("input", kinds.SHAPE, required=True), Param("other", kinds.SHAPE, required=True)),
        ("input", "other"),
        _matmul,
    ),
]
