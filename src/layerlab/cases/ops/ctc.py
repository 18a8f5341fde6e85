"""Connectionist temporal classification, as torch.nn.functional.ctc_loss after a log-softmax."""

from layerlab.cases import values as kinds
from layerlab.cases.ops.base import Op, Param, Plan, Values, by_name, library_rule, one_each, require, require_rank

MAX_LABELS = 10**6


def _plan(values: Values) -> Plan:
    require_rank(values["input"], (3,), "steps x batch x classes")
    steps, batch, classes = values["input"]
    require(classes >= 2, "input", "the input needs at least two classes: the blank and a label")
    require(
        batch * max(1, *values["target_lengths"]) <= MAX_LABELS,
        "target_lengths",
        f"the targets are over the limit of {MAX_LABELS:,} labels",
    )
    lengths = {
        key: one_each(key, values[key] or (steps,), batch, f"a batch of {batch}")
        for key in ("input_lengths", "target_lengths")
    }
    library_rule(
        values,
        (longest := max(lengths["input_lengths"])) <= steps,
        "input_lengths",
        f"an input length of {longest} is longer than the input's {steps} steps",
    )
    library_rule(values, 0 <= values["blank"] < classes, "blank", f"blank must be a class, from 0 to {classes - 1}")
    args = lengths | {key: values[key] for key in ("blank", "reduction", "zero_infinity", "seed")}
    return Plan(args | {"classes": classes}, {}, {"output": (batch,) if values["reduction"] == "none" else ()})


OPS = [
    Op(
        "ctc_loss",
        "ctc_loss",
        by_name(
            Param("input", kinds.SHAPE, required=True),
            Param("target_lengths", kinds.at_least(0, kinds.LIST), required=True, per_dimension=True),
            Param("input_lengths", kinds.at_least(1, kinds.LIST), per_dimension=True, implied=True),
            Param("blank", kinds.INTEGER, 0),
            Param("reduction", kinds.choice("mean", "sum", "none"), "mean"),
            Param("zero_infinity", kinds.BOOLEAN, False),
        ),
        ("input",),
        _plan,
    )
]
