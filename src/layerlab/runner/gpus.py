"""The visible GPUs and their state, through NVML. Nothing here changes a setting."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pynvml

from layerlab.results.records import Card

MIN_CLOCK_SHARE = 0.75  # share of the default clock; heavy kernels always lose a little to the power cap
MIN_SHARE_OF_MAX_CLOCK = 0.25  # if NVML reports no default; a laptop's base clock can be under a third of its maximum
MAX_OTHER_LOAD = 10  # percent of the time in which other processes' kernels ran; a quiet desktop stays under it
SAMPLE_SECONDS = 1.0  # the longest period over which NVML averages a load
POLL_SECONDS = 0.1

_THROTTLES = {
    "power cap": pynvml.nvmlClocksThrottleReasonSwPowerCap,
    "hardware slowdown": pynvml.nvmlClocksThrottleReasonHwSlowdown,
    "heat": pynvml.nvmlClocksThrottleReasonSwThermalSlowdown | pynvml.nvmlClocksThrottleReasonHwThermalSlowdown,
    "power brake": pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown,
}
_HALVING = {"hardware slowdown", "power brake"}  # NVML: these lower the clock by a factor of two or more
_MOBILE = re.compile(r"laptop|mobile|max-q design", re.IGNORECASE)


@dataclass(frozen=True)
class Neighbours:
    """The processes that were on a card before a worker started."""

    computing: int = 0
    ids: frozenset[int] = frozenset()  # NVML's process ids, which differ from ours inside a container
    load: int | None = 0  # in percent; None if the card does not report it


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    driver: str
    power_limit_watts: int | None
    default_mhz: int | None  # a GeForce does not report it
    memory: int | None
    handle: Any
    max_mhz: int | None = None
    capability: tuple[int, int] | None = None

    def neighbours(self) -> Neighbours:
        """The other processes on the card, and their load. Call this only while no layerlab worker is on it."""
        computing, ids = self._processes()
        if not ids:
            return Neighbours()
        loads = self._loads()
        return Neighbours(computing, ids, self._whole_load() if loads is None else sum(loads.get(id, 0) for id in ids))

    def state(self, workers: int, before: Neighbours | None = None) -> Card:
        before, (computing, ids) = before or Neighbours(), self._processes()
        reasons = _ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, self.handle) or 0
        # The worker may have left already, which would hide one other process.
        others, load = max(computing - workers, before.computing), before.load
        if others or before.ids or len(ids) > workers:
            if (loads := self._loads()) is not None:
                # Our workers cannot be told by id, so assume that they are the least busy of the new processes.
                newcomers = sorted(loads.get(id, 0) for id in ids - before.ids)[workers:]
                load = sum(newcomers) + sum(loads.get(id, 0) for id in before.ids)
            elif others > before.computing:
                load = None
        return Card(
            uuid=self.uuid,
            sm_mhz=_ask(pynvml.nvmlDeviceGetClockInfo, self.handle, pynvml.NVML_CLOCK_SM),
            memory_mhz=_ask(pynvml.nvmlDeviceGetClockInfo, self.handle, pynvml.NVML_CLOCK_MEM),
            throttled=[name for name, bits in _THROTTLES.items() if reasons & bits],
            other_processes=others,
            other_load=load,
        )

    def free_memory(self) -> int | None:
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, self.handle)
        return memory and memory.free

    def _processes(self) -> tuple[int, frozenset[int]]:
        """The number of compute processes, and the ids of all compute and graphics processes."""
        computing = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self.handle) or []
        drawing = _ask(pynvml.nvmlDeviceGetGraphicsRunningProcesses, self.handle) or []
        return len(computing), frozenset(process.pid for process in (*computing, *drawing))

    def _loads(self) -> dict[int, int] | None:
        """Each process's highest recent load. None if the card does not report it, as under MIG."""
        try:
            samples = pynvml.nvmlDeviceGetProcessUtilization(self.handle, int((time.time() - SAMPLE_SECONDS) * 1e6))
        except pynvml.NVMLError as error:
            return {} if getattr(error, "value", None) == pynvml.NVML_ERROR_NOT_FOUND else None
        return {sample.pid: sample.smUtil for sample in sorted(samples, key=lambda sample: sample.smUtil)}

    def _whole_load(self) -> int | None:
        """The whole card's load in percent, once our last worker has dropped out of NVML's average."""
        end = time.monotonic() + SAMPLE_SECONDS + POLL_SECONDS
        while rates := _ask(pynvml.nvmlDeviceGetUtilizationRates, self.handle):
            if rates.gpu <= MAX_OTHER_LOAD or time.monotonic() > end:
                return int(rates.gpu)
            time.sleep(POLL_SECONDS)
        return None


def disturbances(card: Card, default_mhz: int | None, max_mhz: int | None = None) -> list[str]:
    """The reasons not to trust a timing on this card. Another process with an unknown load counts as busy."""
    is_busy = card.other_processes if card.other_load is None else card.other_load > MAX_OTHER_LOAD
    found = ["another process was on the GPU"] if is_busy else []
    usual, share = (default_mhz, MIN_CLOCK_SHARE) if default_mhz else (max_mhz, MIN_SHARE_OF_MAX_CLOCK)
    if not default_mhz and _HALVING & set(card.throttled):
        share = 0.5
    if card.throttled and card.sm_mhz and usual and card.sm_mhz < share * usual:
        found.append(f"the GPU was throttled by {' and '.join(card.throttled)} to {card.sm_mhz} of {usual} MHz")
    return found


@cache
def visible(wanted: str | None = None) -> list[Gpu]:
    """The visible GPUs. `wanted` is a stack's own CUDA_VISIBLE_DEVICES, which overrides this process's."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    handles = [_ask(pynvml.nvmlDeviceGetHandleByIndex, i) for i in range(pynvml.nvmlDeviceGetCount())]
    gpus = [_describe(handle) for handle in handles if handle]
    instances = [_describe(instance) for handle in handles if handle for instance in _mig_instances(handle)]
    return select(gpus, instances, os.environ.get("CUDA_VISIBLE_DEVICES") if wanted is None else wanted)


def select(gpus: list[Gpu], mig_instances: list[Gpu], wanted: str | None) -> list[Gpu]:
    """Reads CUDA_VISIBLE_DEVICES as CUDA does: indices or UUID prefixes, up to the first invalid entry."""
    if wanted is None:
        return mig_instances or gpus
    chosen: list[Gpu] = []
    for word in map(str.strip, wanted.split(",")):
        if word.isdecimal():
            matches = gpus[int(word) : int(word) + 1]
        else:
            matches = [gpu for gpu in gpus + mig_instances if word and gpu.uuid.startswith(word)]
        if len(matches) != 1:
            break
        chosen += matches
    return chosen


def _describe(handle: Any) -> Gpu:
    """Records the configured power limit, not the enforced one; none for a laptop, whose limit keeps changing."""
    name = pynvml.nvmlDeviceGetName(handle)
    milliwatts = None if _MOBILE.search(name) else _ask(pynvml.nvmlDeviceGetPowerManagementLimit, handle)
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return Gpu(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        name=name,
        driver=pynvml.nvmlSystemGetDriverVersion(),
        power_limit_watts=milliwatts and milliwatts // 1000,
        default_mhz=_ask(pynvml.nvmlDeviceGetDefaultApplicationsClock, handle, pynvml.NVML_CLOCK_SM),
        memory=memory and memory.total,
        handle=handle,
        max_mhz=_ask(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_SM),
        capability=_ask(pynvml.nvmlDeviceGetCudaComputeCapability, handle),
    )


def _mig_instances(handle: Any) -> list[Any]:
    slots = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    return list(filter(None, (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, i) for i in slots)))


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    """Returns None if the query fails: many cards and virtual machines support only some queries."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
