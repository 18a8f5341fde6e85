"""Runs inside a stack: lists the distinct aten calls that torch's own operator samples make, and saves their tensors.

usage: op_db_samples.py FOLDER DEVICE FIRST/STEP DTYPE...
"""

import contextlib
import ctypes
import itertools
import json
import sys
import warnings
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._python_dispatch import TorchDispatchMode

from layerlab.worker.watching import operator_calls, tensors

SAMPLES = 8
CODES = {"float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16", "complex64": "C64", "bool": "BOOL"}
CODES |= {"int64": "I64", "int32": "I32", "int16": "I16", "int8": "I8", "uint8": "U8"}


def save(path, given):
    """Writes a safetensors file."""
    header, body = {}, b""
    for name, tensor in given.items():
        plain = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous()
        data = ctypes.string_at(plain.data_ptr(), plain.numel() * plain.element_size()) if plain.numel() else b""
        code = CODES[str(tensor.dtype).removeprefix("torch.")]
        header[name] = {"dtype": code, "shape": list(tensor.shape), "data_offsets": [len(body), len(body + data)]}
        body += data
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + body)


class Listing(TorchDispatchMode):
    def __init__(self, folder, device):
        super().__init__()
        self.folder, self.device, self.calls, self.refused = folder, device, {}, {}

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
            save(file := self.folder / f"{len(self.calls)}.safetensors", call.tensors)
            self.calls[key] = described | {"file": str(file), "is_differentiated": is_differentiated}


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
    Path(folder, "calls.json").write_text(
        json.dumps({"calls": list(listing.calls.values()), "refused": listing.refused})
    )


main(*sys.argv[1:])
