"""Small measures of one call, for a repro script. The lab's own timer would be ten times as long as the script."""

from __future__ import annotations

import itertools
import statistics
import time
from collections.abc import Callable

import torch

Call = Callable[[], object]


def wall_time(call: Call) -> float:
    """Seconds until the call returns."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def cpu_time(call: Call) -> float:
    """The best of ten calls, in seconds."""
    return min(wall_time(call) for _ in range(10))


def gpu_time(call: Call) -> float:
    """The seconds that the kernels of one warm call take."""
    call()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(20):
            call()
        torch.cuda.synchronize()
    kernels = [event for event in profile.events() if event.device_type == torch.autograd.DeviceType.CUDA]
    return sum(event.time_range.elapsed_us() for event in kernels) / 20 / 1e6


def host_time(call: Call) -> float:
    """The median seconds that a call takes to return, without waiting for the GPU."""
    return statistics.median(wall_time(call) for _ in range(50))


def first_call_time(call: Call) -> float:
    """The seconds by which the first call is longer than the second."""
    return wall_time(call) - wall_time(call)


def cpu_memory(call: Call) -> float:
    """The most bytes that one call holds at a time."""
    with torch.profiler.profile(profile_memory=True) as profile:
        call()
    changes = [event.nbytes() for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return max(itertools.accumulate(changes, initial=0))


def gpu_memory(call: Call) -> float:
    """The most bytes that one warm call holds at a time."""
    call()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before
