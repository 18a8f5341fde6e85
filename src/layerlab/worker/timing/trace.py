"""Profiles a call to find which kernels and backend ran, and how much memory they took."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from ..device import Device

MAX_KERNELS = 40
MAX_NAME_CHARACTERS = 200

# (part of an ATen op's name, backend). The first match decides an op's backend.
_BACKENDS = (
    ("cudnn", "cudnn"),
    ("flash_attention", "flash"),
    ("efficient_attention", "efficient"),
    ("attention_math", "math"),
    ("mkldnn", "onednn"),
)
_QUERY_OPS = {"aten::_use_cudnn_ctc_loss", "aten::cudnn_is_acceptable"}
_MATRIX_PRODUCTS = {"aten::mm", "aten::addmm", "aten::bmm", "aten::mv", "aten::addmv"}

# Otherwise this warning would appear in the log of each worker's first case.
warnings.filterwarnings("ignore", "Warning: Profiler clears events")


@dataclass
class Trace:
    kernels: list[str]  # on a CPU, the ATen ops
    launches: int
    backend: str
    peak_memory: int
    busy: float  # seconds in which a kernel ran on the GPU


def trace(call: Callable[[], object], device: Device) -> Trace:
    events: list[Any] = []
    if device.is_gpu:
        peak = gpu_peak(lambda: events.extend(record(call, device)), device)
    else:
        events = record(call, device)
        changes = [event.nbytes() for event in events if event.name() == "[memory]"]
        peak = max(itertools.accumulate(changes, initial=0))
    ops = [event.name() for event in events if event.name().startswith("aten::")]
    kernels = [event.name() for event in events if on_gpu(event)] if device.is_gpu else ops
    names = dict.fromkeys(name[:MAX_NAME_CHARACTERS] for name in kernels)
    backend = _backend(set(ops) - _QUERY_OPS, device)
    return Trace(list(names)[:MAX_KERNELS], len(kernels), backend, peak, busy_time(events) if device.is_gpu else 0)


def busy_time(events: list[Any]) -> float:
    busy = reached = 0
    for start, end in map(span, filter(on_gpu, events)):
        busy += max(0, end - max(start, reached))  # kernels on several streams overlap
        reached = max(reached, end)
    return busy / 1e9


def gpu_peak(call: Callable[[], object], device: Device) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = _requested_bytes("current")
    call()
    device.synchronize()
    return _requested_bytes("peak") - before


def record(call: Callable[[], object], device: Device, only_kernels: bool = False) -> list[Any]:
    """Profiles one call, and returns the raw events sorted by start time."""
    kinds = torch.profiler.ProfilerActivity
    activities = [] if only_kernels else [kinds.CPU]
    if device.is_gpu:
        activities.append(kinds.CUDA)
    with torch.profiler.profile(activities=activities, profile_memory=not device.is_gpu) as profile:
        call()
        device.synchronize()
    events = profile.profiler.kineto_results.events()
    return sorted(filter(on_gpu, events) if only_kernels else events, key=span)


def on_gpu(event: Any) -> bool:
    return event.device_type() == torch.autograd.DeviceType.CUDA


def span(event: Any) -> tuple[int, int]:
    """Returns an event's start and end in nanoseconds. Before torch 2.4 the profiler counted microseconds."""
    if hasattr(event, "start_ns"):
        return event.start_ns(), event.start_ns() + event.duration_ns()
    return 1000 * event.start_us(), 1000 * (event.start_us() + event.duration_us())


def _requested_bytes(which: str) -> int:
    """Returns requested bytes, not allocated bytes, which depend on the blocks that earlier cases left cached."""
    return torch.cuda.memory_stats_as_nested_dict()["requested_bytes"]["all"][which]


def _backend(ops: set[str], device: Device) -> str:
    found = {next((name for sign, name in _BACKENDS if sign in op), "") for op in ops} - {""}
    is_transposed = any(op.startswith("aten::conv_transpose") for op in ops)
    if is_transposed and not device.is_gpu and not any(op.startswith("aten::slow_conv_transpose") for op in ops):
        found.add("onednn")  # torch calls oneDNN's transposed convolution without an ATen op of its own
    if not found and ops & _MATRIX_PRODUCTS:
        return "cublas" if device.is_gpu else "blas"
    return "+".join(sorted(found)) or "native"
