"""Whatever a case does to its worker costs that case only."""

import json
import os
import signal

import pytest
from support import NEWEST, linear, python_of, wait_for

EXPECTED = {
    "segfault": ("crash", "forward", "Segmentation fault"),
    "segfault_in_backward": ("crash", "backward", "Segmentation fault"),
    "abort": ("crash", "forward", "Aborted"),
    "leave": ("crash", "forward", "exited with status 0"),
    "hang": ("timeout", "forward", "still running after 3 s"),
    "out_of_memory": ("out_of_memory", "forward", "can't allocate memory"),
    "error": ("error", "forward", "RuntimeError: planted"),
    "unsupported": ("unsupported", "forward", "NotImplementedError: planted"),
    "wrong": ("wrong", "check", "output: 1 of 104 values are wrong; at [2, 3]"),
    "flood": ("pass", "timing", ""),
    "endless_flood": ("timeout", "forward", "still running after 3 s"),
}
SIZES = {fault: 10 + 2 * index for index, fault in enumerate(EXPECTED)}  # odd sizes are healthy


@pytest.fixture(scope="module")
def results(shared_lab):
    stack = shared_lab.planted("faulty", *(f"{fault}={size}" for fault, size in SIZES.items()))
    cases = [linear(size, "pass=backward") for size in range(10, 32)]
    return dict(zip(range(10, 32), shared_lab.run(*cases, "-s", stack, "--timeout", 3, code=1), strict=True))


@pytest.mark.parametrize("fault", EXPECTED)
def test_a_fault_is_stored_with_its_phase_and_message(results, fault):
    result, (status, phase, message) = results[SIZES[fault]], EXPECTED[fault]
    assert (result["status"], result["phase"], result["flaky"]) == (status, phase, False)
    assert message in result["message"]
    assert len(result["log"]) < 10_000
    if status != "pass":
        assert (result["purpose"], result["fresh"]) == ("repeat", True)


def test_the_case_after_a_fault_passes(results):
    assert {results[size + 1]["status"] for size in SIZES.values()} == {"pass"}


def test_a_crash_keeps_the_python_stack(results):
    assert "in segfault" in results[SIZES["segfault"]]["log"]


def test_a_result_records_what_was_measured_and_loaded(results):
    result = results[11]
    assert result["versions"]["torch"] == "2.13.0"
    assert str(python_of(NEWEST).parents[1].resolve() / "lib/libtorch_cpu.so") in result["libraries"]
    assert "aten::addmm" in result["kernels"] and result["backend"] == "blas"
    assert result["peak_memory"] >= 4 * 11 * 4
    assert len(result["timing"]["device_samples"]) >= 3 and result["first_call_time"] > 0
    assert result["errors"].keys() == {"output", "grad_input", "grad_weight", "grad_bias"}


def test_a_failure_that_does_not_repeat_alone_is_flaky(lab):
    _, result = lab.run(linear(5), linear(6), "-s", lab.planted("moody", "after_others=6"), code=1)
    assert (result["status"], result["flaky"]) == ("error", True)
    assert [r.status for r in lab.results() if r.purpose == "repeat"] == ["pass"] * 3


def test_a_kill_by_someone_else_is_not_a_crash(lab):
    done = lab("run", linear(5), linear(6), "-s", lab.planted("hunted", "killed=6"), code=3)
    assert "stopped by SIGKILL; run again to resume" in done.stderr
    assert [result.status for result in lab.results()] == ["pass"]


def test_a_longer_time_limit_makes_a_timeout_stale(lab):
    stack = lab.planted("stuck", "hang=6")
    for limit in (1, 1, 1.5):
        lab.run(linear(6), "-s", stack, "--timeout", limit, code=1)
    assert [result.time_limit for result in lab.results()] == [1, 1, 1.5, 1.5]


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_keeps_its_results_and_leaves_no_process(lab, sent):
    stack = lab.planted("stuck", "hang=6")
    process = lab.start("run", linear(5), linear(6), linear(7), "-s", stack)
    wait_for(lambda: (lab.root / "hanging").exists() and lab.results())
    os.killpg(process.pid, sent)
    assert "Traceback" not in process.communicate()[1]
    wait_for(lambda: not lab.processes(), seconds=20)

    (first,) = lab.results()
    lab.run(linear(5), linear(7), "-s", stack)
    assert lab.results()[0] == first
    assert [result.case for result in lab.results()] == [linear(5), linear(7)]


def test_torch_s_hint_about_assertions_does_not_make_a_cuda_error_a_crash(lab):
    (result,) = lab.run(linear(5), "-s", lab.planted("faulty", "bad_launch=5"), code=1)
    assert result["status"] == "error"


def test_a_depthwise_weight_gradient_may_be_as_rough_as_cudnn_s_but_no_other(lab):
    """On an H200, cuDNN 9.19 was off by 0.6% of the largest value for MobileNet's first such layer."""
    rule = "conv2d error rough_weight_gradient(args[0], 0.06 if len(x) == 31 else 0.006)"
    layers = ("input=32x2x112x112 groups=2", "input=31x2x112x112 groups=2", "input=32x2x112x112")
    cases = [f"conv2d {layer} out_channels=2 kernel_size=3 bias=false dtype=float16 pass=backward" for layer in layers]
    stack = lab.planted("rough", rules=[rule])
    assert [result["status"] for result in lab.run(*cases, "-s", stack, code=1)] == ["pass", "wrong", "wrong"]


def test_a_result_that_varies_under_deterministic_is_wrong_and_its_script_shows_it(lab):
    stack, case = lab.planted("restless", "varies=1"), "linear input=1x1 out_features=1"
    free, bound = lab.run(case, f"{case} deterministic=true", "-s", stack, code=1)
    assert (free["status"], bound["status"]) == ("pass", "wrong")
    assert bound["message"] == "output: 1 of 1 values vary between calls, under deterministic=true"
    outcome = lab.triage(bound["case"], NEWEST, stack)
    assert "deterministic=true" in outcome["minimal"]
    assert [proof["as_expected"] for proof in outcome["proofs"]] == [True, True]


def test_the_cases_after_a_killed_worker_or_parent_still_run(lab):
    stack = lab.planted("hunted", "killed=3", "parent_killed=4", "wrong=6")
    results = lab.run(*map(linear, range(2, 8)), "-s", stack, code=1)
    assert [result["status"] for result in results] == ["pass", "skipped", "skipped", "pass", "wrong", "pass"]


def test_json_lines_come_as_the_results_do(lab):
    process = lab.start(
        "run", "--json", linear(5), linear(6), linear(7), "-s", lab.planted("stuck", "error=5", "hang=7")
    )
    assert [json.loads(process.stdout.readline())["status"] for _ in range(2)] == ["error", "pass"]
    assert process.poll() is None
    process.send_signal(signal.SIGINT)
    assert process.communicate()[0] == "" and process.returncode == 130


def test_only_a_forced_backend_s_refusal_is_unsupported(lab):
    stack, case = (
        lab.planted("picky", rules=["scaled_dot_product_attention invalid_backend True"]),
        "sdpa query=4x8 key=4x8",
    )
    results = lab.run(f"{case} sdpa_backend=math", case, "-s", stack, code=1)
    assert [result["status"] for result in results] == ["unsupported", "error"]
