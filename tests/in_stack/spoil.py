"""Takes each job through the worker on a backend with one planted fault, and reports the status and its words."""

import copy
import json
import sys

import torch
from nudging import nudge

from layerlab.worker.backends import BACKENDS
from layerlab.worker.device import Device
from layerlab.worker.measure import measure
from layerlab.worker.process import failures
from layerlab.worker.process.progress import Progress

Healthy = BACKENDS["torch"]


def rows(tensor):
    return tensor.view(-1, tensor.shape[-1] if tensor.dim() > 1 else 1)


class Spoiled(Healthy):
    fault = "none"

    def __init__(self, job, device):
        super().__init__(job, device)
        self.job = job

    def first_call(self, progress):
        (layer,) = super().first_call(progress)
        layer.outputs["output"] = output = layer.outputs["output"].clone(memory_format=torch.contiguous_format)
        if self.fault == "one_element":
            output.view(-1)[output.numel() // 2] += output.abs().max() / 4
        elif self.fault == "near_tolerance":
            nudge(output)
        elif self.fault == "gradient_near_tolerance":
            name = next(iter(layer.gradients))
            layer.gradients[name] = nudge(layer.gradients[name].clone(memory_format=torch.contiguous_format))
        elif self.fault == "last_row":
            rows(output)[-1] = rows(output)[0]
        elif self.fault == "unwritten_tile":
            rows(output)[-4:, -4:] = 0
        elif self.fault == "dropped_bias":
            job = copy.deepcopy(self.job)
            for name, spec in job["layers"][0]["tensors"].items():
                spec.update({"mean": 0, "std": 0} if "bias" in name else {})
            output.copy_(Healthy(job, self.device).first_call(progress)[0].outputs["output"])
        elif self.fault in ("gradient", "doubled_gradient"):
            name = list(layer.gradients)[-1]
            layer.gradients[name] = layer.gradients[name] * (1.25 if self.fault == "gradient" else 2)
        return [layer]

    def observe_again(self):
        (layer,) = super().observe_again()
        if self.fault == "varies":  # by the last bit of one element
            layer.outputs["output"] = output = layer.outputs["output"].clone(memory_format=torch.contiguous_format)
            output.view(-1).view(torch.uint8)[0] ^= 1
        return [layer]


def outcome_of(fault, job):
    Spoiled.fault, outcome = fault, {}
    progress = Progress(lambda reply: None, device)
    try:
        measure({"job": job, "check": True, "timer": None}, device, progress, outcome)
    except Exception as error:
        outcome.update(failures.describe(error, progress.phase))
    return outcome["status"], outcome.get("message", " ".join(outcome.get("notes", [])))


request = json.load(sys.stdin)
device, BACKENDS["torch"] = Device(request["device"], 1), Spoiled
print(json.dumps([outcome_of(fault, job) for fault, job in request["trials"]]))
