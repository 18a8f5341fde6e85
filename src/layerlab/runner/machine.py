"""Which class of hardware this is, and which cases it can run."""

import os
import platform
import re
from functools import cache
from pathlib import Path

from layerlab import units
from layerlab.cases.case import Case
from layerlab.cases.job import bytes_needed
from layerlab.results.records import Machine
from layerlab.runner import gpus, leases
from layerlab.runner.gpus import Gpu


def describe(gpu: Gpu | None) -> Machine:
    if gpu is None:
        return Machine(cpu=_cpu())
    return Machine(cpu=_cpu(), gpu=gpu.name, power_limit_watts=gpu.power_limit_watts, driver=gpu.driver)


def cards(machine: Machine) -> list[Gpu]:
    """The visible GPUs of this class."""
    return [gpu for gpu in gpus.visible() if describe(gpu).id == machine.id]


def why_not(case: Case, machine: Machine) -> str | None:
    """The reason why a valid case cannot run here, if there is one."""
    if case.setting("device") not in ("any", machine.device):
        return f"it asks for device={case.setting('device')}, and this stack runs on {machine.device}"
    if case.setting("cuda_graph") and not machine.gpu:
        return "cuda_graph=true needs a GPU"
    if case.setting("sdpa_backend") in ("cudnn", "efficient") and not machine.gpu:
        return f"sdpa_backend={case.setting('sdpa_backend')} needs a GPU"
    if case.setting("threads") > 1 and case.setting("threads") > (cores := len(leases.physical_cores())):
        return f"it asks for {case.setting('threads')} threads, and this job may use {units.count(cores, 'core')}"
    memory = cards(machine)[0].memory if machine.gpu else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if memory and (needed := bytes_needed(case.job)) > memory:
        return f"its tensors need {units.size(needed)}, and this machine has {units.size(memory)}"
    return None


@cache
def _cpu() -> str:
    """With its family and model, because virtual machines give many processors one name."""
    first = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", first, re.MULTILINE))
    numbers = [
        f"{key.removeprefix('cpu ')} {fields[key]}" for key in ("cpu family", "model", "CPU part") if key in fields
    ]
    return f"{fields.get('model name', platform.machine())} ({', '.join(numbers)})"
