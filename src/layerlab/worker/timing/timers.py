"""Times a warm call."""

from __future__ import annotations

import functools
import gc
import time
from collections.abc import Callable
from typing import Any

import torch

from ..device import Device
from . import trace
from .stopping import MIN_SAMPLES, TIGHT_SAMPLES, reason_to_stop

BUDGET_SECONDS = {"cpu": 0.15, "cuda": 0.0085}
CPU_SAMPLE_SECONDS = 1e-3  # shorter calls are repeated within a sample
MIN_CPU_SHARE = 0.9  # of a sample's wall time; with less, something else had the core
MAX_QUEUED_LAUNCHES = 500  # CUDA blocks the host once about a thousand are waiting
FIRST_LEAD_SECONDS = 300e-6  # by which the GPU is held up, until the host's time for a sample is known
LEAD_MARGIN = 1.25
MAX_MISSES = 4  # in a row, with a lead that doubles
MAX_LEAD_SECONDS = 0.1  # past this, a second miss is enough: the call waits for the GPU, or for room in its queue
SLEEP_CYCLES_PER_SECOND = 2e9  # on a faster card, the lead grows to make up for it
DEFAULT_L2_BYTES = 96 * 2**20  # torch before 2.4 does not tell

Call = Callable[[], object]


def measure_time(call: Call, launches: int, method: str, device: Device, busy: float = 0.0) -> dict[str, Any]:
    """`launches` and `busy` are those of the call's trace."""
    began = time.perf_counter()
    gc.disable()
    try:
        timer = _GpuTimer(call, launches, method, device, busy) if device.is_gpu else _CpuTimer(call)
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
        "seconds": round(time.perf_counter() - began, 6),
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

    def __init__(self, call: Call, launches: int, method: str, device: Device, busy: float) -> None:
        super().__init__(call)
        self.method = "events" if method == "any" else method
        self.device, self.busy = device, busy
        self.flush = _l2_buffer().zero_
        self.most = min(TIGHT_SAMPLES, max(1, MAX_QUEUED_LAUNCHES // (launches + 4)))
        self.lead, self.misses, self.spent = FIRST_LEAD_SECONDS, 0, 0.0

    def sample(self) -> None:
        if self.method == "profiler":
            self._profiled()
            return
        self._queued()
        if self.misses == MAX_MISSES or (self.misses > 1 and self.lead > MAX_LEAD_SECONDS):
            self.method, self.samples, self.host_samples = "profiler", [], []

    def _queued(self) -> None:
        """A sample counts if the GPU had not reached its start when the host had queued its end.

        The GPU sleeps only for as long as its backlog is too short for that, so host and GPU work side by side.
        """
        events, stream = iter(_events()), torch.cuda.current_stream()
        taken: list[tuple[torch.cuda.Event, torch.cuda.Event, float]] = []
        first = drained = time.perf_counter()  # when the GPU will have done all that is queued, at the earliest
        while len(taken) < self.most:
            began = time.perf_counter()
            if taken and drained - first > BUDGET_SECONDS["cuda"] - self.spent:
                break
            start, end = next(events), next(events)
            sleep = began + self.lead - max(began, drained)
            if sleep > 0:
                torch.cuda._sleep(int(sleep * SLEEP_CYCLES_PER_SECOND))
            drained = max(drained, began + self.lead) + self.busy
            self.flush()
            start.record(stream)
            called = time.perf_counter()
            self.call()
            returned = time.perf_counter()
            end.record(stream)
            needed = LEAD_MARGIN * (time.perf_counter() - began)
            if start.query():
                self.retaken, self.misses = self.retaken + 1, self.misses + 1
                self.lead = max(needed, 2 * self.lead) if self.misses > 1 else max(needed, self.lead)
                break
            self.lead, self.misses = max(needed, (needed + self.lead) / 2), 0
            taken.append((start, end, returned - called))
        self.device.synchronize()
        self.samples += [start.elapsed_time(end) / 1000 for start, end, _ in taken]
        self.host_samples += [host for _, _, host in taken]
        self.spent += time.perf_counter() - first

    def _profiled(self) -> None:
        self.flush()
        self.device.synchronize()
        busy = trace.busy_time(trace.record(self.call, self.device))
        if not busy:
            start, end = _events()[:2]
            start.record()
            self.call()
            end.record()
            self.device.synchronize()
            busy = start.elapsed_time(end) / 1000
            self.disturbed = ["launch gaps are included, because the profiler saw no kernels"]
        self.samples.append(busy)


@functools.cache
def _l2_buffer() -> torch.Tensor:
    size = getattr(torch.cuda.get_device_properties(0), "L2_cache_size", DEFAULT_L2_BYTES)
    return torch.empty(2 * size // 8, dtype=torch.int64, device="cuda")


@functools.cache
def _events() -> list[torch.cuda.Event]:
    return [torch.cuda.Event(enable_timing=True) for _ in range(2 * TIGHT_SAMPLES)]
