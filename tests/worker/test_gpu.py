"""Runs only where LAYERLAB_TEST_CUDA_PYTHON names an interpreter whose torch can use a GPU."""

import os
import random
import subprocess
from pathlib import Path

import pytest
from random_cases import GENERATORS, as_text, awkward, recurrent_in_cudnn, unexplained, valid_cases
from support import CUDA_PYTHON as PYTHON
from support import SEEDED, linear, needs_gpu

from layerlab.cases.text import parse_case

SLOW_IN_A_GRAPH = "layer_norm cuda_sleep torch.cuda.is_current_stream_capturing()"
RANDOM_SETTINGS = {"dtype": ["float32", "float16", "bfloat16", "float64"], "pass": ["forward", "backward", "backward"]}

pytestmark = needs_gpu


def test_a_cuda_fault_or_lack_of_memory_costs_that_case_only(lab):
    stack = lab.planted("faulty", "cuda_fault=6", "out_of_memory=8", python=PYTHON)
    results = lab.run(*map(linear, range(5, 10)), "-s", stack, code=1)
    assert [result["status"] for result in results] == ["pass", "crash", "pass", "out_of_memory", "pass"]
    assert results[0]["kernels"] and results[0]["card"]["sm_mhz"] and results[0]["machine"]["driver"]


def test_several_workers_share_the_card_and_time_as_one_does(lab):
    faults, cases = ("cuda_fault=6", "out_of_memory=8", "cuda_sleep=10"), list(map(linear, range(5, 21)))
    one, several = (
        lab.run(
            *cases, "-s", lab.planted(f"with-{count}", *faults, python=PYTHON), "--workers", count, "--again", code=1
        )
        for count in (1, 2)
    )
    assert [result["status"] for result in several] == [result["status"] for result in one]
    assert {result["workers"] for result in several if result["status"] == "pass"} == {2}
    assert several[5]["device_time"] == pytest.approx(one[5]["device_time"], rel=0.05)


def test_device_time_leaves_host_time_out(lab):
    plain, lazy_host, busy_gpu = lab.run(
        *map(linear, (5, 6, 7)), "-s", lab.planted("slow", "slow=6", "cuda_sleep=7", python=PYTHON)
    )
    assert lazy_host["device_time"] < lazy_host["host_time"] / 10
    cycles = (busy_gpu["device_time"] - plain["device_time"]) * busy_gpu["card"]["sm_mhz"] * 1e6
    assert cycles == pytest.approx(2_000_000, rel=0.05)


@pytest.mark.parametrize(
    ("then", "expected"), [("input()", []), ("while True: x @ x", ["another process was on the GPU"])]
)
def test_another_process_marks_the_samples_only_if_it_is_busy(lab, then, expected):
    program = f"import torch\nx = torch.ones(4096, 4096, device='cuda')\nprint(flush=True)\n{then}"
    with subprocess.Popen([PYTHON, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as neighbour:
        neighbour.stdout.readline()
        (result,) = lab.run(linear(5), "-s", PYTHON, code=None)
        neighbour.kill()
    assert result["card"]["other_processes"] == 1 and result["timing"]["disturbed"] == expected


def test_refusals_and_rounding_are_not_called_bugs(lab):
    expected = {
        "sdpa query=4x1x96x16 key=4x1x256x16 pass=backward sdpa_backend=flash": "unsupported",
        "lstm input=5x2x8 hidden_size=16 training=false pass=backward": "invalid",
        "lstm input=5x2x8 hidden_size=16 training=false pass=backward dtype=bfloat16": "invalid",
        "grid_sample input=7x65x6x2 grid=7x65x65x2 padding_mode=border align_corners=true dtype=float16"
        " pass=backward": "pass",
        "ctc_loss input=7x33x6 target_lengths=2 pass=backward cuda_graph=true": "unsupported",
        "interpolate input=1x7x129x31 size=3x6 mode=bicubic antialias=true dtype=float64": "unsupported",
        "gru input=1x1x1 hidden_size=1 bidirectional=true hx=true h_0.strides=0,0,0": "unsupported",
        "layer_norm input=2x8 dtype=float16 weight.dtype=float32": "unsupported",
        "aten.linalg_lu_factor_ex a=8x8 pivot=false a.strides=8,0": "pass",
        "aten.bernoulli_.tensor self=8 p=8": "invalid",
    }
    assert [result["status"] for result in lab.run(*expected, "-s", PYTHON, code=1)] == list(expected.values())


@pytest.mark.parametrize("seed", [int(seed) for seed in os.environ.get("LAYERLAB_TEST_SEEDS", "0").split()])
def test_random_valid_cases_fail_only_by_known_bugs(lab, seed):
    rng, cases = random.Random(seed), {}
    while len(cases) < 500:
        (case,) = valid_cases(rng, rng.choice(list(GENERATORS)), 1, **RANDOM_SETTINGS)
        more = rng.choice([{}, {"layout": "channels_last"}, {"autocast": "bfloat16", "dtype": "float32"}])
        if case.layers[0].op.name == "sdpa":
            more = rng.choice([more, {"sdpa_backend": rng.choice(["flash", "efficient", "cudnn", "math"])}])
            case = case.edited({(0, "dropout_p"): rng.choice([None, None, 0.2])})
        cases[awkward(rng, case.with_settings(**more) or case)] = None
    lab.write("suite.yaml", "".join(f"- {case.text}\n" for case in cases))
    assert unexplained(list(cases), lab.run("suite.yaml", "-s", PYTHON, code=None), "cuda", lab) == {}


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


def test_with_sync_a_cuda_fault_is_placed_at_its_call(lab):
    lab.write(
        "train.py",
        SEEDED + "x = torch.randn(4, 8).cuda()\nfor n in (5, 6, 7):\n    torch.nn.Linear(8, n).cuda()(x)",
    )
    stack = lab.planted("faulty", "cuda_fault=6", python=PYTHON)
    lab.start("import", "script", "train.py", "--sync", "-s", stack, "-o", "suite.yaml").communicate()
    suspects = {case.ops[0]: case for case in lab.suite() if case.suspect}
    assert "was running" in suspects["aten.index.tensor"].suspect  # the planted fault is a bad index after the layer
    assert (
        suspects["linear"].text == linear(6) and "of GPU memory was free. It had finished" in suspects["linear"].suspect
    )


def test_a_call_that_waits_for_the_gpu_is_timed_by_the_profiler(lab):
    results = lab.run(linear(5), linear(6), "-s", lab.planted("waiting", "waits=6", python=PYTHON))
    assert [result["timing"]["timer"] for result in results] == ["events", "profiler"]
