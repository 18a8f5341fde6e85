"""Makes the tensors of each job, and describes them."""

import hashlib
import json
import sys

from layerlab.worker import inputs


def describe(spec, name):
    tensor = inputs.make(spec, name, 0, "cpu").detach()
    values = tensor.double().flatten()
    return {
        "digest": hashlib.sha256(repr(values.tolist()).encode()).hexdigest()[:16],
        "mean": values.mean().item(),
        "std": values.std().item(),
        "strides": tensor.stride(),
        "offset": tensor.storage_offset(),
        "values": tensor.int().tolist() if tensor.numel() < 30 else None,
    }


jobs = json.load(sys.stdin)
print(json.dumps([{name: describe(s, name) for name, s in job["layers"][0]["tensors"].items()} for job in jobs]))
