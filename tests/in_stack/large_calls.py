"""Checks each job as if it were large, by making the limits small. Its output is first multiplied by a factor."""

import json
import sys

from layerlab.worker import switches
from layerlab.worker.backends import BACKENDS
from layerlab.worker.checking import large_tensors, witnesses
from layerlab.worker.device import Device
from layerlab.worker.operators import references
from layerlab.worker.process.progress import Progress

request, device, draws = json.load(sys.stdin), Device("cpu", 1), []
if tile_elements := request.get("tile_elements"):
    device.tile_elements = lambda: tile_elements
if request["is_large"]:
    witnesses.FREE_WORK = references.LEAST_TILED = 0
    large_tensors.LARGE = 64
real_witness = witnesses.Witness
witnesses.Witness = lambda *args, **kwargs: draws.append(1) or real_witness(*args, **kwargs)


def outcome(job, factor):
    switches.apply(job["settings"])
    backend = BACKENDS["torch"](job, device)
    observed = backend.first_call(Progress(lambda reply: None, device))
    if factor != 1:
        observed[-1].outputs["output"] = observed[-1].outputs["output"] * factor
    backend.add_dropout_masks(observed)
    draws.clear()
    verdict = backend.check(observed, backend.fuses_attention)
    return verdict.as_outcome() | verdict.shares._asdict() | {"witnesses": len(draws)}


print(json.dumps([outcome(*trial) for trial in request["trials"]]))
