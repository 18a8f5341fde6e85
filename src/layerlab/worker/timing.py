"""Times a warm call."""

from __future__ import annotations

import functools
import gc
import time
from collections.abc import Callable
from typing import Any

import torch

from . import trace
from .device import Device
from .stopping import MIN_SAMPLES, TIGHT_SAMPLES, reason_to_stop

BUDGET_SECONDS = {"cpu": 0.15, "cuda": 0.02}
CPU_SAMPLE_SECONDS = 1e-3  # shorter calls are repeated within a sample
MIN_CPU_SHARE = 0.9  # of a sample's wall time; with less, something else had the core
MAX_QUEUED_LAUNCHES = 500  # CUDA blocks the host once about a thousand are waiting
SAMPLE_OVERHEAD_SECONDS = 40e-6  # on the host, for a flush and two events
SLEEP_CYCLES_PER_SECOND = 2.5e9
DEFAULT_L2_BYTES = 96 * 2**20  # torch before 2.4 does not tell

Call = Callable[[], object]


def measure_time(call: Call, launches: int, method: str, device: Device) -> dict[str, Any]:
    gc.disable()
    try:
        timer = _GpuTimer(call, launches, method, device) if device.is_gpu else _CpuTimer(call)
        start = time.perf_counter()
        while not (stop := reason_to_stop(timer.samples, time.perf_counter() - start, BUDGET_SECONDS[device.kind])):
            timer.sample()
    finally:
        gc.enable()
    return {
        "timer": timer.method,
        "stopped": stop,
        "device_samples": [float(f"{sample:.5g}") for sample in timer.samples],
        "host_samples": [float(f"{sample:.3g}") for sample in timer.host_samples],
        "retaken": timer.retaken,
        "disturbed": timer.disturbed,
    }


class _Timer:
    method: str

    def __init__(self, call: Call) -> None:
        self.call = call
        self.samples: list[float] = []
        self.host_samples: list[float] = []
        self.retaken = 0
        self.disturbed: list[str] = []


class _CpuTimer(_Timer):
    method = "clock"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        start = time.perf_counter()
        call()
        self.repeats = max(1, int(CPU_SAMPLE_SECONDS / (time.perf_counter() - start)))
        self.seconds_lost = 0.0

    def sample(self) -> None:
        start, start_cpu = time.perf_counter(), time.process_time()
        for _ in range(self.repeats):
            self.call()
        cpu, wall = time.process_time() - start_cpu, time.perf_counter() - start
        if cpu < MIN_CPU_SHARE * wall:
            self.seconds_lost += wall
            if self.retaken < MIN_SAMPLES or self.seconds_lost < BUDGET_SECONDS["cpu"]:
                self.retaken += 1
                return
            self.disturbed = ["another process was using the core"]
        self.samples.append(wall / self.repeats)


class _GpuTimer(_Timer):
    """Events around calls that wait behind a sleeping stream, so that no launch gap is timed.

    A call that waits for the GPU, or has too many launches, cannot be queued. Its time is then the
    time in which the profiler saw any of its kernels run.
    """

    def __init__(self, call: Call, launches: int, method: str, device: Device) -> None:
        super().__init__(call)
        self.method = "events" if method == "any" else method
        self.device = device
        self.flush = _l2_buffer().zero_
        self.flush()
        device.synchronize()
        start = time.perf_counter()
        call()
        self.lead = time.perf_counter() - start + SAMPLE_OVERHEAD_SECONDS
        device.synchronize()
        affordable = max(1, int(BUDGET_SECONDS["cuda"] / (time.perf_counter() - start)))
        self.batch = min(TIGHT_SAMPLES, affordable, max(1, MAX_QUEUED_LAUNCHES // (launches + 3)))
        self.misses = 0

    def sample(self) -> None:
        if self.method == "profiler":
            self._profiled()
        elif self._queued():
            self.misses = 0
        else:
            self.retaken += self.batch
            self.misses += 1
            self.lead *= 2
            if self.misses == 3:
                self._give_up_queueing()

    def _queued(self) -> bool:
        gate, *events = _events()[: 1 + 2 * self.batch]
        pairs, host = list(zip(events[::2], events[1::2])), []
        torch.cuda._sleep(int(self.lead * self.batch * SLEEP_CYCLES_PER_SECOND))
        gate.record()
        for start, end in pairs:
            self.flush()
            start.record()
            began = time.perf_counter()
            self.call()
            host.append(time.perf_counter() - began)
            end.record()
        in_time = not gate.query()
        self.device.synchronize()
        if in_time:
            self.samples += [start.elapsed_time(end) / 1000 for start, end in pairs]
            self.host_samples += host
        return in_time

    def _give_up_queueing(self) -> None:
        self.method, self.samples, self.host_samples = "profiler", [], []

    def _profiled(self) -> None:
        self.flush()
        self.device.synchronize()
        busy = reached = 0
        for start, end in map(trace.span, filter(trace.on_gpu, trace.record(self.call, self.device))):
            busy += max(0, end - max(start, reached))  # kernels on several streams overlap
            reached = max(reached, end)
        if not busy:
            start, end = _events()[:2]
            start.record()
            self.call()
            end.record()
            self.device.synchronize()
            busy = 1e6 * start.elapsed_time(end)
            self.disturbed = ["launch gaps are included, because the profiler saw no kernels"]
        self.samples.append(busy / 1e9)


@functools.cache
def _l2_buffer() -> torch.Tensor:
    size = getattr(torch.cuda.get_device_properties(0), "L2_cache_size", DEFAULT_L2_BYTES)
    return torch.empty(2 * size // 8, dtype=torch.int64, device="cuda")


@functools.cache
def _events() -> list[torch.cuda.Event]:
    return [torch.cuda.Event(enable_timing=True) for _ in range(1 + 2 * TIGHT_SAMPLES)]
