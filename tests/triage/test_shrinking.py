"""Shrinking against invented bugs, whose minima are known."""

import random

import pytest
from random_cases import GENERATORS, valid_cases

from layerlab.cases.text import parse_case
from layerlab.triage.bugs import Bug
from layerlab.triage.shrink.shrinker import Shrinker


class Invented:
    cleared_together = Bug.cleared_together
    rejected, trials = frozenset(), None

    def __init__(self, text, holds, spares_good=lambda case: True):
        self.case, self.condition, self.spares_good, self.count = parse_case(text), holds, spares_good, 0
        assert holds(self.case)

    def holds(self, case):
        assert not case.problem
        self.count += 1
        return self.condition(case)


def shrunk(*arguments):
    shrinker = Shrinker(Invented(*arguments))
    shrinker.run()
    return shrinker


def shape(case, name="input"):
    return case.job["layers"][0]["tensors"][name]["shape"]


def args(case):
    return case.job["layers"][0]["args"]


CONV = "conv2d input=32x64x56x56 out_channels=64 kernel_size=3 stride=2 padding=1 dtype=float16 pass=backward"
MINIMA = [
    (CONV, lambda c: shape(c)[2] >= 37, "conv2d input=1x1x37x1 out_channels=1 kernel_size=1"),
    (
        CONV,
        lambda c: args(c)["stride"][1] > 1 and shape(c, "weight")[2] == 3 and c.setting("dtype") == "float16",
        "conv2d input=1x1x3x1 out_channels=1 kernel_size=3x1 stride=1x2 dtype=float16",
    ),
    (CONV, lambda c: shape(c)[1] % 8 == 0 and shape(c)[1] >= 40, "conv2d input=1x40x1x1 out_channels=1 kernel_size=1"),
    (
        "conv2d input=32x32x32x32 out_channels=32 kernel_size=3 groups=32",
        lambda c: args(c)["groups"] >= 5 and shape(c)[0] >= 9,
        "conv2d input=9x5x1x1 out_channels=5 kernel_size=1 groups=5",
    ),
    (
        "sdpa query=4x8x704x64 key=4x8x704x64 mask=causal key.mean=-4",
        lambda c: shape(c, "key")[2] % 128 == 64 and "key.mean" in c.text,
        "sdpa query=1x1x1x1 key=1x1x64x1 key.mean=-4",
    ),
    (
        "lstm input=12x5x8 hidden_size=16 num_layers=3 lengths=12,9,7,7,2",
        lambda c: len(set(args(c)["lengths"] or ())) > 1,
        "lstm input=2x2x1 hidden_size=1 lengths=2,1",
    ),
    (
        "group_norm input=8x96x7 num_groups=32",
        lambda c: shape(c)[1] // args(c)["num_groups"] == 3,
        "group_norm input=1x3x1 num_groups=1",
    ),
    (
        "conv2d input=2x3x64x64 out_channels=16 kernel_size=7 | batch_norm | relu | max_pool2d kernel_size=2 | relu",
        lambda c: {"batch_norm", "max_pool2d"} <= {layer.op.name for layer in c.layers} and shape(c)[0] > 1,
        "batch_norm input=2x1x1x1 | max_pool2d kernel_size=1",
    ),
    (
        "conv1d input=9x2x4 out_channels=3 kernel_size=1 | layer_norm autocast=bfloat16",
        lambda c: "layer_norm" in c.ops and ("dtype=bfloat16" in c.text or (len(c.ops) > 1 and "autocast" in c.text)),
        "layer_norm input=1x1x1 dtype=bfloat16",
    ),
    (
        "aten.mul self=4 other=4 dtype=int32 self.dtype=bfloat16",
        lambda c: all(word in c.text for word in ("self=", "other=", "bfloat16")),
        "aten.mul self=1 other=1 dtype=bfloat16",
    ),
    (
        "interpolate input=1x1x8x2 scale_factor=0.5 mode=bilinear",
        lambda c: c.output_shape[2] > 1 and c.output_shape[3] == 1,
        "interpolate input=1x1x1x1 size=2x1",
    ),
]


@pytest.mark.parametrize(("text", "holds", "minimum"), MINIMA, ids=[minimum for *_, minimum in MINIMA])
def test_a_known_minimum_is_reached(text, holds, minimum):
    assert shrunk(text, holds).best.text == minimum


def test_the_good_stack_stays_good():
    shrinker = shrunk("relu input=1000", lambda c: shape(c)[0] >= 100, lambda c: shape(c)[0] >= 300)
    assert shrinker.best.text == "relu input=300"


def test_the_nearest_step_is_the_boundary_and_the_rest_say_what_matters():
    text = "sdpa query=70000x2x1x8 key=70000x2x2x8 dtype=float16 seed=3"
    shrinker = shrunk(text, lambda c: shape(c, "key")[0] == shape(c, "query")[0] >= 65536 and "float16" in c.text)
    assert [step.what for step in shrinker.steps()] == ["query[0] and key[0] = 65536 (gone at 65535)", "dtype=float16"]
    assert shrinker.bug.count < 150


@pytest.mark.parametrize("op", GENERATORS)
def test_any_case_shrinks_to_a_smaller_one_that_shrinks_no_further(op):
    for case in valid_cases(random.Random(0), op, 2):
        least = case.bytes_needed // 4

        def holds(candidate, least=least):
            return candidate.bytes_needed >= least

        best = shrunk(case.text, holds).best
        assert holds(best) and len(best.text) <= len(case.text) + 12
        assert shrunk(best.text, holds).best == best
