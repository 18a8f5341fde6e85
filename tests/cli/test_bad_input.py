"""Input that could be misread is refused with its cause, and no fault of ours reads as a finding."""

import subprocess
import sys

import pytest
from support import linear

from layerlab.cases.text import parse_case
from layerlab.lab import screening

CONV = "op: conv2d\n  out_channels: 2\n  "


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("linear input=8x1,024 out_features=2", "write 1024"),
        ("linear input=8,1,024 out_features=2", "write 1024"),
        ("linear input=8x16,384 out_features=2", "both by x and by commas"),
        ("op: relu\n  input: 2x8, 4x8", "list them under matrix"),
        ("op: relu\n  input: [2x8, 4x8]", "list them under matrix"),
        ("op: relu\n  matrix:\n    input: 2x8, 4x8", "write [2x8, 4x8]"),
        (CONV + "input: 1x1x8x8\n  matrix:\n    kernel_size: 1, 3", "write [1, 3]"),
        (CONV + "input: 1x1x8x8\n  matrix: {kernel_size: 1,3}", "'3' has no value"),
        ("op: linear\n  input: 4\n  matrix: {out_features: [512, 1,024]}", "the comma before 024"),
        ("case: relu input=4\n  known_failure: {versions: [torch 2.3, torch 2.4]}", "no torch version can be"),
        ("case: relu input=4\n  known_failure:\n    versions: torch >=2.5, <2.3", "no torch version can be"),
    ],
)
def test_a_suite_that_could_be_misread_is_refused(standin, entry, cause):
    standin.write("suite.yaml", f"- {entry}\n")
    error = standin("run", "suite.yaml", "-s", standin.stack("any"), code=2).stderr
    assert cause in error and "suite.yaml:" in error


@pytest.mark.parametrize(
    "entry",
    [
        "conv2d input=1,1,8,8 out_channels=2 kernel_size=1,3",
        CONV + "input: 1, 1, 8, 8\n  kernel_size: 1, 3",
        CONV + "input: 1 x 1 x 8 x 8\n  matrix:\n    kernel_size: (1, 3)",
        CONV + "input: [1,1,8,8]\n  kernel_size: 1x3\n  known_failure: {versions: ['torch >2.3', 'torch <2.3.1']}",
    ],
)
def test_commas_with_one_plain_meaning_are_read(standin, entry):
    standin.write("suite.yaml", f"- {entry}\n")
    assert standin.suite() == [parse_case("conv2d input=1x1x8x8 out_channels=2 kernel_size=1x3")]


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ("{CUDA_VISIBLE_DEVICES: 0,1}", "put quotes around any commas"),
        ("{CUDA_VISIBLE_DEVICES: 0, 1 }", "'1' is not a variable's name"),
        ("{A=1}", "Write 'key: value'"),
        ("{A=1: 2}", "'A=1' is not a variable's name"),
        ('{A: "\\0"}', "NUL"),
    ],
)
def test_variables_that_could_be_misread_are_refused(standin, env, cause):
    standin.write("stack.yaml", f"python: python3\nenv: {env}")
    error = standin("run", linear(5), "-s", "stack.yaml", code=2).stderr
    assert cause in error and "stack.yaml:2" in error


def test_an_unknown_user_s_home_is_no_interpreter(standin):
    assert "no such Python" in standin("run", linear(5), "-s", "~nobody-here/bin/python", code=2).stderr


def test_junk_and_dangling_links_among_the_results_are_passed_over(standin):
    standin.write("results/junk.jsonl", "[" * 5000 + "\n")
    for name in ("gone.jsonl", "gone.triage.json"):
        (standin.folder.results / name).symlink_to("nowhere")
    error = standin("triage", linear(5), "-s", standin.stack("any"), code=0).stderr
    assert "junk.jsonl:1: skipping" in error and "gone.jsonl: skipping a link" in error


def test_a_bug_of_ours_exits_with_2(standin, monkeypatch):
    monkeypatch.setattr(screening, "screen", lambda *arguments: 1 / 0)
    error = standin("compare", *standin.series(None, None), code=2).stderr
    assert "layerlab itself failed" in error and "ZeroDivisionError" in error and "Traceback" not in error


def test_a_reader_that_leaves_early_is_no_finding(lab):
    process = subprocess.Popen(
        [sys.executable, "-m", "layerlab", "stacks", "list"], cwd=lab.root, stdout=subprocess.PIPE
    )
    process.stdout.close()
    assert process.wait() == 141
