import pytest
from support import NEWEST, in_stack

from layerlab.cases.text import parse_case

BASE = "conv2d input=4x8x60x60 out_channels=4 kernel_size=1"
CASES = {
    "plain": BASE,
    "shifted": f"{BASE} input.mean=-15 input.std=0.1",
    "channels_last": f"{BASE} layout=channels_last",
    "padded": f"{BASE} input.strides=32768,4096,64,1 input.offset=3",
    "expanded": f"{BASE} input.strides=0,3600,60,1",
    **{dtype: f"{BASE} dtype={dtype}" for dtype in ("float16", "bfloat16", "float64")},
    **{mask: f"sdpa query=3x2 key=4x2 mask={mask}" for mask in ("full", "causal", "window:2", "padding:1")},
}


def made_on(stack):
    jobs = [parse_case(text).job for text in CASES.values()]
    return dict(zip(CASES, in_stack("make_inputs.py", jobs, stack), strict=True))


pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def made():
    return made_on(NEWEST)


def test_every_release_gets_the_same_bits(made):
    def digests(found):
        return {(case, name): tensor["digest"] for case, tensors in found.items() for name, tensor in tensors.items()}

    assert digests(made_on("torch-cpu-2.0.0")) == digests(made)
    assert made["plain"]["input"]["digest"] == "bd1a75d18cbbcbf9", "changing the inputs needs a new METHOD"


def test_mean_and_spread_are_as_asked(made):
    assert made["plain"]["input"]["mean"] == pytest.approx(0, abs=0.01)
    assert made["plain"]["input"]["std"] == pytest.approx(1, rel=0.01)
    assert made["shifted"]["input"]["mean"] == pytest.approx(-15, abs=0.001)
    assert made["shifted"]["input"]["std"] == pytest.approx(0.1, rel=0.01)
    assert made["full"]["key"]["digest"] != made["full"]["value"]["digest"]


def test_layout_moves_values_without_changing_them(made):
    plain, last, padded, expanded = (made[name]["input"] for name in ("plain", "channels_last", "padded", "expanded"))
    assert last["strides"] == [28800, 1, 480, 8]
    assert (padded["strides"], padded["offset"]) == ([32768, 4096, 64, 1], 3)
    assert last["digest"] == padded["digest"] == plain["digest"]
    assert expanded["strides"][0] == 0 and expanded["std"] == pytest.approx(1, rel=0.03)


def test_masks(made):
    assert made["full"]["mask"]["values"] == [[1, 1, 1, 1]] * 3
    assert made["causal"]["mask"]["values"] == [[1, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 0]]
    assert made["window:2"]["mask"]["values"] == [[1, 0, 0, 0], [1, 1, 0, 0], [0, 1, 1, 0]]
    assert made["padding:1"]["mask"]["values"] == [[1, 1, 1, 0]] * 3
