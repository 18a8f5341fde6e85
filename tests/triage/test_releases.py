"""Triage of the bugs of real torch releases, and of the two forum reports that are no bugs."""

import signal
from pathlib import Path

import pytest
from support import NEWEST, run_repro, snapshot

WINDOW = "sdpa query=1x2x640x32 key=1x2x640x32 mask=window:16"
GROUP_NORM = "group_norm input=2x32x16x16 num_groups=8 affine=false layout=channels_last pass=backward"
TRANSITION_UP = (
    "conv_transpose2d input=4x80x56x56 in_channels=48 out_channels=80 kernel_size=3 stride=2 bias=false"
    " | center_crop size=112x112 | cat other=4x48x112x112"
)
PADDED = (
    "lstm input=6x3x16 hidden_size=32 num_layers=2 bidirectional=true backend=cudnn"
    " sequence_layout=seq_major padded_io=false lengths=5,5,5"
)


def test_windowed_attention_is_found_in_the_middle_of_the_series(lab):
    outcome = lab.triage(WINDOW, "torch-cpu")
    assert (outcome["blame"], outcome["library"]) == ("library", "torch")
    assert outcome["ranges"] == [
        {"last_good": "torch-cpu-2.1.2", "first_bad": "torch-cpu-2.3.0", "fixed_in": "torch-cpu-2.4.1"}
    ]
    run = {one["stack"] for one in outcome["versions"] if one["state"] and not one["inferred"]}
    assert run == {result.stack for result in lab.results()} and len(run) < 12
    assert any(one["inferred"] for one in outcome["versions"])

    assert outcome["minimal"] == "sdpa query=1x1x513x1 key=1x1x513x1 mask=window:1"
    assert outcome["neighbour"] == outcome["minimal"].replace("513", "512")
    results = lab.run(outcome["minimal"], outcome["neighbour"], "-s", "torch-cpu-2.3.0", code=1)
    assert [result["status"] for result in results] == ["wrong", "pass"]
    changes = {one["change"]: one for one in outcome["workarounds"]}
    assert set(changes) == {"torch-cpu-2.4.1", "torch-cpu-2.1.2", "sdpa_backend=math"}
    assert changes["sdpa_backend=math"]["cost"]["peak_memory"] > 2 * outcome["baseline"]["peak_memory"]
    assert [run_repro(outcome, stack).returncode for stack in ("torch-cpu-2.3.0", NEWEST)] == [1, 0]


def test_an_assertion_is_one_bug_in_every_build_that_has_it(lab):
    outcome = lab.triage("aten.sort.stable self=4x4", "torch-cpu")
    assert [(one["first_bad"], one["fixed_in"]) for one in outcome["ranges"]] == [
        ("torch-cpu-2.0.0", "torch-cpu-2.3.0")
    ]
    assert not Path(outcome["bundle"], "worker").exists()
    assert [run_repro(outcome, stack).returncode for stack in ("torch-cpu-2.0.0", NEWEST)] == [1, 0]


@pytest.mark.skipif("avx512f" not in Path("/proc/cpuinfo").read_text(), reason="torch has this bug only with AVX-512")
def test_an_operator_is_bisected_and_its_repro_needs_only_torch(lab):
    outcome = lab.triage("aten.gelu self=16 self.mean=inf", "torch-cpu")
    assert [(one["first_bad"], one["fixed_in"]) for one in outcome["ranges"]] == [("torch-cpu-2.1.0", None)]
    assert outcome["minimal"] == "aten.gelu self=2 self.mean=inf"
    assert not Path(outcome["bundle"], "worker").exists()
    assert [run_repro(outcome, stack).returncode for stack in (NEWEST, "torch-cpu-2.0.0")] == [1, 0]


def test_the_repro_of_a_crash_crashes_and_passes_where_it_should(lab):
    outcome = lab.triage(GROUP_NORM, "torch-cpu-2.0.0", "torch-cpu-2.1.2")
    assert outcome["minimal"] == "group_norm input=1x2x1x1 num_groups=1 affine=false layout=channels_last pass=backward"
    assert outcome["matters"] == ["pass=backward", "layout=channels_last", "affine=false"]
    assert "layout=contiguous" in [one["change"] for one in outcome["workarounds"]]
    assert [proof["as_expected"] for proof in outcome["proofs"]] == [True, True]
    assert run_repro(outcome, "torch-cpu-2.0.0").returncode == -signal.SIGSEGV
    assert run_repro(outcome, "torch-cpu-2.1.2").returncode == 0

    bundle = Path(outcome["bundle"])
    assert len((bundle / "repro.py").read_text().splitlines()) < 30
    assert "pytorch-2.0.0-" in (bundle / "pins/bad.conda.txt").read_text()
    issue = (bundle / "issue.md").read_text()
    assert "Segmentation fault" in issue and "| torch-cpu-2.1.2 | good |" in issue


@pytest.mark.parametrize(("case", "remedy"), [(TRANSITION_UP, "Set in_channels=80"), (PADDED, "Turn on padded I/O")])
def test_a_broken_rule_is_blamed_on_the_config_with_no_stack_built(lab, case, remedy):
    before = snapshot(lab.root)
    outcome = lab.triage(case, "torch-cpu", "cudnn", env={"LAYERLAB_ENVS": "build/envs"})
    assert outcome["blame"] == "config" and remedy in outcome["evidence"]
    assert (outcome["ranges"], outcome["minimal"], outcome["bundle"]) == ([], None, None)
    assert snapshot(lab.root) == before
    assert remedy in lab("triage", case, code=1).stdout
