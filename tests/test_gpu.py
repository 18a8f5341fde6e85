"""Runs only where LAYERLAB_TEST_CUDA_PYTHON names an interpreter whose torch can use a GPU."""

import random
import subprocess
from pathlib import Path

import pytest
from random_cases import as_text, recurrent_in_cudnn
from support import CUDA_PYTHON as PYTHON
from support import linear, needs_gpu

from layerlab.cases.text import parse_case

SLOW_IN_A_GRAPH = "layer_norm cuda_sleep torch.cuda.is_current_stream_capturing()"

pytestmark = needs_gpu


def test_a_cuda_fault_or_lack_of_memory_costs_that_case_only(lab):
    stack = lab.planted("faulty", "cuda_fault=6", "out_of_memory=8", python=PYTHON)
    results = lab.run(*map(linear, range(5, 10)), "-s", stack, code=1)
    assert [result["status"] for result in results] == ["pass", "crash", "pass", "out_of_memory", "pass"]
    assert results[0]["kernels"] and results[0]["card"]["sm_mhz"] and results[0]["machine"]["driver"]


def test_device_time_leaves_host_time_out(lab):
    plain, lazy_host, busy_gpu = lab.run(
        *map(linear, (5, 6, 7)), "-s", lab.planted("slow", "slow=6", "cuda_sleep=7", python=PYTHON)
    )
    assert lazy_host["device_time"] < lazy_host["host_time"] / 10
    cycles = (busy_gpu["device_time"] - plain["device_time"]) * busy_gpu["card"]["sm_mhz"] * 1e6
    assert cycles == pytest.approx(2_000_000, rel=0.05)


def test_another_process_on_the_card_marks_the_samples(lab):
    program = "import torch; torch.ones(1, device='cuda'); print(flush=True); input()"
    with subprocess.Popen([PYTHON, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
        neighbour.stdout.readline()
        (result,) = lab.run(linear(5), "-s", PYTHON)
        neighbour.communicate(b"\n")
    assert result["timing"]["disturbed"] == ["another process was on the GPU"]


def test_cudnn_refuses_just_what_validate_does_and_gets_the_rest_right(lab):
    rng = random.Random(0)
    drawn = [(op, recurrent_in_cudnn(rng, op)) for op in ("rnn", "lstm", "gru") for _ in range(20)]
    cases = [parse_case(as_text(op, keys | {"pass": "backward"})) for op, keys in drawn]
    cases = [case for case in cases if not case.problem or case.problem.key in ("lengths", "padded_io")]
    cases = [case for case in cases if not case.anyway().problem]
    results = lab.run(*(case.text for case in cases), "-s", PYTHON, "--anyway", code=1)
    assert [result["status"] for result in results] == ["error" if case.problem else "pass" for case in cases]
    assert all("CUDNN_STATUS_BAD_PARAM: " in result["message"] for result in results if result["broken_rule"])
    assert {result["backend"] for result in results if result["status"] == "pass"} == {"cudnn"}


def test_the_backend_is_the_one_that_ran_not_one_that_torch_only_considered(lab):
    layers = ("ctc_loss input=20x2x5 target_lengths=3", "gru input=4x2x8 hidden_size=8")
    results = lab.run(*(f"{layer} cudnn={on}" for layer in layers for on in (True, False)), "-s", PYTHON)
    assert ["cudnn" in result["backend"] for result in results] == [True, False, True, False]


def test_triage_of_a_slower_kernel_in_a_graph_proves_its_script(lab):
    stacks = lab.planted("old", python=PYTHON), lab.planted("new", python=PYTHON, rules=[SLOW_IN_A_GRAPH])
    outcome = lab.triage("layer_norm input=1 cuda_graph=true", *stacks, more=["--metric", "device_time"])
    assert (outcome["metric"], outcome["matters"]) == ("device_time", ["cuda_graph=true"])
    assert [proof["as_expected"] for proof in outcome["proofs"]] == [True, True]
    assert not Path(outcome["bundle"], "worker").exists()


def test_with_sync_a_cuda_fault_is_placed_at_its_layer(lab):
    lab.write(
        "train.py",
        "import torch\nx = torch.randn(4, 8).cuda()\nfor n in (5, 6, 7):\n    torch.nn.Linear(8, n).cuda()(x)",
    )
    stack = lab.planted("faulty", "cuda_fault=6", python=PYTHON)
    lab.start("import", "script", "train.py", "--sync", "-s", stack, "-o", "suite.yaml").communicate()
    (suspect,) = [case for case in lab.suite() if case.suspect]
    assert suspect.text == linear(6) and "of GPU memory was free" in suspect.suspect


def test_a_call_that_waits_for_the_gpu_is_timed_by_the_profiler(lab):
    results = lab.run(linear(5), linear(6), "-s", lab.planted("waiting", "waits=6", python=PYTHON))
    assert [result["timing"]["timer"] for result in results] == ["events", "profiler"]
