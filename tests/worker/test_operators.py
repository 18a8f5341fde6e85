"""Operators on real torch: healthy ones pass, planted faults do not, and the result says what it was compared with."""

import numpy as np
import pytest
from support import CUDA_PYTHON, NEWEST, in_stack, needs_gpu, python_of

from layerlab.cases.text import parse_case

pytestmark = pytest.mark.real

SMOOTH = [
    *(f"aten.{name} self=16x65 self.std=3" for name in ("exp", "sinh", "tanh", "sigmoid", "silu", "mish", "erf")),
    *(f"aten.{name} self=16x257 dim=1" for name in ("sum", "var", "amax", "cumsum", "log_softmax", "logcumsumexp")),
    "aten.mul self=16x65 other=65",
    "aten.addmm self=24 mat1=16x65 mat2=65x24",
    "aten.mul_ self=16x65 other=16x65",
    "aten.index_select self=50x33 dim=0 index=70",
    "aten.sort self=16x257 dim=1",
    "gelu input=16x65 approximate=tanh",
    "embedding input=4x32 weight=50x40",
    "cross_entropy input=64x100 target=64",
]
CHECKED = [f"{text} dtype={dtype} pass=backward" for text in SMOOTH for dtype in ("float32", "bfloat16")] + [
    "aten.div self=256x257 other=256x257 rounding_mode=trunc dtype=bfloat16",
    "aten.topk self=8x300 k=20 dtype=int32",
    "aten.bitwise_xor self=9x40 other=9x40 dtype=int64 self.range=0:4611686018427387904",
    "aten.mul self=9x40 other=9x40 dtype=complex64 pass=backward",
    "aten._fft_r2c self=9x40 dim=1 normalization=0 onesided=true",
    "aten.linalg_eigh self=12x12",
    "aten._foreach_mul_ self=4x5,7x9 scalar=3",
    "aten._to_sparse self=5x5 pass=backward",
]
ALSO_FULL = [
    "aten.sum self=0x4 dim=0",
    "linear input=0x8 out_features=4 pass=backward",
    "aten.linalg_svd A=9x7",
    "aten.softmax self=8x64 dim=1",
    "aten._scaled_mm self=64x128 mat2=128x96 scale_a=64x1 scale_b=1x96 out_dtype=bfloat16",
    "aten._grouped_mm self=128x64 mat2=4x64x32 offs=4 dtype=bfloat16 pass=backward",
    "aten._to_copy self=64x64 arg.dtype=float8_e5m2",
    "aten.linspace start=-1 end=4 steps=300",
    "dropout input=64x65 p=0.3 pass=backward",
    "linear input=4x8 out_features=40 | gelu | aten.mul other=40 | layer_norm pass=backward",
    "aten.embedding weight=1000x64 indices=4x128 indices.dtype=int64 indices.range=0:1000",
    "aten.log_softmax self=8x64 dim=0 dtype=bfloat16 self.std=1000",
]
PARTIAL = {
    "aten.randn_like self=64x65": "the operator is random",
    "aten.empty_like self=4": "leaves its output unwritten",
    "aten.nextafter self=4 other=4": "depends on the dtype",
    "aten.scatter self=4x4 dim=0 index=4x4 src=4x4": "several indices write",
    "aten.div self=64x257 other=64x257 dtype=float16 pass=backward": "too large for the dtype",
    "aten.digamma self=64x257 dtype=bfloat16 pass=backward": "rounding alone moves",
    # In bfloat16 the exponent minus 1 is -1, so the gradient is a number where the output is NaN.
    "aten.pow self=64 exponent=64 self.range=-4:-2 exponent.range=0.0001:0.001 dtype=bfloat16"
    " pass=backward": "64 of 64 values of grad_self are undecided: an output is NaN",
}
# torch defines these by nothing simpler, so on a CPU their only reference is their own kernel.
UNDEFINED = {"var", "logcumsumexp", "sort", "topk", "_fft_r2c", "linalg_eigh", "_to_sparse", "linalg_svd"}
ON_EACH_DEVICE = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def python_for(device):
    return CUDA_PYTHON if device == "cuda" else python_of(NEWEST)


def all_agree(result):
    """Whether every value was compared and agrees with its reference, though that may share the kernel."""
    return (result["status"], result["compared"]) == ("pass", "all") and "rounding" not in " ".join(result["notes"])


@ON_EACH_DEVICE
def test_healthy_operators_pass_and_say_what_was_not_compared(lab, device):
    texts = [*CHECKED, *ALSO_FULL, *PARTIAL]
    results = dict(zip(texts, lab.run(*texts, "-s", python_for(device), code=None), strict=True))
    assert {text: result["message"] for text, result in results.items() if result["status"] != "pass"} == {}
    if device == "cuda":  # unless a kernel rounds just as the CPU's does, a few of these gradients are undecided
        texts.remove(noisy := "aten.logcumsumexp self=16x257 dim=1 dtype=bfloat16 pass=backward")
        assert results.pop(noisy)["compared"] == "all"
    assert {text for text, result in results.items() if not all_agree(result)} == PARTIAL.keys()
    unconfirmed = {text.split()[0] for text in texts if text not in PARTIAL and results[text]["checked"] != "full"}
    assert unconfirmed == {f"aten.{name}" for name in UNDEFINED if device == "cpu"}
    assert [text for text, note in PARTIAL.items() if note not in " ".join(results[text]["notes"])] == []
    second = "cpu" if device == "cuda" else "decomposition"
    assert results["aten.silu self=16x65 self.std=3 dtype=float32 pass=backward"]["references"] == ["float64", second]
    assert results["aten.softmax self=8x64 dim=1"]["references"] == ["layerlab"]


@ON_EACH_DEVICE
def test_planted_faults_are_found(device):
    # The tolerance of bfloat16 is too near its witnesses' random errors, which are others on a GPU.
    near = ["near_tolerance", "gradient_near_tolerance"]
    faults = ["one_element", "last_row", "gradient", *near]
    request = {"device": device, "faults": faults, "jobs": [parse_case(text).job for text in CHECKED]}
    found = dict(zip(CHECKED, in_stack("spoil_operators.py", request, python=python_for(device)), strict=True))
    for text, statuses in found.items():
        if "bfloat16" in text and (device == "cuda" or "aten.var" in text):  # its running sums may be in bfloat16
            found[text] = {fault: status for fault, status in statuses.items() if fault not in near}
    assert {text: statuses for text, statuses in found.items() if set(statuses.values()) != {"wrong"}} == {}


def test_a_call_that_torch_rejects_is_invalid_and_one_that_it_lacks_is_unsupported(lab):
    expected = {
        "aten.log_softmax self=8x64 dims=0": ("invalid", "no key 'dims' (did you mean 'dim'?). Its schema is aten"),
        "aten.log_softmax self=8x64": ("invalid", "needs dim"),
        "aten.mm self=3x4 mat2=5x6": ("invalid", "torch rejects"),
        "embedding input=4 weight=5x3 input.range=7:9": ("invalid", "out of range"),
        "aten.argmax self=4x4 pass=backward": ("invalid", "needs an output that has a gradient"),
        "aten._safe_softmax self=4x4 dim=0": ("unsupported", "_safe_softmax"),
    }
    for result, (status, cause) in zip(
        lab.run(*expected, "-s", "torch-cpu-2.1.2", code=1), expected.values(), strict=True
    ):
        assert result["status"] == status and cause in result["message"], result["message"]


def test_a_running_sum_over_a_whole_vocabulary_is_checked(lab):
    texts = [
        "aten.cumsum self=4x50257 dim=1 pass=backward",
        "aten.cumprod self=50257 dim=0",
        "aten.cumsum self=99 dim=0",
    ]
    results = lab.run(*texts, "-s", NEWEST, "--timeout", 20)
    assert [result["references"] for result in results] == [["float64"], ["float64"], ["float64", "decomposition"]]


def test_the_lost_tail_of_gelu_is_rounding(lab):
    assert lab.run("aten.gelu self=() dtype=bfloat16 self.mean=-6 self.std=0", "-s", NEWEST)[0]["status"] == "pass"


@pytest.mark.parametrize("stack", ["torch-cpu-2.6.0", NEWEST])
def test_a_default_that_depends_on_the_dtype_is_kept_in_float64(lab, stack):
    small = "aten.rms_norm input=8x64 normalized_shape=64 input.std=0.001 pass=backward"
    texts = [small, f"{small} weight=64 dtype=bfloat16", "aten.linalg_matrix_rank self=9x7 self.mean=1 self.std=1e-7"]
    assert list(map(all_agree, lab.run(*texts, "-s", stack))) == [True] * 3


def test_what_an_operator_s_own_steps_do_in_a_narrow_dtype_is_no_bug(lab):
    expected = {
        "aten.margin_ranking_loss input1=1x1 input2=1x1 target=1x1 dtype=uint8": "pass",
        "aten.cumulative_trapezoid.dx y=1x160 dtype=int8 y.mean=-100": "pass",
        "aten.logsumexp self=4x160 dim=1 dtype=int8 self.std=30": "pass",
        "aten.pairwise_distance x1=25 x2=1 dtype=int8 x1.std=100": "pass",
        "aten.triplet_margin_loss anchor=17x128x2 positive=17x128x2 negative=17x128x2 margin=-0.5 p=0.5 eps=0.001"
        " dtype=bfloat16 pass=backward": "pass",
        "conv_transpose2d input=1x1x1x1 out_channels=1 kernel_size=1 dtype=float64 autocast=bfloat16"
        " weight.dtype=float32": "unsupported",
        "conv3d input=1x1x1x1x1 out_channels=1 kernel_size=1 dtype=float64 autocast=bfloat16"
        " bias.dtype=float32": "unsupported",
    }
    assert [result["status"] for result in lab.run(*expected, "-s", NEWEST, code=1)] == list(expected.values())


def test_a_loss_may_be_infinite_in_float16_only_if_one_of_its_terms_is(lab):
    case = "aten.mse_loss self=64 target=64 dtype=float16 self.std="
    large, small = lab.run(f"{case}200", f"{case}20", "-s", NEWEST)
    assert [(result["status"], result["checked"]) for result in (large, small)] == [
        ("pass", "partial"),
        ("pass", "full"),
    ]
    stack = lab.planted("new", rules=["aten.mse_loss infinite x.dtype == torch.float16"])
    (spoiled,) = lab.run(f"{case}20", "-s", stack, code=1)
    assert spoiled["status"] == "wrong", spoiled["message"]


def test_a_product_may_be_infinite_only_once_its_factors_have_overflowed(lab):
    (result,) = lab.run("aten.prod self=39x5 arg.dtype=float32 dtype=int8 self.std=100", "-s", NEWEST)
    assert result["checked"] == "partial" and "a step may overflow" in result["notes"][0]
    stack = lab.planted("new", rules=["aten.cumprod infinite x.dtype == torch.float32"])
    (underflowing,) = lab.run("aten.cumprod self=8x500 dim=1", "-s", stack, code=1)
    assert underflowing["severity"] == "not_finite"


def test_an_element_that_overflows_excuses_no_other_of_a_pointwise_result(lab):
    cases = [f"aten.exp self=64x64 self.std=100 dtype={dtype}" for dtype in ("float32", "bfloat16", "float16")]
    recurrence = "aten.special_hermite_polynomial_h x=254x209 n=254x209 n.range=1:100"  # its last terms overflow first
    assert {result["status"] for result in lab.run(*cases, recurrence, "-s", NEWEST)} == {"pass"}
    stack = lab.planted("new", rules=["aten.exp infinite x.dtype != torch.float64"])
    assert [result["severity"] for result in lab.run(*cases, "-s", stack, code=1)] == ["not_finite"] * 3


def test_a_pool_may_point_at_any_nan_of_its_window(lab):
    cases = ["2d self=1x1x2 output_size=1,1", "3d self=1x2x4x4x4 output_size=2,2,2", "1d self=2x3x8 output_size=4"]
    results = lab.run(*(f"aten.adaptive_max_pool{case} self.mean=nan" for case in cases), "-s", NEWEST)
    assert [result["status"] for result in results] == ["pass"] * 3


@ON_EACH_DEVICE
def test_a_matrix_that_info_calls_failed_may_hold_anything(lab, device):
    failing = ["cholesky_ex self=3x1x1 self.mean=-9", "inv_ex A=2x3x3 A.std=0", "solve_ex A=3x3 B=2x3x4 A.std=0"]
    cases = [f"aten.linalg_{case} pass=backward" for case in (*failing, "inv_ex A=2x3x3")]
    *failed, sound = lab.run(*cases, "-s", python_for(device))
    assert all("`info` says" in result["notes"][0] for result in failed) and all_agree(sound)


def test_zeros_on_an_edge_may_count_in_either_bin(lab):
    forms = [
        "histogram.bin_ct self=3",
        "histogram.bin_ct self=3 range=-3,7",
        "histc self=3 min=-3 max=7",
        "histc self=3",
    ]
    inside = ["histc self=3 bins=99", "histc self=3 min=0 max=7"]
    results = lab.run(*(f"aten.{form} self.std=0" for form in forms + inside), "-s", NEWEST)
    assert [result["compared"] for result in results] == ["some"] * len(forms) + ["all"] * len(inside)


def test_nan_is_wrong_where_rounding_cannot_turn_an_infinity_into_it(lab):
    stack = lab.planted("new", rules=["aten.exp not_a_number x.dtype != torch.float64"])
    cases = [f"aten.exp self=4 self.mean=inf dtype={dtype}" for dtype in ("float32", "bfloat16", "float16")]
    assert [result["status"] for result in lab.run(*cases, "-s", stack, code=1)] == ["wrong"] * 3


def test_the_ends_of_a_range_do_not_decide_its_dtype(lab):
    texts = [f"aten.{op}.tensor_scalar start=() end=0.5 steps=50 dtype=float64" for op in ("linspace", "logspace")]
    assert list(map(all_agree, lab.run(*texts, "-s", NEWEST))) == [True] * 2


def test_bins_that_are_placed_in_bfloat16_are_no_bug(lab):
    (result,) = lab.run("aten.histogram.bin_ct self=2000 range=-2.5,1.5 dtype=bfloat16", "-s", NEWEST)
    assert result["checked"] != "full" and "bins are placed" in result["notes"][0]


def test_a_number_is_not_taken_for_the_name_of_a_dimension(lab):
    texts = [f"aten.{name} self=4x5 dim=1" for name in ("sum", "mean", "logsumexp", "std", "norm p=2", "squeeze")]
    assert {result["status"] for result in lab.run(*texts, "-s", "torch-cpu-2.1.2")} == {"pass"}


def test_a_bug_that_float64_shares_is_found_by_another_reference_or_is_no_full_pass(lab):
    lab.planted("old")
    lab.planted("new", rules=[f"aten.{name} off_by_one True" for name in ("silu", "sinh", "i0")])
    silu, sinh, i0 = lab.run("aten.silu self=4x40", "aten.sinh self=90x90", "aten.i0 self=4x40", "-s", "new", code=1)
    assert (silu["status"], silu["references"]) == ("wrong", ["decomposition"])
    assert (sinh["status"], sinh["references"]) == ("wrong", ["python"])
    assert (i0["status"], i0["checked"], i0["references"]) == ("pass", "partial", ["float64"])
    assert "same kernel" in i0["notes"][0]
    (finding,) = lab.compare("old", "new", "aten.i0 self=4x40", code=1)["findings"]
    assert finding["verdict"] == "broke" and "other values on the same inputs" in finding["evidence"]


def test_an_operator_that_is_one_of_our_layers_gets_that_layer_s_reference(lab):
    cases = [
        "aten.mm self=9x40 mat2=40x33",
        "aten.bmm self=2x9x40 mat2=2x40x33",
        "aten.addmm self=33 mat1=9x40 mat2=40x33",
        "aten.linear input=9x40 weight=33x40 bias=33",
        "aten.native_batch_norm input=4x3x9 weight=3 bias=3 arg.training=true momentum=0.1 eps=0.001",
    ]
    results = lab.run(*(f"{case} pass=backward" for case in cases), "-s", NEWEST, "--values-only")
    assert [(result["checked"], result["references"]) for result in results] == [("full", ["layerlab"])] * len(cases)


def test_a_mask_from_a_file_shows_a_real_bug(lab):
    document = np.arange(640) // 128
    np.save(lab.root / "documents.npy", document[:, None] == document)
    case = "sdpa query=1x2x640x32 key=1x2x640x32 mask=documents.npy"
    results = lab.run(case, "-s", "torch-cpu-2.1.2", "-s", "torch-cpu-2.3.1", code=1)
    assert [result["status"] for result in results] == ["pass", "wrong"]
