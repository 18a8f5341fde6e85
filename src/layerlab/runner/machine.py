"""Which class of hardware this is."""

import contextlib
import os
import platform
import re
from functools import cache
from pathlib import Path

from layerlab.results.records import Machine
from layerlab.runner import gpus
from layerlab.runner.gpus import Gpu


def describe(gpu: Gpu | None) -> Machine:
    if gpu is None:
        return Machine(cpu=_cpu())
    return Machine(cpu=_cpu(), gpu=gpu.name, power_limit_watts=gpu.power_limit_watts, driver=gpu.driver)


def cards(machine: Machine, wanted: str | None = None) -> list[Gpu]:
    """The visible GPUs of this class, or those that a stack's own CUDA_VISIBLE_DEVICES names."""
    return [gpu for gpu in gpus.visible(wanted) if describe(gpu).id == machine.id]


def host_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def memory_limit() -> int:
    """The host's memory, or the limit of a container or a scheduler's job."""
    limits = [host_memory()]
    for _, controllers, group in (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()):
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            with contextlib.suppress(OSError, ValueError):  # it has no limit
                limits.append(int(Path(f"/sys/fs/cgroup/{controllers}{folder}", name).read_text()))
    return min(limits)


@cache
def _cpu() -> str:
    """The CPU's name with its family and model numbers, because virtual machines give many processors one name."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", first, re.MULTILINE))
    numbers = [
        f"{key.removeprefix('cpu ')} {fields[key]}" for key in ("cpu family", "model", "CPU part") if key in fields
    ]
    return f"{fields.get('model name', platform.machine())} ({', '.join(numbers)})"
