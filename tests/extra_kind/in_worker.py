"""Runs and checks the tests' own kind of case. It is copied into worker/."""

import torch

from .inputs import filled
from .timing.timers import measure_time


def measure(task, device, progress, outcome):
    keys = task["job"]["keys"]
    x = filled("numbers", (keys["size"],), torch.float32, device.kind)

    def call():
        return torch.sort(x, stable=keys["stable"]).values

    with progress.first_call("forward"):
        found = call()
    if found.tolist() != sorted(x.tolist()):
        outcome.update(status="wrong", phase="check", message="the numbers are not in order")
        return
    if task["timer"]:
        outcome["timing"] = measure_time(call, 1, task["timer"], device)
    outcome.update(status="pass", phase="timing", checked="full")
