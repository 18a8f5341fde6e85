"""A program's wrong compiled graph is shrunk to a few lines of plain torch."""

import subprocess
from pathlib import Path

import pytest
from support import CUDA_PYTHON, NEWEST, ROOT, in_stack, needs_gpu, python_of

PLANTED = str(ROOT / "tests/planted/compiler")
PROGRAM = """import torch
torch.manual_seed(0)
def update(secret_history, x):
    hidden = (x @ x.T).softmax(-1) + 0.5
    secret_history[1:] = hidden.tan()
    return secret_history.sum(0).exp()
torch.compile(update, backend="aot_eager")(torch.zeros(25, 24), torch.randn(24, 16))
"""


@pytest.mark.real
def test_snippets_compute_what_their_graph_does_and_shrink_to_the_steps_at_fault():
    found = in_stack("graph_cuts.py", {"seeds": 12})
    assert found["differing"] == [] and found["parts"] > 100 and found["parts_that_write"] > 30
    assert found["left"] == [["sinh", "add_"]] * 12
    assert max(found["elements"]) <= 12 and not any(found["saved"])
    assert (found["repeated_indices"], found["mask"], found["unwritten"]) == ([], ["-inf", "0.0"], [False, True])
    assert "cos" in found["compared"]
    assert found["dynamic"] == ["x1.size(0)", "(9, 4)", "maybe_mark_dynamic(x1, 0)", "run_with_other_sizes(compiled)"]
    assert found["contexts"] == ["with torch.autocast('cpu', torch.bfloat16):", "with torch.no_grad():"]
    assert found["checkpoint"] == [["exp", "sin", "mul", "sum"], ["exp", "checkpoint", "getitem", "sum"]]


@pytest.mark.slow
def test_a_wrong_write_to_a_view_is_handed_over_proven_though_a_trial_kills_the_program(lab):
    lab.planted("new", variables={"PYTHONPATH": PLANTED, "PLANTED_IN_COMPILER": "aot_eager"})
    lab.write("train.py", PROGRAM)
    outcome = lab.triage("train.py", "new")
    left, bundle = outcome["reduction"], Path(outcome["bundle"])
    assert (left["nodes"], left["of"]) == (["tan", "setitem at train.py:5"], 8)
    assert (outcome["library"], outcome["left"], outcome["notes"]) == ("aot_autograd", [], [])
    assert [one["change"] for one in outcome["workarounds"]] == ["compile_backend=eager", "compile=false"]
    assert [(proof["as_expected"], proof["is_plain_torch"]) for proof in outcome["proofs"]] == [(True, True)]
    assert (bundle / "repro.py").read_text() == left["code"] and "x2[1:] = tan_1" in (bundle / "issue.md").read_text()
    assert {path.name for path in bundle.iterdir()} == {".gitignore", "issue.md", "pins", "repro.py"}
    assert "secret" not in left["code"] and "hidden" not in left["code"] and "24" not in left["code"]
    assert subprocess.run([python_of(NEWEST), "repro.py"], cwd=bundle).returncode == 0


@needs_gpu
def test_a_wrong_pass_is_named_and_turned_off_on_cuda(lab):
    lab.planted("new", python=CUDA_PYTHON, variables={"PYTHONPATH": PLANTED, "PLANTED_IN_COMPILER": "pass"})
    lab.write("train.py", "import torch\ntorch.compile(lambda x: x.exp().neg().sum(0))(torch.ones(8, 8).cuda())")
    outcome = lab.triage("train.py", "new")
    assert outcome["reduction"]["count"] == 1 and "decompose_auto_functionalized" in outcome["evidence"]
    assert outcome["workarounds"][0]["change"] == "compile_options=disabled_passes:decompose_auto_functionalized"
