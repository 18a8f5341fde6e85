import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_cases import GENERATORS, as_text

from layerlab.cases.ops import OPS
from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake

CONV = "conv2d input=2x3x8x8 out_channels=4 kernel_size=3"

EXTRAS = st.fixed_dictionaries(
    {},
    optional={
        "dtype": st.sampled_from(["float32", "FP16", "bf16"]),
        "layout": st.sampled_from(["NHWC", "contiguous"]),
        "pass": st.sampled_from(["forward", "backward"]),
        "seed": st.integers(0, 10**12),
        "grad_output.mean": st.floats(),
        "grad_output.std": st.floats(0, 1e30),
    },
)


def test_every_op_has_a_generator():
    assert GENERATORS.keys() == {name for name, op in OPS.items() if not op.is_model}


@given(st.sampled_from(sorted(GENERATORS)), st.integers(0, 10**9), EXTRAS)
def test_the_text_form_parses_back_to_the_same_case(op, seed, extras):
    rng = random.Random(seed)
    keys = list((GENERATORS[op](rng, op) | extras).items())
    case = parse_case(as_text(op, dict(keys)))
    again = parse_case(case.text)
    assert (again.id, again.text, again.problem) == (case.id, case.text, case.problem)
    assert case.problem or repr(again.job) == repr(case.job)
    assert parse_case(as_text(op, dict(rng.sample(keys, len(keys)))).upper()).id == case.id


@given(st.sampled_from([CONV, "lstm input=3x2x4 hidden_size=2", "interpolate input=1x1x4 scale_factor=2"]), st.data())
def test_any_value_gives_a_case_or_a_mistake(text, data):
    op, *pairs = text.split()
    key = data.draw(st.sampled_from([*OPS[op].params, "input.strides", "input.offset", "input.std"]))
    value = data.draw(st.one_of(st.text("0123456789x,-.e[] ", max_size=8), st.integers(), st.floats(), st.text()))
    try:
        case = parse_case(" ".join([op, *(p for p in pairs if not p.startswith(f"{key}=")), f"{key}={value}"]))
    except Mistake:
        return
    assert parse_case(case.text) == case


@pytest.mark.parametrize(
    "text",
    [
        "Conv2d  INPUT=2X3X8X8 Out_Channels=4 kernel-size=3",
        "torch.nn.Conv2d input=[2, 3, 8, 8], out_channels = 4, kernel_size=(3, 3)",
        "conv2d input=torch.Size([2, 3, 8, 8]) out_channels=4 kernel_size=3x3 in_channels=3 stride=1x1",
        f"{CONV} padding=valid bias=True dtype=torch.float32 layout=NCHW post_padding=0",
        f"{CONV} input.mean=0 input.dtype=fp32 grad_output.std=5 seed=0",
    ],
)
def test_spellings_of_one_case_share_its_text_and_id(text):
    assert parse_case(text).text == CONV
    assert parse_case(text) == parse_case(CONV)


def test_ids_never_change():
    """Stored results are found by them."""
    assert parse_case(CONV).id == "056acb0bd778db2d"
    assert (
        parse_case("sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16 key.mean=-4 dtype=half").id
        == "82c136b4437242e2"
    )


def test_a_setting_may_stand_anywhere_in_a_chain():
    first = parse_case(f"{CONV} dtype=half pass=backward grad_output.std=2 | batch_norm")
    assert first == parse_case(f"{CONV} | batch_norm input=2x4x6x6 dtype=half pass=backward grad_output.std=2")
    assert first.text == f"{CONV} | batch_norm dtype=float16 pass=backward grad_output.std=2"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("conv2 input=1x1x4x4", "unknown op 'conv2'. Did you mean 'conv2d'?"),
        (f"{CONV} strde=2", "conv2d has no key 'strde'. Did you mean 'stride'?"),
        (f"{CONV} wieght.std=2", "Did you mean 'weight.std'?"),
        (f"{CONV} dtype=float17", "dtype=float17: unknown value. Did you mean 'float16'?"),
        (f"{CONV} groups=two", "groups=two: expected a whole number"),
        (f"{CONV} kernel_size=5", "kernel_size is given twice"),
        ("conv2d input=2x0x8x8 out_channels=4 kernel_size=3", "input=2x0x8x8: must be at least 1"),
        ("conv2d input=2x3x8x8", "conv2d needs out_channels and kernel_size"),
        ("conv2d 2x3x8x8", "expected key=value after 'conv2d'"),
        (f"{CONV} |", "a layer starts with its op"),
        (f"{CONV} | batch_norm input.mean=1", "in a chain, only the first layer takes this key"),
    ],
)
def test_a_mistake_names_its_cause(text, message):
    with pytest.raises(Mistake) as raised:
        parse_case(text)
    assert message in str(raised.value)
