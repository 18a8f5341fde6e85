"""The fully connected layer, as torch.nn.Linear."""

from layerlab.cases import values as kinds
from layerlab.cases.ops.base import Op, Param, Plan, Tensor, Values, by_name, implied_size, require_at_least


def _plan(values: Values) -> Plan:
    features = implied_size(values, "in_features", values["input"][-1], "features")
    require_at_least(values, 1, "out_features")
    tensors = {"weight": Tensor((values["out_features"], features), std=features**-0.5)}
    if values["bias"]:
        tensors["bias"] = Tensor((values["out_features"],))
    return Plan({}, tensors, {"output": (*values["input"][:-1], values["out_features"])})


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
        _plan,
    )
]
