"""What keeps a valid case from running on a stack and its machine."""

from collections.abc import Sequence

from layerlab.cases.interface import Case
from layerlab.results.records import Machine
from layerlab.runner import gpus, leases
from layerlab.runner.gpus import Gpu
from layerlab.runner.machine import cards, host_memory
from layerlab.runner.target import Target
from layerlab.stacks import build, hardware
from layerlab.stacks.model import Stack
from layerlab.util import units
from layerlab.util.errors import StackError
from layerlab.util.folder import Folder
from layerlab.worker.protocol import Device


def refuse_unfit(stack: Stack, folder: Folder, device: Device | None) -> None:
    """Raises StackError, before anything is downloaded, if the stack's lock shows that it cannot run here.

    A built stack is tried whatever the driver's version, since NVIDIA's compatibility package may make up for that.
    """
    if device == "cpu" or not stack.pinned:
        return
    if not (is_built := build.is_built(stack, folder)):
        if folder.is_offline:
            return
        build.lock_requirements(stack)
    libraries = hardware.locked_libraries(stack)
    if visible := gpus.visible(stack.recipe.env.get("CUDA_VISIBLE_DEVICES")):
        reason = hardware.misfit(stack, None if is_built else visible[0].driver, visible[0].capability)
        reason = reason and reason.replace(stack.name, "it", 1)
    else:
        needs_gpu = device == "cuda" or not (stack.is_requirement or "tensorrt-rtx" in libraries)
        reason = "it is a CUDA stack, and no NVIDIA GPU is visible" if needs_gpu and "cuda" in libraries else None
    if reason:
        raise StackError(f"{reason}. To use the CPU, give --device cpu", stack.name)


def why_not(case: Case, target: Target) -> str | None:
    """The reason why a valid case cannot run here, if there is one."""
    machine = target.machine
    if reason := _lacks_backend(case, target):
        return reason
    if reason := other_device(case, machine):
        return reason
    if case.setting("cuda_graph") and not machine.gpu:
        return "cuda_graph=true needs a GPU"
    if case.setting("sdpa_backend") in ("cudnn", "efficient") and not machine.gpu:
        return f"sdpa_backend={case.setting('sdpa_backend')} needs a GPU"
    if case.setting("threads") > 1 and case.setting("threads") > (cores := len(leases.physical_cores())):
        return f"it asks for {case.setting('threads')} threads, and this job may use {units.count(cores, 'core')}"
    return lacks_memory(case, machine, target.cards)


def other_device(case: Case, machine: Machine) -> str | None:
    if case.setting("device") in ("any", machine.device):
        return None
    return f"it asks for device={case.setting('device')}, and this stack runs on {machine.device}"


def lacks_memory(case: Case, machine: Machine, allowed: Sequence[Gpu] = ()) -> str | None:
    """A message if the case's tensors do not fit in memory. `allowed` lists the GPUs that the stack is limited to."""
    memory = (allowed or cards(machine))[0].memory if machine.gpu else host_memory()
    if memory and (needed := case.bytes_needed) > memory:
        return f"its tensors need {units.size(needed)}, and this machine has {units.size(memory)}"
    return None


def _lacks_backend(case: Case, target: Target) -> str | None:
    backend, versions, has_gpu = case.setting("backend"), target.probe.versions, bool(target.machine.gpu)
    if backend == "cudnn":
        return "this stack has no cuDNN" if "cudnn" not in versions else None if has_gpu else "cuDNN needs a GPU"
    if backend == "torch":
        return "no GPU is visible. To run this CUDA stack on the CPU, give --device cpu" if target.only_builds else None
    if backend == "onnxruntime":
        if "onnxruntime" not in versions:
            return "this stack has no ONNX Runtime; the series onnxruntime has"
        return "backend=onnxruntime runs on the CPU; give --device cpu" if has_gpu else None
    if "tensorrt-rtx" in versions:
        return None
    if "tensorrt" not in versions:
        message = "this stack has no TensorRT; the series tensorrt and tensorrt-rtx have"
        if "onnxruntime" in versions and case.ops == ("onnx",):
            message += ". For ONNX Runtime, give backend=onnxruntime"
        return message
    if case.setting("compute_capability"):
        return "only TensorRT-RTX takes compute_capability; TensorRT builds for the GPU that it is on"
    return None if has_gpu else "TensorRT needs a GPU even to build; TensorRT-RTX does not"
