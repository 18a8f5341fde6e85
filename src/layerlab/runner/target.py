"""A stack that is ready to run cases on this machine."""

from dataclasses import dataclass

from layerlab.results.records import Machine
from layerlab.runner import gpus, machine
from layerlab.stacks import loaded
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.util.errors import StackError
from layerlab.worker.protocol import Device


@dataclass(frozen=True, eq=False)
class Target:
    stack: Stack
    probe: Probe
    machine: Machine
    only_builds: bool = False  # a CUDA stack without its GPU
    is_baseline: bool = False  # it stands for saved runs, and can make no others

    @property
    def cards(self) -> list[gpus.Gpu]:
        """The GPUs that the stack may run on."""
        return machine.cards(self.machine, _visible_devices(self.stack))


def make_target(stack: Stack, probe: Probe, device: Device | None) -> Target:
    """A CUDA stack runs on the GPU unless the CPU is asked for. Only TensorRT-RTX builds without one.

    A stack such as torch==2.5.1 asks only for a release, so without a GPU it runs on the CPU.
    """
    if stack.pinned:
        refuse(stack, loaded.broken_pins(stack, probe))
    has_cuda, visible = "cuda" in probe.versions, gpus.visible(_visible_devices(stack))
    if probe.rocm and device != "cpu":
        why = f"its torch is built for ROCm {probe.rocm}, and layerlab supports only NVIDIA GPUs"
        raise StackError(f"{why}. To use the CPU, give --device cpu", stack.name)
    if device == "cuda" and not has_cuda:
        raise StackError("its torch was built without CUDA, so it cannot run on a GPU", stack.name)
    if device == "cpu" or not has_cuda or (stack.is_requirement and not visible and device is None):
        return Target(stack, probe, machine.describe(None))
    if not visible and device is None and "tensorrt-rtx" in probe.versions:
        return Target(stack, probe, machine.describe(None), only_builds=True)
    if not visible:
        raise StackError(
            "it is a CUDA stack, and no NVIDIA GPU is visible. To use the CPU, give --device cpu", stack.name
        )
    return Target(stack, probe, machine.describe(visible[0]))


def _visible_devices(stack: Stack) -> str | None:
    return stack.recipe.env.get("CUDA_VISIBLE_DEVICES")


def refuse(stack: Stack, reasons: list[str]) -> None:
    if reasons:
        raise StackError(f"refused, because {'; '.join(reasons)}", stack.name)
