"""Operators that need a reference of their own, and memory that was never written: healthy, and with faults."""

import pytest
from support import CUDA_PYTHON, NEWEST, ROOT, SEEDED, in_stack, needs_gpu, python_of

pytestmark = pytest.mark.real

PROGRAM = ROOT / "tests/programs/special_operators.py"
UNWRITTEN = ROOT / "tests/programs/unwritten.py"


def ops_of(result):
    return {culprit["op"].rpartition(".")[2] for culprit in result["culprits"]}


def faults(**spoils):
    return "; ".join(f"result('aten::{name}', {spoil})" for name, spoil in spoils.items())


def test_healthy_calls_are_checked_and_pass(lab, python):
    (result,) = lab.run(PROGRAM, "-s", python, "--", "scaled", "grouped", "integers", "fused", "resized", "made")
    assert result["culprits"] == [] and result["coverage"] > 0.97, result["notes"]


def test_a_fault_in_each_kind_of_call_is_found_and_becomes_a_case(lab, planting, python):
    int4 = "_weight_int4pack_mm" if python == CUDA_PYTHON else "_weight_int4pack_mm_for_cpu"
    spoils = {
        "_scaled_mm": "lambda y, *a: (y.float() * 1.25).to(y.dtype) if y.element_size() == 1 and a[5] is None else y",
        "_grouped_mm": "lambda y, a, b, *_: y.roll(1, 0) if a.dim() == b.dim() == 2 else y",  # only in a gradient
        "_int_mm": "lambda y, *_: y | 1",
        "_weight_int8pack_mm": "lambda y, *_: y * 1.1",
        int4: "lambda y, x, weights, group, *_: y * 1.1 if group == 64 else y",
        "uniform_": "lambda y, *_: [y[2**23 :].zero_(), y][1] if y.numel() > 10**7 else y",
        "arange.start_out": "lambda y, *_: y.add_(y > 8_900_000) if len(y) == 9 * 10**6 else y",
    }
    stack = planting("bad", faults(**spoils), python)
    (result,) = lab.run(PROGRAM, "-s", stack, "--", "scaled", "grouped", "integers", "made", "custom", code=1)
    assert ops_of(result) == {name.partition(".")[0] for name in spoils} | {"ignores_strides"}
    *planted, custom = result["culprits"]
    assert all(culprit["reproduces"] for culprit in planted) and custom["case"].startswith("script ")
    (alone,) = lab.run("aten.arange end=9000000", "-s", stack, code=1)  # on a CPU, it takes two tiles
    assert "at [8900001] it is" in alone["message"]


@pytest.mark.slow
def test_torchvisions_operators_pass_and_faults_in_them_become_cases(lab, planting, python):
    python = python if python == CUDA_PYTHON else python_of("model-zoo")
    spoils = {
        "nms": "lambda y, *_: y[:-1]",
        "roi_align": "lambda y, *given: y * 1.01 if given[-1] else y",
        "_roi_align_backward": "lambda y, *given: y if given[-1] else y.flip(0)",
        "deform_conv2d": "lambda y, *_: y if y.dtype == torch.float64 else y + 0.1",
    }
    line = "import torchvision; " + faults(**spoils).replace("aten::", "torchvision::")
    good, bad = lab.run(PROGRAM, "-s", python, "-s", planting("bad", line, python), "--", "detection", code=1)
    assert (good["culprits"], ops_of(bad)) == ([], set(spoils))
    assert all(culprit["case"].startswith("torch.ops.torchvision.") for culprit in bad["culprits"])
    assert all(culprit["reproduces"] for culprit in bad["culprits"])


FLOAT_MASK = f"""{SEEDED}
layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True).eval()
with torch.no_grad():
    layer(torch.randn(2, 5, 8), src_mask=1 - torch.eye(5))
class Doubled(torch.nn.TransformerEncoderLayer):
    def _ff_block(self, x):
        return 2 * super()._ff_block(x)
encoder = torch.nn.TransformerEncoder(Doubled(8, 2, 8, batch_first=True), 1).eval()
with torch.inference_mode():
    encoder(torch.randn(2, 6, 8), src_key_padding_mask=torch.arange(6) >= torch.tensor([[6], [4]]))
"""


def test_a_fast_path_that_takes_a_bias_for_a_mask_or_skips_a_block_is_wrong_and_turning_it_off_cures_that(lab):
    lab.write("infer.py", FLOAT_MASK)
    fast, plain = lab.run("infer.py", "script path=infer.py fast_path=false", "-s", python_of(NEWEST), code=1)
    assert (ops_of(fast), plain["status"]) == ({"_transformer_encoder_layer_fwd"}, "pass")
    masked, changed = fast["culprits"]
    assert masked["reproduces"] and "leaves out the program's changes" in changed["message"]
    assert plain["coverage"] > 0.9


@pytest.mark.slow
def test_a_gradient_that_goes_to_other_inputs_than_interpolate_read_is_wrong_in_a_program_too(lab):
    resized = "torch.nn.functional.interpolate(torch.randn(1, 1, 100, requires_grad=True), scale_factor=2.005)"
    lab.write("train.py", f"{SEEDED}{resized}.square().sum().backward()")
    (result,) = lab.run("train.py", "-s", NEWEST, code=1)
    assert [(one["op"], one["reproduces"]) for one in result["culprits"]] == [("interpolate", True)]


def test_a_call_that_does_not_fit_is_checked_in_parts_up_to_its_last_element():
    for call, (healthy, spoiled) in in_stack("in_parts.py", {}).items():
        assert healthy == "" and "in the part from" in spoiled, call


def test_random_ranges_are_right_in_every_dtype(python):
    checked, wrong = in_stack("ranges.py", {}, python=python)
    assert checked > 250 and wrong == []


@needs_gpu
def test_precision_that_a_program_asks_for_on_cuda_is_no_fault(lab):
    (result,) = lab.run(PROGRAM, "-s", CUDA_PYTHON, "--", "coarse")
    assert result["culprits"] == []


@pytest.mark.slow
def test_triage_offers_to_turn_the_fast_path_off(lab):
    lab.write("infer.py", FLOAT_MASK.partition("class")[0])
    (workaround,) = lab.triage("infer.py", NEWEST, more=["--budget", 120])["workarounds"]
    assert (workaround["change"], workaround["cures_script"]) == ("fast_path=false", True)


@pytest.mark.slow
def test_triage_blames_no_library_for_memory_that_the_script_left_unwritten(lab):
    lab.write("train.py", "import torch\nprint((torch.empty(8) + 1).sum().item())")
    outcome = lab.triage("train.py", NEWEST)
    assert (outcome["blame"], outcome["suspects"]) == ("unknown", []) and "nothing has filled" in outcome["evidence"]


def test_memory_that_was_never_written_is_named_where_it_was_allocated_only_if_it_reaches_a_result(lab, python):
    (result,) = lab.run(UNWRITTEN, "-s", python, "--", "faults", code=1)
    lines = [number for number, line in enumerate(UNWRITTEN.read_text().splitlines(), 1) if "# fault" in line]
    assert [int(culprit["where"].rpartition(":")[2]) for culprit in result["culprits"]] == lines
    assert all("is never written" in culprit["message"] for culprit in result["culprits"])
