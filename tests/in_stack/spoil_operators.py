"""Takes each operator's job through the worker with each fault that can be planted in it, and reports the statuses."""

import json
import sys

import torch
from nudging import nudge

from layerlab.worker.backends import BACKENDS
from layerlab.worker.device import Device
from layerlab.worker.measure import measure
from layerlab.worker.process import failures
from layerlab.worker.process.progress import Progress

FAULTS = ("one_element", "last_row", "gradient")


class NotPlanted(Exception):
    """The fault would leave the result as it is, or nearly."""


def largest(tensor):
    return float(tensor.to(torch.complex128).abs().nan_to_num(0, 0, 0).max()) if tensor.numel() else 0


def spoiled(fault, healthy):
    tensor = healthy.detach().resolve_conj().clone(memory_format=torch.contiguous_format)
    rows = tensor.view(-1, tensor.shape[-1] if tensor.dim() > 1 else 1)
    if fault.endswith("near_tolerance") and (tensor.is_floating_point() or tensor.is_complex()):
        return nudge(tensor)
    if fault == "gradient":
        tensor *= 1.25
    elif fault == "last_row":
        rows[-1] = rows[0]
    elif tensor.dtype == torch.bool:
        tensor.view(-1)[tensor.numel() // 2] ^= True
    elif tensor.is_floating_point() or tensor.is_complex():
        tensor.view(-1)[tensor.numel() // 2] += largest(tensor) / 4 or 1
    else:
        tensor.view(-1)[tensor.numel() // 2 :].view(torch.uint8)[0] ^= 1
        return tensor
    change = largest(tensor.to(torch.complex128) - healthy.detach().to(torch.complex128))
    if not change or (fault == "last_row" and change < largest(healthy) / 5):
        raise NotPlanted
    return tensor


class Spoiled(BACKENDS["torch"]):
    def first_call(self, progress):
        (layer,) = super().first_call(progress)
        results = layer.gradients if fault.startswith("gradient") else layer.outputs
        name = next((name for name, one in results.items() if one.numel() and one.layout == torch.strided), None)
        if name is None:
            raise NotPlanted
        results[name] = spoiled(fault, results[name])
        return [layer]


request = json.load(sys.stdin)
device, BACKENDS["torch"], found = Device(request["device"], 1), Spoiled, []
for job in request["jobs"]:
    found.append({})
    for fault in request.get("faults", FAULTS):
        outcome, progress = {}, Progress(lambda reply: None, device)
        try:
            measure({"job": job, "check": True, "timer": None}, device, progress, outcome)
        except NotPlanted:
            continue
        except Exception as error:
            outcome.update(failures.describe(error, progress.phase))
        found[-1][fault] = outcome["status"]
print(json.dumps(found))
