"""Short timing and memory functions for repro scripts. The full timer would be ten times as long as the script."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable

import torch

Call = Callable[[], object]


def wall_time(call: Call) -> float:
    """Returns the wall time of one call, in seconds."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def cpu_time(call: Call) -> float:
    """Returns the wall time of the fastest of ten calls, in seconds."""
    return min(wall_time(call) for _ in range(10))


def gpu_time(call: Call) -> float:
    """Returns the mean GPU kernel time of a call after warm-up, in seconds."""
    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(20):
            call()
        torch.cuda.synchronize()
    kernels = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    return sum(event.time_range.elapsed_us() for event in kernels) / 20 / 1e6


def host_time(call: Call) -> float:
    """Returns the median time that a call takes to return, without waiting for the GPU, in seconds."""
    return statistics.median(wall_time(call) for _ in range(50))


def first_call_time(call: Call) -> float:
    """Returns how much longer the first call takes than the second, in seconds."""
    return wall_time(call) - wall_time(call)


def cpu_memory(call: Call) -> float:
    """Returns the peak CPU memory that one call allocates, in bytes."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    changes = [event.nbytes() for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(changes, initial=0))


def gpu_memory(call: Call) -> float:
    """Returns the peak GPU memory that one call allocates after warm-up, in bytes."""
    call()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before
