"""A torch backend that ends each call with a kernel that spins. SLOWING names a JSON file of cycles by job."""

import json
import os
from pathlib import Path

import torch
from layerlab_worker.backends import BACKENDS

CYCLES = json.loads(Path(os.environ["SLOWING"]).read_text())


class Slowed(BACKENDS["torch"]):
    def __init__(self, job, device):
        super().__init__(job, device)
        self.cycles = CYCLES[json.dumps(job)]

    def call(self):
        result = super().call()
        torch.cuda._sleep(self.cycles)
        return result


BACKENDS["torch"] = Slowed
