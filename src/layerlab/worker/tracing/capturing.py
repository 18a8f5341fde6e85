"""Saves one call of a program, with its arguments and what it gives, so that a repro can make that call alone."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ..protocol import MAX_SAVED_BYTES
from . import patches
from .probe import Probe, Site
from .records import Capture, Point


# A repro holds a copy of this function.
def results_of(callee: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, torch.Tensor]:
    """Makes the call, and returns its outputs and the gradients of its tensors."""

    def tensors(value: Any) -> list[torch.Tensor]:
        items = list(value.values()) if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else []
        return [value] if isinstance(value, torch.Tensor) else [x for item in items for x in tensors(item)]

    inputs = {f"argument {number}": x for number, x in enumerate(tensors([args, kwargs]), 1)}
    inputs |= dict(callee.named_parameters()) if isinstance(callee, torch.nn.Module) else {}
    inputs = {name: x for name, x in inputs.items() if x.requires_grad}
    args = [x.clone() if isinstance(x, torch.Tensor) else x for x in args]  # the call may write to them
    outputs = tensors(callee(*args, **kwargs))
    found = {f"output {number}": x.detach() for number, x in enumerate(outputs, 1)}
    if inputs and outputs and outputs[0].requires_grad:
        weights = torch.arange(outputs[0].numel(), device=outputs[0].device).mul(7).remainder(11).sub(4)
        loss = (outputs[0].flatten() * weights).sum()
        gradients = torch.autograd.grad(loss, list(inputs.values()), allow_unused=True)
        found |= {f"the gradient of {name}": x for name, x in zip(inputs, gradients) if x is not None}
    return found


def _without_dropout(module: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Returns a copy, which is in eval mode if the module's results vary: a repro cannot share random numbers."""
    with patches.undone(every_one=True):
        first, second = (results_of(copy.deepcopy(module), args, kwargs)["output 1"] for _ in range(2))
    return copy.deepcopy(module) if torch.equal(first, second) else copy.deepcopy(module).eval()


class Capturer:
    """As a sink it takes no values."""

    def __init__(self, wanted: Capture, probe: Probe, stop: Callable[[], None]) -> None:
        self._wanted, self._probe, self._stop = wanted, probe, stop

    def wants(self, site: Site) -> bool:
        return False

    def take(self, site: Site, point: Callable[[], Point], tensor: torch.Tensor | None, may_write: bool) -> None:
        pass

    def finish(self) -> None:
        pass

    def before_call(self, callee: Any, args: Any, kwargs: Any, module: str, line: str, function: str) -> None:
        wanted = self._wanted
        is_it = (module, function) == (wanted["module"], wanted["function"]) and line in ("", wanted["line"])
        if is_it and self._probe.step >= wanted["step"]:
            # Any of the user's objects may refuse to be copied. There is then no file, and the repro is the program.
            with self._probe.paused(), contextlib.suppress(Exception):
                self._save(callee, args, kwargs)
            self._stop()

    def _save(self, callee: Any, args: Any, kwargs: Any) -> None:
        def detached(x: Any) -> Any:
            return x.detach().clone().requires_grad_(x.requires_grad) if isinstance(x, torch.Tensor) else x

        is_module, path = isinstance(callee, torch.nn.Module), self._wanted["path"]
        name = (
            f"{type(callee).__module__}.{type(callee).__name__}" if is_module else torch.overrides.resolve_name(callee)
        )
        device = "cuda" if torch.is_autocast_enabled() else "cpu" if torch.is_autocast_cpu_enabled() else None
        dtype = torch.get_autocast_gpu_dtype() if device == "cuda" else torch.get_autocast_cpu_dtype()
        args, kwargs = tree_map(detached, (args, kwargs))
        call = {"args": args, "kwargs": kwargs, "autocast": (device or "cpu", dtype, device is not None)}
        if is_module:
            callee = call["module"] = _without_dropout(callee, args, kwargs)
        torch.save(call | {"expected": results_of(callee, args, kwargs)}, path)
        if name and os.path.getsize(path) <= MAX_SAVED_BYTES:
            with open(f"{path}.name", "w") as file:
                file.write(
                    " ".join(
                        [name, *(f"{type(part).__module__}." for part in callee.modules())] if is_module else [name]
                    )
                )
