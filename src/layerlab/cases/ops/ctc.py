"""Connectionist temporal classification, as torch.nn.functional.ctc_loss after a log-softmax."""

from random import Random

from layerlab.cases import values as kinds
from layerlab.cases.ops import drawing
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


def _generate(rng: Random, op: str) -> drawing.Keys:
    steps, batch, classes = rng.randint(8, 40), rng.randint(1, 4), rng.randint(2, 30)
    longest = steps if rng.random() < 0.1 else steps // 4
    return {
        "input": drawing.shape([steps, batch, classes]),
        "target_lengths": ",".join(str(rng.randint(0, longest)) for _ in range(rng.choice([1, batch]))),
    } | drawing.some(
        rng,
        input_lengths=[",".join(str(rng.randint(steps // 2, steps + 1)) for _ in range(batch))],
        blank=[classes - 1, 1, 1, classes],
        reduction=["sum", "none"],
        zero_infinity=[True],
    )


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
        libraries=("cudnn",),
        generate=_generate,
    )
]
