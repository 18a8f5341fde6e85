"""Layers as people have them: written in Python, or printed by torch."""

import pytest
from hypothesis import given, strategies
from support import NEWEST, in_stack

from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake

X, CONV = "torch.randn(2, 3, 8, 8)", "conv2d input=2x3x8x8 out_channels=4 kernel_size=3"
PASTED = {
    "nn.ConvTranspose2d(64, 32, kernel_size=4, stride=2, padding=1) input=8x64x28x28": (
        "conv_transpose2d input=8x64x28x28 out_channels=32 kernel_size=4 stride=2 padding=1"
    ),
    "self.conv = torch.nn.Conv2d(3, 2 * 2, (3, 3),  # the stem\r\n bias=True), input=2x3x8x8": CONV,
    "(conv1): Conv2d(3, 4, kernel_size=(3, 3), stride=(1, 1)) input=[2, 3, 8, 8]": CONV,
    f"nn.Conv2d(3, 4, 3).cuda().half()({X}.half()).sum().backward()": f"{CONV} dtype=float16 pass=backward device=cuda",
    f"F.conv2d({X}, torch.randn(4, 3, 3, 3), padding=1)": f"{CONV} padding=1 bias=false",
    f"F.conv2d({X}.to(memory_format=torch.channels_last), torch.ones(4, 3, 3, 3), torch.randn(4))": (
        f"{CONV} input.layout=channels_last weight.mean=1 weight.std=0"
    ),
    "conv2d input=2x3x8x8 weight=4x3x3x3": CONV,
    "conv_transpose1d input=1x4x5 weight=4x3x2 groups=2": (
        "conv_transpose1d input=1x4x5 out_channels=6 kernel_size=2 groups=2"
    ),
    "linear input=2x8 weight=[4, 8]": "linear input=2x8 out_features=4",
    "nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(True)) input=2x3x8x8 | GELU()": f"{CONV} | relu | gelu",
    f"F.batch_norm({X}, torch.zeros(3), torch.ones(3))": (
        "batch_norm input=2x3x8x8 affine=false training=false running_mean.std=0 running_var.std=0"
    ),
    f"F.scaled_dot_product_attention({X}, {X}, {X}, is_causal=True)": "sdpa query=2x3x8x8 key=2x3x8x8 is_causal=true",
    f"torch.cat([{X}, {X}])": "cat input=2x3x8x8 other=2x3x8x8 dim=0",
    "torch.sort(torch.randint(0, 9, (5,)).int(), dim=0)": "aten.sort self=5 dim=0 dtype=int32 self.range=0:9",
}


@pytest.mark.parametrize("text", PASTED)
def test_pasted_text_is_its_case(text):
    case = parse_case(text)
    assert (case.text, case.problem) == (parse_case(PASTED[text]).text, None)


def test_a_command_prints_the_case_that_it_understood(standin):
    assert CONV in standin("validate", "nn.Conv2d(3,4,3) input=2x3x8x8").stdout
    standin.write("suite.yaml", "- nn.Conv2d(3, 4, 3) input=2x3x8x8\n")
    assert [case.text for case in standin.suite()] == [CONV]
    assert "conv2d needs input" in standin("validate", "nn.Conv2d(3,4,3)", code=None).stdout


def test_a_weight_that_does_not_fit_is_invalid():
    assert "in_channels is 5" in parse_case(f"F.conv2d({X}, torch.randn(4, 5, 3, 3))").problem.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nn.Conv2d(width, 4, 3) input=2x3x8x8", "the value of 'width' is not in the text"),
        ("nn.Conv2d(3, 4, 3 input=2x3x8x8", "a bracket is not closed"),
        ("nn.Conv2d(3, 4, 3,,) input=2x3x8x8", "cannot be read as Python"),
        ("nn.Conv2d(3, 4, 3, padding='a | relu') input=2x3x8x8", "a bracket is not closed"),
        ("Block((a): ReLU() (b): ReLU()) input=4", "how Block connects its layers"),
        ("nn.Conv9d(3, 4, 3) input=4", "unknown op"),
        ("F.relu(open('made', 'w'))", "cannot stand for a tensor"),
        ("conv2d input=2x3x8x8 weight=4x3x3", "has 4 dimensions"),
        ("nn.ReLU(" + "(" * 5000 + ")" * 5001, "cannot be read as Python"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_read_names_the_cause(text, cause):
    with pytest.raises(Mistake, match=cause):
        parse_case(text)


@given(strategies.sampled_from(list(PASTED)), strategies.data())
def test_damaged_text_is_a_case_or_a_mistake(text, data):
    start, length = data.draw(strategies.integers(0, len(text))), data.draw(strategies.integers(0, 8))
    patch = data.draw(strategies.sampled_from(["", "None", "[]", "1.5", "'a'", ",", X, "-1", "[[1]]"]))
    try:
        case = parse_case(text[:start] + patch + text[start + length :])
    except Mistake:
        return
    assert parse_case(case.text) == case


MODULES = {
    "Conv1d(4, 6, 3, 2, 1, 2, 2, False, 'reflect')": "2x4x9",
    "ConvTranspose3d(4, 6, 3, 2, 1, 1, 2, False, 2)": "2x4x3x3x3",
    "Linear(4, 6, False)": "2x4",
    "LSTM(4, 6, 2, False, True, 0.5, True, 3)": "2x5x4",
    "GRU(4, 6, bidirectional=True)": "2x5x4",
    "MaxPool2d(3, 2, 1, 2, False, True)": "2x4x9x9",
    "AvgPool1d(3, 2, 1)": "2x4x9",
    "AdaptiveAvgPool2d((2, 3))": "2x4x9x9",
    "BatchNorm2d(4, 0.001, 0.5, False, False)": "2x4x9x9",
    "InstanceNorm1d(4)": "2x4x9",
    "GroupNorm(2, 4)": "2x4x9",
    "LayerNorm([4, 9], 1e-12)": "2x4x9",
    "Upsample(None, 2, 'bilinear')": "2x4x9x9",
    "Softmax(1)": "2x4",
    "Sequential(nn.Linear(4, 6), nn.Sequential(nn.ReLU(True), nn.Identity()), nn.LeakyReLU(0.2))": "2x4",
    "Dropout(0.25)": "2x4",
    "Embedding(10, 4, 0)": "2x3",
}


@pytest.mark.real
@pytest.mark.parametrize("stack", ["torch-cpu-2.0.0", NEWEST])
def test_a_module_gives_one_case_as_written_and_as_torch_prints_it(stack):
    for (source, shape), printed in zip(MODULES.items(), in_stack("printed.py", list(MODULES), stack), strict=True):
        written = parse_case(f"nn.{source} input={shape}")
        assert (parse_case(f"{printed} input={shape}").text, written.problem) == (written.text, None)
