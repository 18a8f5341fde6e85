"""Reads the context of a call: torch's global flags, the calling module, and the free memory."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import weakref
from types import FrameType
from typing import Any

import torch

from ... import protocol
from ...checking.rounding import HALF_UNITS, TF32_UNIT
from ...ops.base import is_before
from ..inside.imports import line_of

# The worker of a case is loaded from memory, and has no files.
_NOT_THE_CALLER = tuple(os.path.dirname(getattr(one, "__file__", "")) + os.sep for one in (torch, protocol))
_HERE = os.path.dirname(sys._getframe().f_code.co_filename)
_paths: weakref.WeakKeyDictionary[Any, dict[int, str]] = weakref.WeakKeyDictionary()


def settings(op: str, on_gpu: bool) -> dict[str, Any]:
    """Returns only the settings that affect this op, so that unrelated flags do not split one layer into many cases."""
    backends, is_convolution = torch.backends, op.startswith("conv")
    found: dict[str, Any] = {"autocast": autocast(on_gpu)}
    found["deterministic"] = torch.are_deterministic_algorithms_enabled() or (
        is_convolution and backends.cudnn.deterministic
    )
    if op not in ("relu", "softmax"):
        found.update({"cudnn": backends.cudnn.enabled} if on_gpu else {"onednn": backends.mkldnn.enabled})
    if is_convolution:
        found["cudnn_benchmark"] = backends.cudnn.benchmark
    if is_convolution or op in ("rnn", "lstm", "gru"):
        found["tf32"] = tf32_switches(not is_convolution)["tf32"]
    if op in ("linear", "matmul", "sdpa", "rnn", "lstm", "gru"):
        found |= _product_switches()
    if op == "sdpa":
        switches = {
            name: getattr(backends.cuda, f"{switch}_sdp_enabled", bool)()
            for name, switch in protocol.ATTENTION_SWITCHES.items()
        }
        on = [name for name, is_on in switches.items() if is_on]
        found["sdpa_backend"] = on[0] if len(on) == 1 else "auto"
        found["cudnn"] = not on_gpu or switches["cudnn"] or not hasattr(backends.cuda, "cudnn_sdp_enabled")
    return found


def operator_settings(op: str) -> dict[str, Any]:
    found = {"deterministic": torch.are_deterministic_algorithms_enabled()}
    return found | _product_switches() if re.search("mm|_attention|_transformer", op) else found


def tf32_switches(is_rnn: bool = False) -> dict[str, bool]:
    cudnn = torch.backends.cudnn
    return {"tf32": _allows_tf32(cudnn, getattr(cudnn, "rnn" if is_rnn else "conv", None)), **_product_switches()}


def _product_switches() -> dict[str, bool]:
    matmul = torch.backends.cuda.matmul
    in_float16 = not is_before(7) and matmul.allow_fp16_accumulation
    return {"matmul_tf32": _allows_tf32(matmul, matmul), "fp16_accumulation": in_float16}


def onednn_unit() -> float:
    """How coarsely the script lets oneDNN multiply float32 values, in any kind of layer."""
    kinds = (getattr(torch.backends.mkldnn, kind, None) for kind in ("matmul", "conv", "rnn"))
    precisions = {kind.fp32_precision for kind in kinds if kind} or {torch.get_float32_matmul_precision()}
    if precisions & {"bf16", "medium"}:
        return HALF_UNITS[torch.bfloat16]
    return TF32_UNIT if precisions & {"tf32", "high"} else 0.0


def site() -> tuple[str, str, str]:
    """Returns the outermost nn.Module's class name, the path to the innermost one, and the caller's file:line."""
    modules, line = [], ""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        code = frame.f_code
        is_caller, is_ours = _kind_of_file(code.co_filename)
        if is_caller and not line:
            line = line_of(frame)
        is_method = not is_ours and code.co_varnames[:1] == ("self",)
        if is_method and isinstance(owner := frame.f_locals.get("self"), torch.nn.Module):
            is_built = code.co_name != "__init__" and "_modules" in vars(owner)  # else it has no path yet
            modules += [owner] if is_built else []
        frame = frame.f_back
    for root in reversed(modules):
        if id(modules[0]) not in _paths.get(root, ()):
            named = root.named_modules()
            _paths[root] = {id(module): name.replace("_orig_mod", "").strip(".") for name, module in named}
        if (path := _paths[root].get(id(modules[0]))) is not None:
            return type(root).__name__, path, line
    return "", "", line


@functools.cache
def _kind_of_file(path: str) -> tuple[bool, bool]:
    """Whether a frame in it can be the caller, and whether it is one of this package's."""
    is_caller = not path.startswith((*_NOT_THE_CALLER, contextlib.__file__, "<eval_with_key"))
    return is_caller, os.path.dirname(path) == _HERE


def is_torch_loading() -> bool:
    """Whether the call is made while one of torch's own modules is imported, as when an optimizer loads Dynamo."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("torch.")


def free_memory(tensor: torch.Tensor) -> dict[str, int]:
    if tensor.is_cuda:
        return {"GPU": torch.cuda.mem_get_info(tensor.device.index)[0]}
    with open("/proc/meminfo") as lines:
        return {"host": next(int(line.split()[1]) * 1024 for line in lines if line.startswith("MemAvailable"))}


def usable_gpu_memory(index: int | None = None) -> int:
    """What is free, and what torch holds for later."""
    return torch.cuda.mem_get_info(index)[0] + torch.cuda.memory_reserved(index) - torch.cuda.memory_allocated(index)


def autocast(on_gpu: bool) -> str:
    if hasattr(torch, "get_autocast_dtype"):
        device = "cuda" if on_gpu else "cpu"
        dtype = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
    elif on_gpu:
        dtype = torch.is_autocast_enabled() and torch.get_autocast_gpu_dtype()
    else:
        dtype = torch.is_autocast_cpu_enabled() and torch.get_autocast_cpu_dtype()
    return str(dtype).removeprefix("torch.") if dtype in (torch.float16, torch.bfloat16) else "off"


def _allows_tf32(old: Any, new: Any) -> bool:
    try:
        return old.allow_tf32
    except RuntimeError:  # the program has set fp32_precision, which torch refuses to mix with allow_tf32
        return new.fp32_precision == "tf32"
