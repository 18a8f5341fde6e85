"""Leases and the reading of a card's state, with dummy GPUs."""

import contextlib
from unittest import mock

import pytest

from layerlab.results.records import Card
from layerlab.runner import gpus, leases
from layerlab.worker.process.failures import classify

A, B = (gpus.Gpu(f"GPU-{letter}1", "dummy", "1", None, None, None, None) for letter in "ab")


@pytest.fixture(autouse=True)
def own_locks(tmp_path, monkeypatch):
    monkeypatch.setenv("LAYERLAB_LOCKS", str(tmp_path))


def waits_for(held, *request):
    """Whether a lease has to wait. `held` is closed when it first does."""
    with mock.patch.object(leases.time, "sleep", side_effect=lambda _: held.close()) as sleep, leases.lease(*request):
        return sleep.call_count == 1


def test_jobs_never_share_a_core():
    held, cores = contextlib.ExitStack(), leases.physical_cores()
    taken = [core for _ in cores for core in held.enter_context(leases.lease(1, [])).cores]
    assert sorted(taken) == sorted(cores.values())
    assert waits_for(held, 1, [])


def test_jobs_never_share_a_gpu():
    held = contextlib.ExitStack()
    assert [held.enter_context(leases.lease(0, [A, B])).gpu for _ in range(2)] == [A, B]
    assert waits_for(held, 0, [A, B])


@pytest.mark.parametrize(
    ("variable", "chosen"),
    [(None, [A, B]), ("", []), ("-1", []), ("1,0", [B, A]), ("GPU-b", [B]), ("0,7,1", [A]), ("GPU-", [])],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(variable, chosen):
    assert gpus.select([A, B], [], variable) == chosen


def test_what_disturbs_a_sample():
    def disturbed(**state):
        return gpus.disturbances(Card(uuid="A", **state), default_mhz=2000)

    assert disturbed(sm_mhz=1700, throttled=["power cap"]) == disturbed(sm_mhz=300) == []
    assert disturbed(sm_mhz=900, throttled=["heat"]) == ["the GPU was throttled by heat to 900 of 2000 MHz"]
    assert disturbed(other_processes=1) == ["another process was on the GPU"]


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ("AcceleratorError: CUDA error: an illegal memory access was encountered", "crash"),
        ("OutOfMemoryError: CUDA out of memory. Tried to allocate 8.00 GiB", "out_of_memory"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED. This error may appear if", "unsupported"),
        ("RuntimeError: Expected canUse32BitIndexMath(input) && canUse32BitIndexMath(output)", "unsupported"),
        ("RuntimeError: Expected mha_graph.execute(handle, variant_pack).is_good() to be true", "error"),
        ("RuntimeError: [virtualMemoryBuffer.cpp] Error Code 2: OutOfMemory (no further information)", "out_of_memory"),
        ("RuntimeError: Unsupported tactic. Internal Error (Could not find any implementation for node x.)", "error"),
        ("RuntimeError: cudnn RNN backward can only be called in training mode", "invalid"),
        ("RuntimeError: Provided interpolation parameters can not be handled with current algorithm", "unsupported"),
        ("RuntimeError: Cannot copy between CPU and CUDA tensors during CUDA graph capture unless", "unsupported"),
    ],
)
def test_gpu_errors_get_their_status(message, status):
    assert classify(message) == status
