"""Runs in the stack: times the jobs of a file with other timers, and writes what each read and cost.

Usage: peers.py TIMER JOBS.json OUT.json
"""

import json
import statistics
import sys
import time
from pathlib import Path

import torch

from layerlab.worker import switches
from layerlab.worker.backends import BACKENDS
from layerlab.worker.device import Device
from layerlab.worker.process.progress import Progress


def ready(job, device):
    """Its call, which has been made once. Nothing is checked."""
    switches.apply(job["settings"])
    backend = BACKENDS["torch"](job, device)
    backend.first_call(Progress(lambda reply: None, device))
    return backend.call


def do_bench(call, device):
    from triton.testing import do_bench

    return do_bench(call) / 1000


def torch_benchmark(call, device):
    from torch.utils.benchmark import Timer

    return Timer("call()", globals={"call": call}).blocked_autorange().median


def events_and_cupti(call, device):
    from layerlab.worker.timing.timers import measure_time
    from layerlab.worker.timing.trace import trace

    seen = trace(call, device)

    def read(method):
        return statistics.median(measure_time(call, seen.launches, method, device, seen.busy)["device_samples"])

    return read("any"), read("profiler"), seen.launches


def main():
    name, jobs, out = sys.argv[1:]
    timer, device, rows = globals()[name], Device("cuda", 1), []
    for job in json.loads(Path(jobs).read_text()):
        call = (lambda cycles=job: torch.cuda._sleep(cycles)) if isinstance(job, int) else ready(job, device)
        start = time.perf_counter()
        rows.append((timer(call, device), time.perf_counter() - start))
    Path(out).write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
