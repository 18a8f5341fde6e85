"""Sets torch's global flags from a case's settings. All are set, because the defaults change between releases."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from .device import Device
from .ops.base import is_before, needs_torch
from .protocol import ATTENTION_SWITCHES

# `sdpa_backend=auto` means this release's defaults, so they are read before any case changes them.
_ON_BY_DEFAULT = {
    name: getattr(torch.backends.cuda, f"{switch}_sdp_enabled")()
    for name, switch in ATTENTION_SWITCHES.items()
    if hasattr(torch.backends.cuda, f"{switch}_sdp_enabled")
}
_is_in_a_program = False


def apply(settings: dict[str, Any]) -> None:
    torch.backends.cudnn.enabled = settings["cudnn"]
    torch.backends.cudnn.benchmark = settings["cudnn_benchmark"]
    torch.backends.cudnn.deterministic = settings["deterministic"]
    torch.backends.cudnn.allow_tf32 = settings["tf32"]
    torch.backends.cuda.matmul.allow_tf32 = settings["matmul_tf32"]
    if settings["fp16_accumulation"] or not is_before(7):
        needs_torch(7, "allow_fp16_accumulation exists")
        torch.backends.cuda.matmul.allow_fp16_accumulation = settings["fp16_accumulation"]
    torch.backends.mkldnn.enabled = settings["onednn"]
    torch.use_deterministic_algorithms(settings["deterministic"])
    torch.set_num_threads(settings["threads"])
    torch.manual_seed(settings["seed"] % 2**63)  # for dropout; inputs do not come from torch's generator
    choose_attention(settings["sdpa_backend"], settings["cudnn"])


def choose_attention(wanted: str, cudnn: bool) -> None:
    if wanted not in ("auto", *_ON_BY_DEFAULT):
        raise NotImplementedError(f"torch {torch.__version__} has no {wanted} attention")
    for name, default in _ON_BY_DEFAULT.items():
        on = default and (cudnn or name != "cudnn") if wanted == "auto" else name == wanted
        getattr(torch.backends.cuda, f"enable_{ATTENTION_SWITCHES[name]}_sdp")(on)


@contextlib.contextmanager
def attention_by_math() -> Iterator[None]:
    names = [ATTENTION_SWITCHES[name] for name in _ON_BY_DEFAULT]
    before = {name: getattr(torch.backends.cuda, f"{name}_sdp_enabled")() for name in names}
    choose_attention("math", cudnn=False)
    try:
        yield
    finally:
        for name, is_on in before.items():
            getattr(torch.backends.cuda, f"enable_{name}_sdp")(is_on)


def free_for_reference(device: Device) -> None:
    torch.use_deterministic_algorithms(False)
    torch.set_num_threads(device.cores)


def leave_flags_to_other_threads() -> None:
    """Call it in a user's program. torch's flags are the whole process's, so they steer its other threads too."""
    global _is_in_a_program
    _is_in_a_program = True


def may_change_flags() -> bool:
    return not _is_in_a_program or threading.active_count() == 1


@contextlib.contextmanager
def default_dtype(dtype: torch.dtype) -> Iterator[None]:
    if not may_change_flags():
        with _DefaultOfThisThread(dtype):
            yield
        return
    before = torch.get_default_dtype()
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


class _DefaultOfThisThread(TorchDispatchMode):
    """Makes a call again in this dtype, if its result took the default one."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs := kwargs or {}))
        if not isinstance(result, torch.Tensor) or not result.is_floating_point() or result.dtype == self.dtype:
            return result
        given = tree_flatten((args, kwargs))[0]
        has_floats = any(isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex()) for x in given)
        if has_floats or any(isinstance(value, torch.dtype) for value in given):
            return result
        if any(argument.name == "dtype" and argument.kwarg_only for argument in func._schema.arguments):
            return func(*args, **kwargs | {"dtype": self.dtype})
        if torch.Tag.pointwise in func.tags:
            return func(*(x.to(self.dtype) if isinstance(x, torch.Tensor) else x for x in args), **kwargs)
        return result.to(self.dtype)
