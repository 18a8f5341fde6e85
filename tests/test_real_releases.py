"""Bugs of real torch releases that do not depend on the CPU's instruction set."""

from support import NEWEST

WINDOW = "sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16"
GROUP_NORM = "group_norm input=2x32x16x16 num_groups=8 affine=false layout=channels_last pass=backward"
STRETCH = "interpolate input=2x8x400 scale_factor=1.5 mode=linear dtype=bfloat16"


def test_windowed_attention_broke_and_was_fixed(lab):
    stacks = [word for v in ("2.1.2", "2.3.1", "2.4.0", "2.4.1", "2.13.0") for word in ("-s", f"torch-cpu-{v}")]
    results = lab.run(WINDOW, *stacks, code=1)
    assert [result["status"] for result in results] == ["pass", "wrong", "wrong", "pass", "pass"]
    assert results[1]["wrong"][0]["seen"] == "nan"
    assert "broke in torch-cpu-2.3.1, fixed in torch-cpu-2.4.1" in lab("run", WINDOW, *stacks, code=1).stdout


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
