"""Runs inside a stack: lists the distinct aten calls that torch's own operator samples make, and saves their tensors.

usage: op_db_samples.py FOLDER DEVICE FIRST/STEP DTYPE...
"""

import contextlib
import itertools
import json
import sys
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode

from layerlab.worker.operators.calling import results
from layerlab.worker.scripts.calls import operator_calls, tensors
from layerlab.worker.scripts.calls.saving import as_safetensors

SAMPLES = 8


class Listing(TorchDispatchMode):
    def __init__(self, folder, device):
        super().__init__()
        self.folder, self.device, self.calls, self.refused, self.new = folder, device, {}, {}, []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        try:
            self.note(func, args, kwargs or {})
        except (operator_calls.Inexpressible, KeyError) as why:
            self.refused[func.overloadpacket.__name__] = str(why)
        return func(*args, **kwargs or {})

    def note(self, func, args, kwargs):
        call = operator_calls.read(func, args, kwargs)
        if not all(map(tensors.is_plain, call.tensors.values())):
            raise operator_calls.Inexpressible("on sparse tensors")
        if any(tensor.device.type != self.device for tensor in call.tensors.values()):
            return
        forms = {name: tensors.form(tensor) for name, tensor in call.tensors.items()}
        is_differentiated = torch._C._current_autograd_node() is None and not func._schema.is_mutable
        described = {"op": call.op, "params": call.params, "tensors": forms, "settings": {}}
        if (key := repr(described)) not in self.calls:
            file = self.folder / f"{len(self.calls)}.safetensors"
            file.write_bytes(as_safetensors(call.tensors))
            self.calls[key] = described | {"file": str(file), "is_differentiated": False}
            self.new += [(key, func, args, kwargs)] * is_differentiated

    def find_gradients(self):
        """Calls each new operator again outside the mode, where autograd shows whether it has a gradient."""
        while self.new:
            key, func, args, kwargs = self.new.pop()
            with contextlib.suppress(Exception):
                self.calls[key]["is_differentiated"] = any(y.requires_grad for y in results(func(*args, **kwargs)))


def main(folder, device, part, *dtypes):
    warnings.simplefilter("ignore")
    first, step = map(int, part.split("/"))
    listing = Listing(Path(folder), device)
    for info, name in itertools.product(op_db[first::step], dtypes):
        dtype = getattr(torch, name)
        if not info.supports_dtype(dtype, device) or "jiterator" in info.name:
            continue
        has_gradient = info.supports_autograd and dtype in info.supported_backward_dtypes(device)
        torch.manual_seed(0)
        for sample in itertools.islice(info.sample_inputs(device, dtype, requires_grad=has_gradient), SAMPLES):
            with contextlib.suppress(Exception), listing:
                info(sample.input, *sample.args, **sample.kwargs)
            listing.find_gradients()
    Path(folder, "calls.json").write_text(
        json.dumps({"calls": list(listing.calls.values()), "refused": listing.refused})
    )


main(*sys.argv[1:])
