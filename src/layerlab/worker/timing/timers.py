"""Times a call after warm-up."""

from __future__ import annotations

import functools
import gc
import resource
import statistics
import time
from collections.abc import Callable

import torch

from ..device import Device
from ..outcome import TimingFields
from . import trace
from .stopping import MIN_SAMPLES, TIGHT_SAMPLES, reason_to_stop

BUDGET_SECONDS = {"cpu": 0.15, "cuda": 0.0085}
CPU_SAMPLE_SECONDS = 1e-3  # shorter calls are repeated within a sample
GLANCE_SECONDS = 0.02
MIN_CPU_SHARE = 0.9  # CPU time / wall time of a sample; below this, another process was using the core
MAX_QUEUED_LAUNCHES = 500  # CUDA blocks the host once about a thousand are waiting
FIRST_LEAD_SECONDS = 300e-6  # the initial lead: how long the GPU sleeps while the host queues a sample
LEAD_MARGIN = 1.25
MAX_MISSES = 4  # consecutive samples that the GPU reached too early, before the profiler is used instead
MAX_LEAD_SECONDS = 0.1  # above this lead, two misses suffice: the call synchronizes, or fills the launch queue
SLEEP_CYCLES_PER_SECOND = 2e9  # an estimate; on a faster GPU, the lead grows to compensate
DEFAULT_L2_BYTES = 96 * 2**20  # torch before 2.4 does not report the L2 size

Call = Callable[[], object]


def measure_time(
    call: Call, launches: int, method: str, device: Device, busy: float = 0.0, restore: Call = bool
) -> TimingFields:
    """Returns timing samples of the call. `launches` and `busy` come from the call's `Trace`.

    `restore` runs between samples: repeating an in-place call can make denormal numbers, which slow a CPU down.
    """
    if method == "glance":
        return _glance(call, restore)
    began = time.perf_counter()
    gc.disable()
    try:
        timer = _GpuTimer(call, launches, method, device, busy) if device.is_gpu else _CpuTimer(call)
        start = time.perf_counter()
        while not (stop := reason_to_stop(timer.samples, time.perf_counter() - start, BUDGET_SECONDS[device.kind])):
            restore()
            timer.sample()
    finally:
        gc.enable()
    return {
        "timer": timer.method,
        "stopped": stop,
        "device_samples": [float(f"{sample:.5g}") for sample in timer.samples],
        "host_samples": [float(f"{sample:.3g}") for sample in timer.host_samples],
        "cpu_time": timer.cpu_time,
        "retaken": timer.retaken,
        "disturbed": timer.disturbed,
        "seconds": round(time.perf_counter() - began, 6),
    }


def _glance(call: Call, restore: Call) -> TimingFields:
    """A rough timing: the fastest of a few calls."""
    samples: list[float] = []
    while len(samples) < MIN_SAMPLES and sum(samples) < GLANCE_SECONDS:
        restore()
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return one_sample("clock", min(samples))


def one_sample(timer: str, seconds: float) -> TimingFields:
    return {"timer": timer, "stopped": "budget", "device_samples": [seconds], "disturbed": []}


class _Timer:
    method: str

    def __init__(self, call: Call) -> None:
        self.call = call
        self.samples: list[float] = []
        self.host_samples: list[float] = []
        self.retaken = 0
        self.disturbed: list[str] = []

    @property
    def cpu_time(self) -> float | None:
        return None


class _CpuTimer(_Timer):
    method = "clock"

    def __init__(self, call: Call) -> None:
        super().__init__(call)
        start = time.perf_counter()
        call()
        self.repeats = max(1, int(CPU_SAMPLE_SECONDS / (time.perf_counter() - start)))
        self.seconds_lost = 0.0
        self._cpu_samples: list[float] = []  # of the samples in which the thread never went to sleep

    @property
    def cpu_time(self) -> float | None:
        """Only for one thread, since several spin while they wait for one that has lost its core."""
        has_enough = 2 * len(self._cpu_samples) > len(self.samples) + self.retaken
        return (
            float(f"{statistics.median(self._cpu_samples):.5g}")
            if has_enough and torch.get_num_threads() == 1
            else None
        )

    def sample(self) -> None:
        sleeps, start, start_cpu = _sleeps(), time.perf_counter(), time.process_time()
        for _ in range(self.repeats):
            self.call()
        cpu, wall = time.process_time() - start_cpu, time.perf_counter() - start
        if _sleeps() == sleeps:
            self._cpu_samples.append(cpu / self.repeats)
        if cpu < MIN_CPU_SHARE * wall:
            self.seconds_lost += wall
            if self.retaken < MIN_SAMPLES or self.seconds_lost < BUDGET_SECONDS["cpu"]:
                self.retaken += 1
                return
            self.disturbed = ["another process was using the core"]
        self.samples.append(wall / self.repeats)


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


class _GpuTimer(_Timer):
    """Times calls with CUDA events, queued behind a sleep kernel so that gaps between launches are not timed.

    A call that synchronizes, or launches too many kernels, cannot be queued this way. It is timed with the
    profiler instead, as the time during which any of its kernels was running.
    """

    def __init__(self, call: Call, launches: int, method: str, device: Device, busy: float) -> None:
        super().__init__(call)
        self.method = "profiler" if method == "profiler" else "events"
        self.device, self.busy = device, busy
        self.flush = _l2_buffer().zero_
        self.batch_size = min(TIGHT_SAMPLES, max(1, MAX_QUEUED_LAUNCHES // (launches + 4)))
        self.lead, self.misses, self.spent = FIRST_LEAD_SECONDS, 0, 0.0

    def sample(self) -> None:
        if self.method == "profiler":
            self._profiled()
            return
        self._queued()
        if self.misses == MAX_MISSES or (self.misses > 1 and self.lead > MAX_LEAD_SECONDS):
            self.method, self.samples, self.host_samples = "profiler", [], []

    def _queued(self) -> None:
        """Takes a batch of samples. One is valid if the host queued its end event before the GPU reached its start.

        The GPU sleeps only when its backlog is too short to ensure that, so the host and the GPU work in parallel.
        """
        events, stream = iter(_events()), torch.cuda.current_stream()
        taken: list[tuple[torch.cuda.Event, torch.cuda.Event, float]] = []
        first = drained = time.perf_counter()  # `drained` is the earliest time that the GPU's queue can be empty
        while len(taken) < self.batch_size:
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
        busy = trace.busy_time(trace.record(self.call, self.device, only_kernels=True))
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
