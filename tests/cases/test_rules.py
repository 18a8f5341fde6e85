import random

import pytest
from random_cases import GENERATORS, as_text
from support import in_stack

from layerlab.cases.text import parse_case

CASES_PER_OP = 200


@pytest.fixture(scope="module")
def answers():
    rng = random.Random(0)
    drawn = [(op, generate(rng, op)) for op, generate in GENERATORS.items() for _ in range(CASES_PER_OP)]
    return list(zip(drawn, in_stack("oracle.py", drawn), strict=True))


def our_shapes(text):
    case = parse_case(text)
    if case.problem:
        return None
    return [list(shape) for name, shape in case.job["layers"][0]["outputs"].items() if not name.startswith("new_")]


@pytest.mark.real
@pytest.mark.parametrize("op", GENERATORS)
def test_rules_and_output_shapes_agree_with_torch(answers, op):
    torch_says = {as_text(op, keys): shapes for (name, keys), shapes in answers if name == op}
    assert (op == "relu" or None in torch_says.values()) and any(torch_says.values())
    assert {text: shapes for text, shapes in torch_says.items() if our_shapes(text) != shapes} == {}


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        (
            "conv2d input=1x80x8x8 in_channels=48 out_channels=4 kernel_size=3",
            "in_channels",
            "48, but the input has 80",
        ),
        ("conv2d input=1x3x2x2 out_channels=4 kernel_size=3", "kernel_size", "spans 3x3, more than the padded"),
        ("sdpa query=1x8x4x8 key=1x2x4x8", "key", "set enable_gqa=true"),
        ("sdpa query=2x4x8 key=0x4x8", "key", "key's batch and heads (0) do not match query's (2)"),
        ("sdpa query=0x4x8 key=2x4x8", "key", "key's batch and heads (2) do not match query's (0)"),
        ("sdpa query=1x1x4x8 key=1x1x4x8 mask=full is_causal=true", "mask", "not both"),
        ("lstm input=6x3x16 hidden_size=4 lengths=7,6,2", "lengths", "longer than the input's 6 steps"),
        ("linear input=4x8 out_features=2 weight.dtype=half", "weight.dtype", "or turn on autocast"),
        ("linear input=4x8 out_features=2 layout=nhwc", "layout", "4 or 5 dimensions"),
        ("linear input=4x8 out_features=2 input.strides=1", "input.strides", "a value for each dimension"),
        ("linear input=9999999x9999999 out_features=2", "input", "over the limit of 2^40 elements"),
        ("interpolate input=1x1x4 size=8 pass=backward input.requires_grad=no", "pass", "requires_grad=true"),
        ("linear input=4x8 out_features=2 | linear in_features=8 out_features=2", "in_features", "layer 2 (linear)"),
    ],
)
def test_a_broken_rule_names_the_key_and_the_remedy(text, key, message):
    problem = parse_case(text).problem
    assert problem.key == key
    assert message in problem.message
