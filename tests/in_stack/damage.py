"""Runs each job, damages one of its results at a time, and reports what the check makes of it."""

import json
import math
import sys

from layerlab.worker import switches
from layerlab.worker.backends import BACKENDS
from layerlab.worker.checking.check import check
from layerlab.worker.device import Device
from layerlab.worker.process.progress import Progress

request = json.load(sys.stdin)
device = Device("cpu", 1)
if request["tile_elements"]:
    device.tile_elements = lambda: request["tile_elements"]


def observe(job):
    switches.apply(job["settings"])
    observed = BACKENDS["torch"](job, device).first_call(Progress(lambda reply: None, device))

    def verdict():
        return check(observed, job["settings"], False, device)

    def wrong():
        return verdict().as_outcome()["wrong"]

    healthy = verdict()
    report = {"healthy": list(healthy.wrong), "right": healthy.shares.right, "damaged": []}
    report["has_all"] = list(healthy.tallies) == list(observed[-1].results())
    for results, prefix in ((observed[-1].outputs, ""), (observed[-1].gradients, "grad_")):
        for name, healthy in list(results.items())[: 2 * request["damage"]]:
            last = tuple(size - 1 for size in healthy.shape)
            for damage in (1 + healthy.abs().max().item(), math.nan):
                results[name] = healthy.clone()
                results[name][last] += damage
                report["damaged"].append({"tensor": prefix + name, "index": last, "found": wrong()})
            results[name] = healthy
    return report


print(json.dumps([observe(job) for job in request["jobs"]]))
