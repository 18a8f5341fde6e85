from collections import Counter
from random import Random

import pytest
from standin import OPERATORS

from layerlab.cases.random.generator import MAX_WORK, Generator
from layerlab.cases.random.work import work
from layerlab.cases.text import parse_case


@pytest.mark.parametrize(
    ("device", "backend"), [("cpu", "torch"), ("cuda", "torch"), ("cuda", "cudnn"), ("cpu", "tensorrt")]
)
def test_every_op_gives_valid_cases_of_bounded_size_that_read_back(device, backend):
    generator, rng = Generator(device, backend, OPERATORS), Random(0)
    for name in generator.ops:
        drawn = [generator.draw(rng, name) for _ in range(3)]
        for case in [*drawn, generator.vary(rng, drawn[0])]:
            assert not case.problem and not case.problem_on(device) and parse_case(case.text) == case
            assert (case.ops[0], case.setting("backend")) == (name, backend)
            assert work(case) <= 2 * MAX_WORK[device]


def test_the_cases_have_every_kind_of_trait():
    generator, rng = Generator("cpu", "torch", OPERATORS), Random(1)
    cases = [generator.draw(rng, name) for name in ("conv2d", "batch_norm", "aten.tanh") for _ in range(120)]
    traits = Counter(trait for case in cases for trait in case.traits)
    wanted = {"a view", "an empty tensor", "other values", "values that are not finite", "layout=channels_last"}
    wanted |= {"pass=backward", "dtype=half", "dtype=integer", "dtype=complex", "autocast=half", "onednn=false"}
    assert wanted <= traits.keys() and any(len(case.ops) > 1 for case in cases)
