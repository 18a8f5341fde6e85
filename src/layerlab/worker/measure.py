"""Takes one task through its phases."""

from __future__ import annotations

from typing import Any

from . import switches
from .backends import BACKENDS
from .check import check
from .device import Device
from .progress import Progress
from .protocol import Job, Task
from .reference import Observed
from .timing import measure_time
from .trace import trace


def measure(task: Task, device: Device, progress: Progress, outcome: dict[str, Any]) -> None:
    """Fills in `outcome` as it goes, so that a failure keeps what was learned before it."""
    job = task["job"]
    settings = job["settings"]
    switches.apply(settings)
    if settings["cudnn"]:
        device.warm_cudnn()
    backend = BACKENDS[settings["backend"]](job, device)
    observed = backend.first_call(progress)
    outcome["first_call_time"] = progress.first_call_seconds

    progress.enter("timing")
    seen = trace(backend.call_without_graph, device)
    outcome.update(kernels=seen.kernels, backend=seen.backend, peak_memory=seen.peak_memory)

    if task["check"]:
        progress.enter("check")
        switches.free_for_reference(device)
        if not (problem := _wrong_shape(job, observed)):
            outcome.update(check(observed, settings, "math" not in seen.backend, device))
        if problem or outcome["wrong"]:
            outcome.update(status="wrong", phase="check", message=problem or _in_words(outcome["wrong"]))
            return
        switches.apply(settings)
    del observed

    if task["timer"]:
        progress.enter("timing")
        outcome["timing"] = measure_time(backend.call, seen.launches, task["timer"], device)
    outcome.update(status="pass", phase=progress.phase)


def _wrong_shape(job: Job, observed: list[Observed]) -> str | None:
    for spec, layer in zip(job["layers"], observed):
        for name, output in layer.outputs.items():
            if list(output.shape) != list(spec["outputs"][name]):
                return f"{spec['op']}'s {name} has shape {list(output.shape)}, not {list(spec['outputs'][name])}"
    return None


def _in_words(wrong: list[dict[str, Any]]) -> str:
    first, others = wrong[0], [tensor["tensor"] for tensor in wrong[1:]]
    return (
        f"{first['tensor']}: {first['count']:,} of {first['of']:,} values are wrong; "
        f"at {first['index']} it is {first['seen']}, not {first['expected']}"
        + (f". Also wrong: {', '.join(others)}" if others else "")
    )
