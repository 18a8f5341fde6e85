"""Runs one case in the current process, for a repro script that has a copy of the worker beside it."""

from __future__ import annotations

import faulthandler
import os
import statistics
from typing import Any

from ..protocol import Device, Job
from ..serve import serve
from .parent import import_ahead


def run(job: Job, device: Device, time_limit: float) -> dict[str, Any]:
    """Runs the job, and returns its outcome with each metric added under its name."""
    replies: dict[str, Any] = {}

    def receive(reply: dict[str, Any]) -> None:
        replies.update(reply)
        faulthandler.dump_traceback_later(time_limit, exit=True)  # each phase restarts the time limit

    import_ahead()
    cores = sorted(os.sched_getaffinity(0))
    serve(
        {
            "do": "run",
            "tasks": [{"job": job, "check": True, "timer": "any"}],
            "device": device,
            "gpu": None,
            "cores": cores,
            "cold": False,
        },
        receive,
    )
    faulthandler.cancel_dump_traceback_later()
    if "no_device" in replies:
        raise RuntimeError(replies["no_device"])
    outcome = replies["outcome"]
    timing = outcome.get("timing", {})
    return {
        **outcome,
        "device_time": statistics.median(timing.get("device_samples") or [0]),
        "host_time": statistics.median(timing.get("host_samples") or [0]),
        "build_time": replies.get("build", {}).get("seconds"),
        "memory": outcome.get("peak_memory"),
    }
