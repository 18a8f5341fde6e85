"""The visible GPUs and their state, through NVML. Nothing here changes a setting."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import pynvml

from layerlab.results.records import Card

MIN_CLOCK_SHARE = 0.75  # of the default clock; heavy kernels always lose a little to the power cap

_THROTTLES = {
    "power cap": pynvml.nvmlClocksThrottleReasonSwPowerCap,
    "hardware slowdown": pynvml.nvmlClocksThrottleReasonHwSlowdown,
    "heat": pynvml.nvmlClocksThrottleReasonSwThermalSlowdown | pynvml.nvmlClocksThrottleReasonHwThermalSlowdown,
    "power brake": pynvml.nvmlClocksThrottleReasonHwPowerBrakeSlowdown,
}


@dataclass(frozen=True)
class Gpu:
    uuid: str
    name: str
    driver: str
    power_limit_watts: int | None
    default_mhz: int | None
    memory: int | None
    handle: Any

    def state(self, own_processes: int) -> Card:
        """Processes are counted, because their ids mean nothing inside a container."""
        reasons = _ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, self.handle) or 0
        processes = _ask(pynvml.nvmlDeviceGetComputeRunningProcesses, self.handle) or []
        return Card(
            uuid=self.uuid,
            sm_mhz=_ask(pynvml.nvmlDeviceGetClockInfo, self.handle, pynvml.NVML_CLOCK_SM),
            memory_mhz=_ask(pynvml.nvmlDeviceGetClockInfo, self.handle, pynvml.NVML_CLOCK_MEM),
            throttled=[name for name, bits in _THROTTLES.items() if reasons & bits],
            other_processes=max(0, len(processes) - own_processes),
        )

    def free_memory(self) -> int | None:
        memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, self.handle)
        return memory and memory.free


def disturbances(card: Card, default_mhz: int | None) -> list[str]:
    found = ["another process was on the GPU"] if card.other_processes else []
    if card.throttled and card.sm_mhz and default_mhz and card.sm_mhz < MIN_CLOCK_SHARE * default_mhz:
        found.append(f"the GPU was throttled by {' and '.join(card.throttled)} to {card.sm_mhz} of {default_mhz} MHz")
    return found


@cache
def visible() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    handles = [_ask(pynvml.nvmlDeviceGetHandleByIndex, i) for i in range(pynvml.nvmlDeviceGetCount())]
    gpus = [_describe(handle) for handle in handles if handle]
    instances = [_describe(instance) for handle in handles if handle for instance in _mig_instances(handle)]
    return select(gpus, instances, os.environ.get("CUDA_VISIBLE_DEVICES"))


def select(gpus: list[Gpu], mig_instances: list[Gpu], wanted: str | None) -> list[Gpu]:
    """Reads CUDA_VISIBLE_DEVICES as CUDA does: indices or the starts of UUIDs, up to the first bad one."""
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
    milliwatts = _ask(pynvml.nvmlDeviceGetEnforcedPowerLimit, handle)
    memory = _ask(pynvml.nvmlDeviceGetMemoryInfo, handle)
    return Gpu(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        name=pynvml.nvmlDeviceGetName(handle),
        driver=pynvml.nvmlSystemGetDriverVersion(),
        power_limit_watts=milliwatts and milliwatts // 1000,
        default_mhz=_ask(pynvml.nvmlDeviceGetDefaultApplicationsClock, handle, pynvml.NVML_CLOCK_SM)
        or _ask(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_SM),
        memory=memory and memory.total,
        handle=handle,
    )


def _mig_instances(handle: Any) -> list[Any]:
    slots = range(_ask(pynvml.nvmlDeviceGetMaxMigDeviceCount, handle) or 0)
    return list(filter(None, (_ask(pynvml.nvmlDeviceGetMigDeviceHandleByIndex, handle, i) for i in slots)))


def _ask(query: Callable[..., Any], *arguments: Any) -> Any:
    """Many cards and virtual machines answer only some queries."""
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return None
