"""Bugs of real torch releases that do not depend on the CPU's instruction set."""

import pytest
from support import NEWEST

from layerlab.results.store import Store

WINDOW = "sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16"
GROUP_NORM = "group_norm input=2x32x16x16 num_groups=8 affine=false layout=channels_last pass=backward"
STRETCH = "interpolate input=2x8x400 scale_factor=1.5 mode=linear dtype=bfloat16"


def test_windowed_attention_broke_and_was_fixed(lab):
    stacks = [word for v in ("2.1.2", "2.3.1", "2.4.0", "2.4.1", "2.13.0") for word in ("-s", f"torch-cpu-{v}")]
    results = lab.run(WINDOW, *stacks, code=1)
    assert [result["status"] for result in results] == ["pass", "wrong", "wrong", "pass", "pass"]
    assert {record.probe.source for record in Store(lab.folder.results).stacks} == {None}  # nothing reads as patched
    assert results[1]["wrong"][0]["seen"] == "nan"
    printed = lab("run", WINDOW, *stacks, code=1).stdout
    assert "works on torch-cpu-2.1.2, fails on torch-cpu-2.3.1; fixed in torch-cpu-2.4.1" in printed


def test_a_crash_and_finite_wrong_values_of_2_0_0_were_fixed(lab):
    report = lab.compare("torch-cpu-2.0.0", "torch-cpu-2.1.2", GROUP_NORM, STRETCH)
    assert {f["case"]: (f["verdict"], f["old_status"]) for f in report["findings"]} == {
        GROUP_NORM: ("fixed", "crash"),
        STRETCH: ("fixed", "wrong"),
    }
    crash, wrong = lab.run(GROUP_NORM, STRETCH, "-s", "torch-cpu-2.0.0", code=1)
    assert crash["phase"] == "backward" and wrong["wrong"][0]["not_finite"] == 0
    lab.run(GROUP_NORM, STRETCH, "-s", NEWEST, code=0)


def test_a_newer_argument_is_unsupported_on_an_old_release(lab):
    (result,) = lab.run("sdpa query=1x4x8x8 key=1x2x8x8 enable_gqa=true", "-s", "torch-cpu-2.0.0", code=1)
    assert result["status"] == "unsupported" and "from torch 2.5 on" in result["message"]


def test_going_from_a_clear_error_to_garbage_is_a_regression(lab):
    case = "grid_sample input=1x3x192x192 grid=1x112x112x2 dtype=float16"
    (finding,) = lab.compare("torch-cpu-2.5.1", "torch-cpu-2.6.0", case, code=1)["findings"]
    assert (finding["verdict"], finding["old_status"], finding["new_status"]) == ("broke", "unsupported", "wrong")


@pytest.mark.parametrize(
    ("case", "bad", "good"),
    [
        ("sdpa query=2x4x16x8 key=2x4x16x8 query.mean=nan", "2.5.1", "2.6.0"),
        ("aten.scaled_dot_product_attention query=1x2x16x0 key=1x2x16x0 value=1x2x16x1 scale=1", "2.12.1", "2.13.0"),
    ],
    ids=["pytorch#141128", "pytorch#184330"],
)
def test_attention_that_gives_only_zeros_is_wrong(lab, case, bad, good):
    results = lab.run(case, "-s", f"torch-cpu-{bad}", "-s", f"torch-cpu-{good}", "--values-only", code=1)
    assert [(one["status"], one["checked"]) for one in results] == [("wrong", "full"), ("pass", "full")]


def test_the_repro_of_a_gradient_that_disagrees_with_its_forward_pass_shows_it(lab):
    outcome = lab.triage("interpolate input=1x1x2 scale_factor=2.4 pass=backward", NEWEST)
    assert [proof["as_expected"] for proof in outcome["proofs"]] == [True]
    assert "values of grad_input are off" in outcome["proofs"][0]["output"]


def test_a_transposed_convolution_names_onednn_only_if_it_ran(lab):
    case = "conv_transpose2d input=4x16x32x32 out_channels=16 kernel_size=3 pass=backward"
    results = lab.run(case, f"{case} onednn=false", "-s", NEWEST)
    assert [result["backend"] == "onednn" for result in results] == [True, False]
