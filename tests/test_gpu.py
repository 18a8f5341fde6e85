"""Runs only where LAYERLAB_TEST_CUDA_PYTHON names an interpreter whose torch can use a GPU."""

import os
import subprocess

import pytest
from support import linear

PYTHON = os.environ.get("LAYERLAB_TEST_CUDA_PYTHON")

pytestmark = pytest.mark.skipif(not PYTHON, reason="LAYERLAB_TEST_CUDA_PYTHON is not set")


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
