"""The value check against real torch: no false alarm on healthy results, and no damaged one missed."""

import math
import random
from pathlib import Path

import pytest
from random_cases import GENERATORS, known_bug, suspected_bug, unexplained, valid_cases
from support import CUDA_PYTHON, NEWEST, in_stack, needs_gpu

from layerlab.cases.ops import OPS
from layerlab.cases.text import parse_case

BACKWARD = {"pass": ["backward"]}

# Sizes that are not tiny, so that no result is all rounding error.
TYPICAL = [
    "conv2d input=2x6x9x8 out_channels=4 kernel_size=3 stride=2 padding=1 groups=2",
    "conv_transpose2d input=2x4x5x6 out_channels=6 kernel_size=3 stride=2 output_padding=1",
    "rnn input=5x3x8 hidden_size=12 nonlinearity=tanh",
    "lstm input=5x3x8 hidden_size=12 num_layers=2 bidirectional=true lengths=4,5,2",
    "gru input=3x5x8 hidden_size=12 batch_first=true hx=true",
    "sdpa query=2x4x20x16 key=2x2x20x16 enable_gqa=true is_causal=true",
    "linear input=3x5x20 out_features=12",
    "batch_norm input=4x6x5x5",
    "group_norm input=4x6x5x5 num_groups=2",
    "layer_norm input=4x6x40",
    "interpolate input=2x3x7x9 scale_factor=1.5 mode=bicubic",
    "instance_norm input=4x6x5x5 affine=true track_running_stats=true",
    "rms_norm input=4x6x40",
    "max_pool2d input=2x3x9x8 kernel_size=3 stride=2 padding=1",
    "avg_pool2d input=2x3x9x8 kernel_size=3 stride=2 padding=1 ceil_mode=true",
    "matmul input=2x1x9x20 other=3x20x12",
    "softmax input=4x6x40 dim=1",
    "relu input=4x6x40",
    "add input=4x6x40 other=6x1",
    "cat input=4x6x40 other=4x2x40",
    "center_crop input=2x3x9x8 size=4x5",
    "grid_sample input=2x3x7x9 grid=2x5x6x2 mode=bicubic",
]
OTHER_OPS = [
    "conv1d input=2x6x30 out_channels=4 kernel_size=3",
    "conv3d input=2x3x5x6x7 out_channels=4 kernel_size=3 padding=1",
    "conv_transpose1d input=2x4x15 out_channels=6 kernel_size=4 stride=2",
    "conv_transpose3d input=2x4x3x4x5 out_channels=3 kernel_size=2 stride=2",
    *(f"{kind}_pool1d input=2x3x30 kernel_size=3" for kind in ("max", "avg")),
    *(f"{kind}_pool3d input=2x3x6x8x10 kernel_size=2" for kind in ("max", "avg")),
    "ctc_loss input=12x4x6 target_lengths=1,2,3,5 reduction=none",
]
# An op that is not listed above is tried on the largest of some random cases.
LISTED = {text.split()[0] for text in TYPICAL + OTHER_OPS}
OTHER_OPS += [
    max(valid_cases(random.Random(0), op, 20), key=lambda case: math.prod(case.output_shape)).text
    for op in GENERATORS
    if op not in LISTED
]
# The passes that each planted fault is tried in, and what the lab must say of it.
FAULTS = {
    "one_element": ("pass=forward", "output: 1 of"),
    "near_tolerance": ("tf32=false", "output: 1 of"),
    "gradient_near_tolerance": ("tf32=false pass=backward", "grad_"),
    "last_row": ("pass=forward", "output: "),
    "unwritten_tile": ("pass=forward", "output: "),
    "dropped_bias": ("pass=forward", "output: "),
    "gradient": ("pass=backward", "grad_"),
    "doubled_gradient": ("pass=backward", "grad_"),
    "varies": ("deterministic=true", "output: 1 of"),
}
NO_HALF_KERNEL = {"cpu": {"avg_pool3d", "ctc_loss"}, "cuda": {"ctc_loss"}}
# Healthy kernels compute a grid's places in bfloat16: up to 2^-8 x 9 pixels off here, after each of several steps.
# Neighbouring pixels differ by as much as the largest value, so 8 times that error passes 25% of it.
# The result must then say that its check is weak.
WITHIN_ROUNDING = {("bfloat16", "grid_sample", "one_element"), ("bfloat16", "grid_sample", "gradient")}
# Healthy kernels of these round so often that their tolerance is over three times the least one.
ROUNDS_OFTEN = {("float16", "grid_sample"), ("bfloat16", "grid_sample"), ("float16", "lstm")}


def random_cases(count, **settings):
    rng = random.Random(1)
    return [case for op in GENERATORS for case in valid_cases(rng, op, count, **settings)]


def test_healthy_results_of_every_op_pass(lab):
    cases = random_cases(25, dtype=["float32", "float64", "bfloat16"], **BACKWARD)
    lab.write("suite.yaml", "".join(f"- {case.text}\n" for case in cases))
    results = lab.run("suite.yaml", "-s", NEWEST, "--values-only", code=None)
    assert unexplained(cases, results, "cpu", lab) == {}
    # The check must not pass by saying little: in float32 and float64, only a listed reason makes it partial.
    exact = [r for case, r in zip(cases, results, strict=True) if case.setting("dtype") != "bfloat16"]
    assert [r["case"] for r in exact if any("gross errors" in note for note in r["notes"])] == []
    assert {case.ops[0] for case, r in zip(cases, results, strict=True) if r["checked"] == "full"} == GENERATORS.keys()
    assert [r["case"] for r in results if r["status"] == "pass" and r["compared"] == "none"] == []


def test_a_known_bug_excuses_only_its_own_symptom():
    case = parse_case("layer_norm input=8192x64 dtype=bfloat16 pass=backward")

    def excuse(status, severity, *tensors):
        wrong = [{"tensor": tensor} for tensor in tensors]
        return known_bug(case, {"status": status, "severity": severity, "wrong": wrong, "message": ""}, "cpu")

    assert excuse("wrong", "gross", "grad_weight", "grad_bias") == "layer-norm-gradient-in-bfloat16"
    others = [("wrong", "gross", "grad_bias", "output"), ("wrong", "not_finite", "grad_bias"), ("crash", None)]
    assert [excuse(*failure) for failure in others] == [None] * 3


@pytest.mark.real
def test_small_tiles_give_the_same_reference():
    cases = [case for case in random_cases(3, dtype=["float64"], **BACKWARD) if not suspected_bug(case, "cpu")]
    reports = in_stack("damage.py", {"jobs": [case.job for case in cases], "tile_elements": 400, "damage": False})
    found = dict(zip(cases, reports, strict=True))
    assert [case.text for case, report in found.items() if report["healthy"] or not report["has_all"]] == []
    assert {case.ops[0] for case, report in found.items() if report["right"] == 1} == GENERATORS.keys()


@pytest.mark.real
@pytest.mark.parametrize(
    ("dtype", "tile_elements"), [("float32", None), ("float16", None), ("bfloat16", None), ("float32", 600)]
)
def test_one_bad_element_is_found_and_located(dtype, tile_elements):
    cases = [parse_case(f"{text} dtype={dtype} pass=backward onednn=false") for text in TYPICAL]
    request = {"jobs": [case.job for case in cases], "tile_elements": tile_elements, "damage": True}
    for case, report in zip(cases, in_stack("damage.py", request), strict=True):
        assert report["healthy"] == [] and report["has_all"], case.text
        assert len(report["damaged"]) >= 4
        for damage in report["damaged"]:
            found = [(wrong["tensor"], wrong["count"], wrong["index"], wrong["bounds"]) for wrong in damage["found"]]
            assert found == [(damage["tensor"], 1, damage["index"], [[i, i] for i in damage["index"]])], case.text


@pytest.mark.real
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float64"])
def test_planted_wrong_values_are_found_in_every_op(dtype, device):
    assert {text.split()[0] for text in TYPICAL + OTHER_OPS} == OPS.keys() - {"onnx"}
    trials = [
        (fault, parse_case(f"{text} dtype={dtype} onednn=false {setting}"))
        for text in TYPICAL + OTHER_OPS
        for fault, (setting, _) in FAULTS.items()
        if fault != "dropped_bias" or any("bias" in name for name in parse_case(text).job["layers"][0]["tensors"])
    ]
    trials += [("none", case) for case in dict.fromkeys(case for _, case in trials)]
    request = {"device": device, "trials": [(fault, case.job) for fault, case in trials]}
    outcomes = dict(
        zip(trials, in_stack("spoil.py", request, python=CUDA_PYTHON if device == "cuda" else None), strict=True)
    )

    healthy = {case: status for (fault, case), (status, _) in outcomes.items() if fault == "none"}
    lacking = NO_HALF_KERNEL[device] if dtype in ("float16", "bfloat16") else set()
    assert healthy == {case: "unsupported" if case.ops[0] in lacking else "pass" for case in healthy}
    planted = {trial: seen for trial, seen in outcomes.items() if trial[0] != "none" and healthy[trial[1]] == "pass"}
    missed = {
        (dtype, case.text.split()[0], fault): message
        for (fault, case), (status, message) in planted.items()
        if status != "wrong" or not message.startswith(FAULTS[fault][1])
    }
    print(f"{len(planted)} faults planted; missed: {list(missed)}")
    missed = {key: text for key, text in missed.items() if key[:2] not in ROUNDS_OFTEN or "near" not in key[2]}
    assert missed.keys() <= WITHIN_ROUNDING
    assert all("only gross errors would show" in message for message in missed.values())


HEALTHY_BUT_HARD = {
    "sdpa query=1x1x768x64 key=1x1x768x64 mask=causal dtype=bfloat16 pass=backward query.mean=1 query.std=0.1"
    " key.mean=-15 key.std=0.1": "partial",
    "sdpa query=1x1x704x64 key=1x1x704x64 mask=causal dtype=bfloat16 pass=backward query.mean=4 key.mean=-4": "partial",
    "sdpa query=1x2x512x64 key=1x2x512x64 dtype=float16 pass=backward query.mean=0.3 query.std=0.02 key.std=0.1"
    " value.mean=1 value.std=0.1 grad_output.strides=128,64,0,1": "full",
    "sdpa query=1x1x2x5 key=1x1x15x5 pass=backward key.mean=100": "full",
    "sdpa query=1x1x4x406 key=1x1x12x406 scale=0.3 pass=backward key.mean=-100": "full",
    "grid_sample input=2x3x3x3 grid=2x54x2x2 mode=bicubic padding_mode=border align_corners=true dtype=float16": "full",
    "rnn input=2x2x1 hidden_size=1 num_layers=2 bidirectional=true hx=true lengths=2,1 pass=backward autocast=float16"
    " h_0.mean=-inf": "full",
    "sdpa query=2x2x1x128 key=2x2x256x128 is_causal=true dtype=bfloat16 pass=backward": "full",
    "rnn input=4x9x17 hidden_size=1 num_layers=3 bias=false batch_first=true pass=backward input.mean=3": "full",
    "rnn input=30x16x64 hidden_size=64 nonlinearity=relu dtype=bfloat16 pass=backward": "partial",
    "batch_norm input=8x4x16x16 input.mean=1000 pass=backward": "full",
    "interpolate input=1x1x200000 scale_factor=1.7 mode=linear pass=backward": "partial",
    "linear input=4x8 out_features=3 input.mean=nan pass=backward": "full",
    "linear input=4x8 out_features=3 bias.mean=inf": "full",
    "linear input=4x64 out_features=64 dtype=float16 input.std=10000 weight.std=1": "full",
    "linear input=4x64 out_features=64 dtype=float16 bias=false input.std=1e-6": "full",
    "linear input=4x64 out_features=8 autocast=bfloat16 pass=backward": "full",
    "conv2d input=2x3x9x9 out_channels=4 kernel_size=3 stride=2 padding=0x2 post_padding=1 pass=backward": "full",
    "conv_transpose2d input=2x3x5x5 out_channels=4 kernel_size=3 padding=0x2 post_padding=1 pass=backward": "full",
    "conv1d input=2x3x9 out_channels=4 kernel_size=3 input.strides=0,9,1 input.offset=1 pass=backward": "full",
    "conv1d input=2x3x9 out_channels=8 kernel_size=3 | batch_norm | gru hidden_size=4 pass=backward": "full",
    "sdpa query=1x1x8x8 key=1x1x8x8 mask=causal mask.dtype=float32 pass=backward": "full",
    "conv2d input=4x3x9x9 out_channels=4 kernel_size=3 | batch_norm pass=backward": "full",
    "softmax input=40x1 pass=backward": "full",
    "grid_sample input=9x8x1x1 grid=9x16x1x2 mode=bicubic padding_mode=reflection dtype=bfloat16 pass=backward"
    " input.mean=4": "partial",
    "grid_sample input=1x1x1x1 grid=1x16x1x2 mode=bicubic padding_mode=border dtype=bfloat16 pass=backward seed=1446"
    " input.mean=4 grid.std=5": "partial",
    "interpolate input=1x1x100 scale_factor=2.005": "full",
    "sdpa query=1x1x16x8 key=1x1x4x8 mask=window:2 pass=backward": "partial",
    "sdpa query=1x1x8x8 key=1x1x8x8 dropout_p=0.5 pass=backward": "full",
    "lstm input=4x2x8 hidden_size=8 num_layers=2 dropout=0.5": "full",
    "gru input=9x4x8 hidden_size=32 num_layers=3 dropout=0.3 bidirectional=true lengths=9,3,4,1 pass=backward": "full",
    "lstm input=4x2x8 hidden_size=8 num_layers=2 dropout=0.5 training=false": "full",
}


def test_rounding_is_not_called_wrong_and_partial_checks_say_so(lab):
    results = lab.run(*HEALTHY_BUT_HARD, "-s", NEWEST, code=None)
    assert [(r["status"], r["message"], r["checked"]) for r in results] == [
        ("pass", "", checked) for checked in HEALTHY_BUT_HARD.values()
    ]
    assert all(r["notes"] for r in results if r["checked"] == "partial")
    assert "only gross errors would show" in results[0]["notes"][0]


def test_a_gradient_is_held_to_the_kernel_s_own_forward_pass_where_kernels_differ(lab):
    attention = "sdpa query=2x2x16x8 key=2x2x4x8 pass=backward"
    stack = lab.planted("skewed", rules=["scaled_dot_product_attention wrong_gradient True"])
    dropping = f"{attention} dropout_p=0.5"  # in a chain its mask is not recovered
    results = lab.run(f"{dropping} | relu", f"{attention} mask=window:2", dropping, "-s", stack, code=1)
    assert [result["status"] for result in results] == ["wrong"] * 3
    assert "grad_value does not agree with the kernel's own forward pass" in results[0]["message"]
    assert results[2]["message"].startswith("grad_query: ")


def test_an_output_of_another_dtype_is_wrong_and_its_script_shows_it(lab):
    stack, case = lab.planted("narrow", "narrowed=5"), "linear input=1 out_features=5"
    result, under_autocast = lab.run(case, f"{case} autocast=bfloat16", "-s", stack, code=1)
    assert (result["status"], result["message"]) == ("wrong", "linear's output has dtype bfloat16, not float32")
    assert under_autocast["status"] == "pass"
    assert [proof["as_expected"] for proof in lab.triage(case, NEWEST, stack)["proofs"]] == [True, True]


# A hunt once called each of these wrong, though the case has no single right answer.
NO_SINGLE_ANSWER = [
    "aten.max_pool2d self=1x2x1 kernel_size=2,1 pass=backward self.mean=nan",
    "max_pool1d input=1x2x8 kernel_size=2 pass=backward input.mean=-inf",
    "grid_sample input=1x1x1x1 grid=1x1x1x2 mode=nearest padding_mode=reflection pass=backward grid.mean=nan",
    "conv1d input=1x1x4 out_channels=1 kernel_size=3 padding=2 weight.mean=inf pass=backward",
    "aten.alpha_dropout_ self=4x4 p=0.9 train=true self.mean=nan",
    "aten.mvlgamma self=512x64 p=2 dtype=float16 self.mean=0 self.std=1",
    "aten.sinc self=4x4 dtype=int32",
    "aten.remainder.scalar self=4x4 other=0.01 dtype=int16",
    "aten.smooth_l1_loss self=1x1 target=1x1 pass=backward self.mean=nan",
    "aten.relu6_ self=2x1x2x2 pass=backward self.mean=nan",
    "aten.cosine_similarity x1=1x1x1x2049 x2=1x1x1x1 pass=backward",
    "aten.cumprod self=1x25 dim=1 arg.dtype=float32 dtype=float64 pass=backward self.range=1:100",
    "aten.renorm_ self=3x1 p=0.01 dim=-1 maxnorm=1.5 dtype=bfloat16 pass=backward",
    "aten.cosine_similarity x1=65536x2 x2=() dim=0 pass=backward",
    "aten.histc self=2x4 dtype=float16",
    "aten.binary_cross_entropy self=1 target=1 dtype=float64 pass=backward self.std=0",
    "ctc_loss input=18x1x2 target_lengths=0 pass=backward input.std=100",
    "aten.result_type.tensor tensor=2x2 other=2x2",
    "aten.random_.from self=4x4 from=1 to=5",
    "aten.log_normal_ self=64x64 mean=4.0 std=4.0 dtype=float16",
    "max_pool1d input=1x203x203 kernel_size=203 pass=backward input.mean=nan",
    "aten.fft_ifftn self=24 self.mean=inf",
    "aten.fft_irfft self=5x17 self.mean=inf",
    "aten.log2 self=1 dtype=complex64 pass=backward self.std=0",
    "aten.true_divide_.scalar self=1x1 other=0 dtype=complex128 pass=backward",
    "aten.prod.dim_int self=1x189x1x394x1 dim=-4 self.std=100",
    "aten.prod self=39x5 arg.dtype=float32 dtype=int8 self.std=100",
    "aten.prod.dim_int self=32 dim=0 dtype=float16 pass=backward",
    "aten.triplet_margin_loss anchor=1x17x2 positive=1x1x2 negative=1x17x2 p=0.01 dtype=bfloat16 pass=backward",
    "aten.triplet_margin_loss anchor=1 positive=3 negative=3 p=0.01",
    "aten.triplet_margin_loss anchor=1x1 positive=2x1 negative=1x1 dtype=int8 negative.dtype=float64",
    "aten.gradient.scalararray self=219x1x1x5x4 spacing=0 dim=4 edge_order=2 dtype=float16",
]


def test_a_case_without_a_single_right_answer_is_not_called_wrong(lab):
    results = lab.run(*NO_SINGLE_ANSWER, "-s", NEWEST, code=None)
    assert {r["case"]: r["message"] for r in results if r["status"] != "pass"} == {}
    uncompared = [text.split()[0] for text, r in zip(NO_SINGLE_ANSWER, results, strict=True) if r["compared"] == "none"]
    names = ("alpha_dropout_", "mvlgamma", "histc", "result_type.tensor", "fft_ifftn", "fft_irfft")
    assert uncompared == [f"aten.{name}" for name in names]
    assert all(r["notes"] or r["checked"] == "full" for r in results)


def test_a_long_sum_of_equal_terms_in_float64_passes_but_one_rounding_to_float32_does_not(lab):
    equal = "dtype=float64 pass=backward input.mean=0.1 input.std=0 grad_output.mean=0.1 grad_output.std=0"
    layers = [
        "batch_norm input=20000x2x3",
        "layer_norm input=20000x3",
        "softmax input=40000x2 dim=0",
        "conv1d input=40000x1x1 out_channels=1 kernel_size=1",
        "adaptive_avg_pool3d input=1x1x60x60x60 output_size=2x1x1",
    ]
    results = lab.run(*(f"{layer} {equal}" for layer in layers), "-s", NEWEST, "--values-only", code=None)
    assert [(r["message"], r["checked"]) for r in results] == [("", "full")] * len(layers)
    stack = lab.planted("narrow", rules=["avg_pool1d through_float32 True"])
    longest = "avg_pool1d input=1x2x4194304 kernel_size=4194304 dtype=float64 input.mean=0.1 input.std=0"
    assert lab.run(longest, "-s", stack, "--values-only", code=1)[0]["status"] == "wrong"


def test_rounding_may_move_the_gradient_of_a_far_grid_point_only_in_a_narrow_dtype(lab):
    far = "grid_sample input=1x1x26x43 grid=1x1x3x2 padding_mode=reflection pass=backward grid.mean=-100"
    modes, dtypes = ("bilinear", "nearest", "bicubic"), ("bfloat16", "float16")
    results = lab.run(*(f"{far} mode={mode} dtype={dtype}" for mode in modes for dtype in dtypes), "-s", NEWEST)
    assert {(r["status"], r["checked"], r["compared"] == "none") for r in results} == {("pass", "partial", False)}
    stack = lab.planted("skewed", rules=["grid_sample wrong_gradient True"])
    assert "grad_input" in lab.run(far, "-s", stack, code=1)[0]["message"]


def test_a_kernel_that_reads_unwritten_scratch_is_wrong_even_where_that_would_be_zero(lab):
    stack = lab.planted("careless", rules=["linear reads_unwritten_scratch True"])
    (result,) = lab.run("linear input=2x3 out_features=4", "-s", stack, code=1)
    assert (result["status"], result["severity"]) == ("wrong", "not_finite")
    outcome = lab.triage("linear input=1 out_features=1", NEWEST, stack)
    assert [proof["as_expected"] for proof in outcome["proofs"]] == [True, True]
    assert not Path(outcome["bundle"], "worker").exists()


def test_any_of_tied_maxima_may_get_the_gradient_but_all_of_it_must_arrive(lab):
    case = "adaptive_max_pool1d input=2x3x40 output_size=4 pass=backward input.std=0"
    results = lab.run(case, "-s", "torch-cpu-2.3.1", "-s", NEWEST)
    assert [(result["status"], result["compared"] == "none") for result in results] == [("pass", False)] * 2
    stack = lab.planted("skewed", rules=["adaptive_max_pool1d wrong_gradient True"])
    assert lab.run(case, "-s", stack, code=1)[0]["status"] == "wrong"


# A large call gets fewer witnesses. These are small, and are checked under limits that make them count as large.
TILED = [
    "aten.gelu self=50x64",
    "aten.addcmul self=50x64 tensor1=64 tensor2=50x1",
    "aten.mul_.tensor self=3200 other=()",
    "aten._log_softmax self=50x64 dim=1 half_to_float=false",
    "aten.cumsum self=5x10x64 dim=1",
]
WHOLE = ["aten.cumsum self=50x64 dim=0", "aten.mean self=3200 self.mean=1", "aten.sum.dim_intlist self=50x64 dim=1"]
LAYERS = ["matmul input=64x32 other=32x48", "conv2d input=4x3x16x16 out_channels=4 kernel_size=3"]
CANCELLING = [
    "aten.sum self=4096 self.range=-1000:1000 dtype=bfloat16",
    "aten.cosine_similarity x1=1x1x1x2049 x2=1x1x1x1 pass=backward",
    "aten.var.correction self=4x4096 dim=1 self.mean=1000",
    "aten.gelu self=64x64 self.mean=-6 self.std=0.1",
    "aten.cumprod self=1x25 dim=1 arg.dtype=float32 dtype=float64 pass=backward self.range=1:100",
]


def checked(texts, factors, **limits):
    trials = [(text, factor) for text in texts for factor in factors]
    request = {"trials": [(parse_case(text).job, factor) for text, factor in trials], **limits}
    return dict(zip(trials, in_stack("large_calls.py", request), strict=True))


@pytest.mark.real
def test_a_large_call_gets_the_same_verdict_from_fewer_witnesses():
    small, large = (checked(TILED + WHOLE + LAYERS, (1, 1.25), tile_elements=4000, is_large=x) for x in (False, True))
    for (text, factor), found in large.items():
        usual = small[text, factor]
        if factor == 1:
            assert (found["wrong"], found["right"], found["notes"]) == (0, usual["right"], usual["notes"]), text
            assert found["sketches"] == {name: pytest.approx(sums) for name, sums in usual["sketches"].items()}, text
        else:
            assert 0.9 * usual["wrong"] <= found["wrong"] <= usual["wrong"] and found["wrong"] > 0.5, text
            assert found["witnesses"] <= (2 if text in LAYERS else 26), text


@pytest.mark.real
def test_a_healthy_call_is_not_wrong_for_lack_of_witnesses():
    found = checked([*HEALTHY_BUT_HARD, *CANCELLING], [1], is_large=True)
    assert [text for (text, _), outcome in found.items() if outcome["wrong"]] == []


@pytest.mark.real
def test_an_error_near_the_tolerance_is_wrong_in_a_large_call_too():
    ((_, found),) = checked(["matmul input=64x32 other=32x48"], [1 + 1.5 * 2**-13], is_large=True).items()
    assert found["wrong"] > 0 and found["undecided"] == 0
