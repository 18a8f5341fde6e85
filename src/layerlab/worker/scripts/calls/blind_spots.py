"""Detects work that cannot be recorded as cases, so that the imported suite can list what it lacks."""

from __future__ import annotations

import contextlib
import functools
import gc
import importlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.nn.functional as F

_PRODUCTS = ("einsum", "baddbmm", "addbmm", "addmv", "tensordot", "mv", "cdist", "convolution", "log_softmax")
_CELLS = ("lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell")
_NAMED = {*_PRODUCTS, *_CELLS, *(name for name in dir(F) if callable(getattr(F, name)) and not name.startswith("_"))}
_KERNEL_PACKAGES = ("flash_attn", "xformers", "apex", "deepspeed", "bitsandbytes", "transformer_engine", "liger_kernel")


def name_of(function: Any) -> str | None:
    """Returns the function's name if it does a layer's work, or None for views, copies and elementwise arithmetic."""
    name = getattr(function, "__name__", "")
    if isinstance(function, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return None if str(function).startswith("profiler.") else f"the operator {function}"
    return name if name in _NAMED or name.startswith(("fft_", "linalg_", "_scaled", "cudnn_", "stft")) else None


def loaded_kernels() -> list[str]:
    found = [f"any kernels of {name}, which was loaded" for name in _KERNEL_PACKAGES if name in sys.modules]
    # torch imports Triton on its own, so Triton counts only if a kernel was compiled.
    kernel = getattr(sys.modules.get("triton.compiler"), "CompiledKernel", None)
    if kernel and any(type(value) is kernel for value in gc.get_objects()):
        found.append("Triton kernels that were compiled")
    return found


@contextlib.contextmanager
def watched(unseen: Callable[[str], None], timed: Callable[..., Any]) -> Iterator[None]:
    """Reports what cannot be recorded, and makes compiled code run eagerly so that it can be."""
    real_compile, real_apply = torch.compile, vars(torch.autograd.Function)["apply"]
    is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)

    @functools.wraps(real_compile)
    def compile(model: Any = None, *args: Any, **kwargs: Any) -> Any:
        name = getattr(model, "__name__", type(model).__name__)
        unseen(f"whatever torch.compile fuses of {name}, which was recorded eagerly")
        undo.enter_context(_eagerly())
        return real_compile(model, *args, **kwargs)

    def apply(cls: type, *args: Any, **kwargs: Any) -> Any:
        if not is_compiling() and not cls.__module__.startswith("torch."):
            unseen(f"any kernels of the custom function {cls.__name__}")
        return real_apply.__get__(None, cls)(*args, **kwargs)

    def scripted(real: Any) -> Any:
        def call(code: Any, *args: Any, **kwargs: Any) -> Any:
            unseen(text := f"the TorchScript code of {getattr(code, 'original_name', None) or code.name}")
            with timed(args, text):
                return real(code, *args, **kwargs)

        return call

    with contextlib.ExitStack() as undo:
        if "torch._dynamo" in sys.modules:  # a model may have been compiled before recording began
            if sys.modules["torch._dynamo"].utils.counters["stats"]["unique_graphs"]:
                unseen("whatever torch.compile fuses; compiled code was recorded eagerly")
            undo.enter_context(_eagerly())
        undo.enter_context(replaced(torch, "compile", compile))
        undo.enter_context(replaced(torch.autograd.Function, "apply", classmethod(apply)))
        for kind in (torch.jit.ScriptModule, torch._C.ScriptFunction):
            undo.enter_context(replaced(kind, "__call__", scripted(kind.__call__)))
        yield


@contextlib.contextmanager
def _eagerly() -> Iterator[None]:
    stance = getattr(getattr(torch, "compiler", None), "set_stance", None)
    dynamo: Any = importlib.import_module("torch._dynamo")
    before, dynamo.config.disable = dynamo.config.disable, True
    try:
        with stance("force_eager") if stance else contextlib.nullcontext():
            yield
    finally:
        dynamo.config.disable = before


def in_new_threads(watching: Callable[[], Any]) -> contextlib.AbstractContextManager[None]:
    """Patches Thread.start so that new threads run within `watching()`: torch's modes are thread-local."""
    real_start = threading.Thread.start

    def start(thread: Any) -> None:
        real_run = thread.run

        def run() -> None:
            with watching():
                real_run()

        thread.run = run
        real_start(thread)

    return replaced(threading.Thread, "start", start)


@contextlib.contextmanager
def replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        delattr(owner, name) if original is None else setattr(owner, name, original)
