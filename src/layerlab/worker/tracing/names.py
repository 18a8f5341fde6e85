"""Names modules and parameters: by the class of their model and their path in it, as in ResNet.layer1.0.conv1."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import torch


class Names:
    def __init__(self, renames: Mapping[str, str]) -> None:
        self._renames = renames
        self._modules: dict[int, tuple[weakref.ref[Any], str]] = {}
        self._parameters: dict[int, tuple[weakref.ref[Any], str, str]] = {}
        self._models = Counter[str]()

    def restart_numbers(self) -> None:
        self._models.clear()

    def of_module(self, module: Any, outer: str = "") -> str:
        """Also takes a compiled function. `outer` is the module that calls it."""
        known = self._modules.get(id(module))
        if known is not None and known[0]() is module:
            return known[1]
        if not isinstance(module, torch.nn.Module):
            return f"compiled {getattr(module, '__name__', 'function')}"
        name = ".".join(filter(None, [outer, type(_unwrapped(module)).__name__]))
        if next(module.parameters(), None) is None:  # such as a loss, which a program may build anew for each step
            return name
        self._models[name] += 1
        name += f"#{self._models[name]}" if self._models[name] > 1 else ""
        for path, part in module.named_modules(prefix=name):
            path = path.replace("._orig_mod", "")
            if id(part) not in self._modules or self._modules[id(part)][0]() is not part:
                self._modules[id(part)] = _reference(part, self._modules), self._renames.get(path, path)
        return self._modules[id(module)][1]

    def of_parameter(self, parameter: torch.Tensor) -> tuple[str, str] | None:
        """Returns the path of its module, and its name there."""
        known = self._parameters.get(id(parameter))
        return known[1:] if known is not None and known[0]() is parameter else None

    def name_parameter(self, parameter: torch.Tensor, owner: str, name: str) -> None:
        self._parameters[id(parameter)] = _reference(parameter, self._parameters), owner, name

    def weights_of(self, model: Any) -> Iterator[tuple[str, str, torch.Tensor]]:
        """Yields what a checkpoint of the model would hold, each with its module's path and its own name."""
        self.of_module(model)
        for module in model.modules():
            owner = self.of_module(module)
            for name, parameter in module.named_parameters(recurse=False):
                if not isinstance(parameter, torch.nn.parameter.UninitializedParameter):
                    self.name_parameter(parameter, owner, name)
                    yield owner, name, parameter
            yield from ((owner, name, buffer) for name, buffer in self.buffers_of(module))

    def buffers_of(self, module: Any) -> Iterator[tuple[str, torch.Tensor]]:
        for name, buffer in module._buffers.items():
            is_empty = buffer is None or isinstance(buffer, torch.nn.parameter.UninitializedBuffer)
            if not is_empty and name not in getattr(module, "_non_persistent_buffers_set", ()):
                yield name, buffer


def _unwrapped(module: Any) -> Any:
    return getattr(module, "_orig_mod", module)


def _reference(value: Any, table: dict[int, Any]) -> weakref.ref[Any]:
    key = id(value)
    return weakref.ref(value, lambda _: table.pop(key, None))
