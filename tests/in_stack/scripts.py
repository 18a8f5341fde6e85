"""Runs repro scripts, and sets the tensor that each checks beside the one that the worker makes of its job."""

import json
import sys

import torch

from layerlab.worker import switches
from layerlab.worker.backends import BACKENDS
from layerlab.worker.device import Device
from layerlab.worker.process.progress import Progress

device = Device("cpu", 1)


def compare(job, text, layer, tensor):
    switches.apply(job["settings"])
    observed = BACKENDS["torch"](job, device).first_call(Progress(lambda reply: None, device))
    names = {}
    try:
        exec(text, names)
    except (Exception, SystemExit) as error:
        return repr(error)
    if tensor and not torch.equal(names["seen"], observed[layer].results()[tensor].double()):
        return "other values than the worker's"
    return "ok"


print(json.dumps([compare(**request) for request in json.load(sys.stdin)]))
