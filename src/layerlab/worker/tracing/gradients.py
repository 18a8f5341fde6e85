"""Remembers which tensors were seen and who used them. In a replay it also traces their gradients.

A tensor's gradient is computed by whatever used the tensor, so that is where a difference in it is placed.
"""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import Any

import torch

from .names import Names
from .probe import Probe, Site

MAX_USERS = 3


@dataclass
class _Seen:
    tensor: weakref.ref[Any]
    version: int
    users: list[tuple[str, str, str]] = field(default_factory=list)  # each one's module, line and function
    has_hook: bool = False


class Gradients:
    def __init__(self, probe: Probe, names: Names) -> None:
        self._probe, self._names = probe, names
        self._seen: dict[int, _Seen] = {}

    @property
    def is_running(self) -> bool:
        return torch._C._current_graph_task_id() != -1

    def has_seen(self, tensor: torch.Tensor) -> bool:
        seen = self._seen.get(id(tensor))
        return seen is not None and seen.tensor() is tensor and seen.version == _version(tensor)

    def leaves(self) -> list[torch.Tensor]:
        """The tensors that were seen and that a backward pass may leave a gradient in."""
        alive = (seen.tensor() for seen in list(self._seen.values()))
        return [tensor for tensor in alive if tensor is not None and tensor.requires_grad and tensor.is_leaf]

    def see_weight(self, parameter: torch.Tensor, name: str, line: str = "") -> None:
        """Sees a parameter that belongs to no module which has been called, once."""
        if self._names.of_parameter(parameter) is None:
            name = f"the parameter that is {name}" + (f" at {line}" if line else "")
            self._names.name_parameter(parameter, "", name)
            site = self._probe.site("weights", name, is_public=True)
            self.see(site, parameter)

    def see(self, site: Site | None, tensor: torch.Tensor, **fields: Any) -> None:
        """Traces a value of the forward pass, and later its gradient."""
        self._probe.see(site, tensor, **fields)
        if site is None:
            return
        key, seen = id(tensor), self._seen.get(id(tensor))
        if seen is None or not (self.has_seen(tensor) or (tensor.is_leaf and seen.tensor() is tensor)):
            seen = self._seen[key] = _Seen(weakref.ref(tensor, lambda _: self._seen.pop(key, None)), _version(tensor))
        seen.version = _version(tensor)
        if self._probe.is_replayed and not seen.has_hook and tensor.requires_grad:
            seen.has_hook = True
            self._hook(site, tensor, seen)

    def used_by(self, tensor: torch.Tensor, module: str, line: str = "", function: str = "") -> None:
        seen = self._seen.get(id(tensor))
        if seen is None or not seen.has_hook or (module, line, function) in seen.users:
            return
        # A module that hands the tensor on to a part of itself is not the one that computes with it.
        seen.users[:] = [user for user in seen.users if user[1] or not (module + ".").startswith(user[0] + ".")]
        if len(seen.users) < MAX_USERS:
            seen.users.append((module, line, function))

    def _hook(self, site: Site, tensor: torch.Tensor, seen: _Seen) -> None:
        probe, value = self._probe, site.point
        _, owner, at, what = value.address.split("|", 3)
        outer, _, name = owner.rpartition(".")
        goes_to_outer = outer and not at and value.kind != "weights"  # to code of the outer module, if to no other
        shown = f"the gradient that reaches {name}" if goes_to_outer else f"the gradient of {value.what}"
        fields: dict[str, Any] = {"line": value.line, "shown": shown, "is_handed_on": value.is_handed_on}
        of_gradient = probe.site("gradient", f"the gradient of {what}", owner, at, **fields)
        inside = outer if goes_to_outer else owner

        def hook(gradient: torch.Tensor | None) -> torch.Tensor | None:
            if gradient is None or probe.pauses or gradient.requires_grad or not torch._C._has_storage(gradient):
                return None  # the last is sparse, or a batch of gradients under vmap
            copy = gradient.clone()  # other tensors may share this gradient
            probe.see(of_gradient, copy, **_place(seen.users, inside, value.line))
            return copy

        with torch._C.DisableTorchFunction():
            tensor.register_hook(hook)


def _place(users: list[tuple[str, str, str]], inside: str, line: str) -> dict[str, Any]:
    if not users:
        return {"module": inside}
    modules = list(dict.fromkeys(module for module, _, _ in users))
    functions = " or ".join(dict.fromkeys(function for _, _, function in users if function))
    through = f"the gradient through {functions}" if functions else "the gradient of the input"
    line = next((at for _, at, _ in users if at), line)
    return {"module": " or ".join(modules), "line": line, "what": through, "function": functions}


def _version(tensor: torch.Tensor) -> int:
    with torch._C.DisableTorchFunction():
        return 0 if tensor.is_inference() else tensor._version
