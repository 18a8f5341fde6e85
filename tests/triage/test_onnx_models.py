"""Whole models in a real ONNX Runtime: checked, and reduced to the node at fault."""

import signal
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_models import model
from support import ONNX_RUNTIME, ROOT, in_stack, python_of

from layerlab.cases.onnx.inputs import arrays
from layerlab.cases.text import parse_case

SMALL = f"onnx path={ROOT}/benchmarks/small.onnx shapes=image:2x3x16x16,shift:2x8x1x1 backend=onnxruntime"
CLASSES = """classes (float[n, 9] x, int64[n] offset) => (int64[n] y) {
    s = Tanh (x)  c = ArgMax <axis=1, keepdims=0> (s)  y = Add (c, offset)
}"""


def planted(lab, fault):
    return lab.planted("faulty", python=python_of(ONNX_RUNTIME), variables={"PLANTED_NODE": fault})


def test_a_float16_chain_that_the_runtime_keeps_in_float32_is_right_unless_a_node_is_wrong(lab):
    squares = """squares (float[4, 64] x) => (float[4, 64] y) {
        scale = Constant <value = float {300}> ()  large = Mul (x, scale)  half = Cast <to = 10> (large)
        square = Mul (half, half)  mean = ReduceMean <axes = [-1]> (square)  root = Sqrt (mean)
        unit = Div (half, root)  wide = Cast <to = 1> (unit)  active = Relu (wide)  y = Identity (active)
    }"""
    onnx.save(model(squares), lab.root / "squares.onnx")
    case = "onnx path=squares.onnx backend=onnxruntime"
    results = lab.run(case, "-s", ONNX_RUNTIME, "-s", planted(lab, "wrong active"), "--values-only", code=1)
    assert [one["status"] for one in results] == ["pass", "wrong"]


def test_a_kernel_s_bug_is_found_though_every_session_has_it_and_is_placed(lab):
    outcome = lab.triage(SMALL, ONNX_RUNTIME, planted(lab, "wrong active"))
    assert (outcome["library"], outcome["reduction"]["nodes"]) == ("onnxruntime", ["Relu active"])
    assert outcome["reduction"]["layer"] == "relu input=2x8x16x16"
    assert [(proof["as_expected"], proof["exit_status"]) for proof in outcome["proofs"]] == [(True, 1), (True, 0)]
    assert lab.run(outcome["minimal"], "-s", "faulty", code=1)[0]["status"] == "wrong"


def test_an_optimizer_s_bug_gets_its_workaround_and_a_script_without_the_lab(lab):
    outcome = lab.triage(SMALL, planted(lab, "optimizer pooled"))
    assert outcome["reduction"]["nodes"] == ["MaxPool pooled"] and outcome["proofs"][0]["as_expected"]
    assert [one["change"] for one in outcome["workarounds"]] == ["optimize=off"]
    assert not (Path(outcome["bundle"]) / "worker").exists()


def test_a_crash_is_reduced(lab):
    outcome = lab.triage(SMALL, planted(lab, "crash shifted"))
    assert outcome["reduction"]["nodes"] == ["Add shifted"] and outcome["proofs"][0]["exit_status"] == -signal.SIGSEGV


def test_real_inputs_are_fed_and_whole_numbers_are_compared(lab):
    onnx.save(model(CLASSES), lab.root / "classes.onnx")
    np.savez(lab.root / "real.npz", x=np.eye(9, dtype="float32")[:4], offset=np.full(4, 10**9))
    case = "onnx path=classes.onnx inputs=real.npz backend=onnxruntime"
    healthy, faulty = lab.run(case, "-s", ONNX_RUNTIME, "-s", planted(lab, "wrong c"), code=1)
    assert (healthy["status"], healthy["checked"], healthy["build"]["passed"]) == ("pass", "full", True)
    assert faulty["message"].startswith("y: 3 of 4 values are wrong")


def test_what_is_random_is_said_not_to_be_compared(lab):
    onnx.save(
        model("noise (float[4] x) => (float[4] y) { r = RandomNormalLike (x) y = Add (x, r) }"), lab.root / "m.onnx"
    )
    (result,) = lab.run("onnx path=m.onnx backend=onnxruntime", "-s", ONNX_RUNTIME, code=None)
    assert (result["status"], result["checked"]) == ("pass", "partial") and "random" in result["notes"][0]


@pytest.mark.real
@pytest.mark.parametrize("values", ["input.mean=3 input.std=2", "input.range=-1:5"])
def test_the_lab_cuts_a_model_with_the_inputs_that_the_worker_makes(values):
    tensors = parse_case(f"{SMALL} {values} seed=7").job["layers"][0]["tensors"]
    made = in_stack("made_tensors.py", {"tensors": tensors, "seed": 7})
    assert {name: array.tolist() for name, array in arrays(tensors, 7).items()} == made
