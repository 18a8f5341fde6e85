"""Runs, checks and times a case that is made of layers."""

from __future__ import annotations

import contextlib
import json
import time

from . import switches
from .backends import BACKENDS
from .backends.base import Backend
from .checking.determinism import variation
from .device import Device
from .outcome import Outcome
from .process.failures import WrongShape
from .process.progress import Progress
from .protocol import Task
from .timing.timers import measure_time, one_sample
from .timing.trace import Trace, gpu_peak, trace

LONG_CALL_SECONDS = 0.5

# By job, for a case that waits to be timed: its trace, what that showed, and its backend if there was room for it.
_kept: dict[str, tuple[Trace, Outcome, Backend | None]] = {}


def measure(task: Task, device: Device, progress: Progress, outcome: Outcome) -> None:
    """Fills in `outcome` as it goes, so that a failure keeps what was learned before it."""
    job = task["job"]
    settings = job["settings"]
    switches.apply(settings)
    if task["timer"] and (kept := _kept.pop(json.dumps(job), None) if _kept else None):
        _time_kept(task, *kept, device, progress, outcome)
        return
    kind = BACKENDS["compiled" if settings.get("compile") else settings["backend"]]
    if settings["cudnn"] and kind.may_use_cudnn and not task.get("once"):
        device.warm_cudnn()
    backend = kind(job, device)
    backend.poisons_scratch = task["check"] or not task["timer"]
    if task.get("vetted"):
        backend.vet()
    if rewrite := task.get("rewrite"):
        backend.rewrite(*rewrite)
    if settings["anyway"]:
        outcome |= {"status": "invalid", "message": _let_through(backend, progress), "phase": progress.phase}
        return
    observed = backend.first_call(progress)
    outcome["first_call_time"] = progress.first_call_seconds

    if task.get("once"):
        outcome |= {"status": "pass", "phase": progress.phase}
        return

    progress.enter("timing")
    timer = task["timer"]
    if task.get("brief") and device.is_gpu and (long := _long_call(backend, device)):
        outcome |= long
        name, timer = backend.name or "", None
    else:
        seen = trace(backend.call_without_graph, device)
        name = backend.name or seen.backend
        outcome |= {"kernels": seen.kernels, "backend": name}
        outcome["peak_memory"] = seen.peak_memory + backend.held_memory if backend.shows_memory else None

    if task["check"]:
        progress.enter("check")
        backend.add_dropout_masks(observed)
        switches.free_for_reference(device)
        verdict = backend.check(observed, backend.fuses_attention and "math" not in name)
        outcome |= verdict.as_outcome()
        if verdict.wrong:
            outcome |= {"status": "wrong", "phase": "check", "message": verdict.message()}
            return
        switches.apply(settings)
        if settings["deterministic"] and not backend.random:
            progress.enter(settings["pass"])  # the repeats call the library, so a hang is not the check's fault
            if varies := variation(observed, backend.observe_again):
                outcome |= {"status": "wrong", "phase": "check", "message": varies}
                return
    del observed

    if task.get("keeps"):
        figures = Outcome(kernels=outcome["kernels"], backend=outcome["backend"], peak_memory=outcome["peak_memory"])
        _kept[json.dumps(job)] = seen, figures, backend if device.has_room_to_keep() else None
    if timer == "glance" and device.is_gpu:  # other workers may be on the card, so only the kernels' own time will do
        outcome["timing"] = one_sample("profiler", seen.busy)
    elif timer:
        progress.enter("timing")
        outcome["timing"] = measure_time(backend.call, seen.launches, timer, device, seen.busy, backend.restore)
    outcome |= {"status": "pass", "phase": progress.phase}


def _time_kept(
    task: Task,
    seen: Trace,
    figures: Outcome,
    backend: Backend | None,
    device: Device,
    progress: Progress,
    outcome: Outcome,
) -> None:
    if backend is None:
        backend = BACKENDS[task["job"]["settings"]["backend"]](task["job"], device)
        backend.first_call(progress)
    progress.enter("timing")
    backend.restore()
    backend.call()  # the allocator may have to fetch its blocks again
    timing = measure_time(backend.call, seen.launches, task["timer"] or "any", device, seen.busy, backend.restore)
    outcome |= figures | {"timing": timing, "status": "pass", "phase": progress.phase}


def _long_call(backend: Backend, device: Device) -> Outcome | None:
    """Returns the time and memory of a long call, or None for a short one. Profiling a long call is far too slow."""
    start = time.perf_counter()
    peak = gpu_peak(backend.call, device)
    seconds = time.perf_counter() - start
    if seconds < LONG_CALL_SECONDS:
        return None
    return {"timing": one_sample("clock", seconds), "peak_memory": peak + backend.held_memory}


def _let_through(backend: Backend, progress: Progress) -> str:
    """Runs an invalid case, which has no right values or shapes. Returns a message, unless the library raises."""
    with contextlib.suppress(WrongShape):
        backend.first_call(progress)
    return "the library raised no error; there are no right values to check it against"
