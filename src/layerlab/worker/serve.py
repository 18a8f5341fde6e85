"""Handles one request in a forked worker: probes the stack, or runs the tasks."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import libraries
from .device import Device
from .kinds import IN_OWN_PROCESS, measure_of
from .outcome import Outcome
from .process import failures
from .process.progress import Progress
from .protocol import DEFAULT_TIMEOUT_SECONDS, HARMLESS, Request, Task

Send = Callable[[dict[str, Any]], object]


def serve(request: Request, send: Send, later: Iterable[Request] = ()) -> None:
    """If the request asks the worker to stay, its next requests are read from `later`."""
    if request["do"] == "probe":
        send({"probe": libraries.probe()})
        return
    if request["do"] == "list_operators":
        from .operators import listing

        send({"operators": listing.schemas()})
        return
    os.sched_setaffinity(0, request["cores"])
    if request["gpu"]:
        os.environ["CUDA_VISIBLE_DEVICES"] = request["gpu"]
    os.environ.update(request.get("variables", {}))
    for variable, content in request.get("files", {}).items():
        file = os.memfd_create(variable)  # in memory, since a container may not see the lab's folders
        os.write(file, content.encode())
        os.environ[variable] = f"/proc/self/fd/{file}"
    if request["cold"]:
        os.environ["CUDA_CACHE_DISABLE"] = "1"
    first = request["tasks"][0]["job"] if request["tasks"] else {}
    if first.get("settings", {}).get("deterministic"):
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # deterministic mode needs it; read only once
    is_idle = first.get("kind") in IN_OWN_PROCESS
    try:
        device = Device(request["device"], len(request["cores"]), is_idle)
    except Exception as error:
        send({"no_device": failures.message(error)})
        return
    if any(task.get("vetted") for task in request["tasks"]):
        device.limit_memory()

    device.sharing = request.get("sharing", 1)
    for task, timeout in _tasks(itertools.chain([request], later), send):
        started = time.time()
        progress = Progress(send, device, timeout)
        outcome: Outcome = {}
        try:
            measure_of(task["job"].get("kind", "layers"))(task, device, progress, outcome)
        except Exception as error:
            forced = task["job"].get("settings", {}).get("sdpa_backend", "auto")
            outcome |= failures.describe(error, progress.phase, forced, task["job"])
        if task.get("vetted") and outcome["status"] == "invalid":  # nothing is corrupt, so this worker can go on
            outcome["status"] = "skipped"
        if request.get("wants_room") and outcome["status"] in HARMLESS and device.has_lacked_memory():
            outcome["status"] = "out_of_memory"
        if not is_idle and (not task.get("was_prepared") or outcome["status"] != "pass"):
            outcome["libraries"] = libraries.loaded()  # this takes milliseconds
        outcome |= {"started": started, "seconds": progress.spent()}
        send({"outcome": outcome})
        if outcome["status"] not in HARMLESS:
            return
        device.tidy()


def runs_in_the_worker(request: Request) -> bool:
    return any(task["job"].get("kind") not in IN_OWN_PROCESS for task in request.get("tasks", ()))


def _tasks(requests: Iterable[Request], send: Send) -> Iterator[tuple[Task, float]]:
    for request in requests:
        yield from ((task, request.get("timeout", DEFAULT_TIMEOUT_SECONDS)) for task in request["tasks"])
        if not request.get("stays"):
            return
        send({"waiting": True})
