"""The inputs of a snippet: the program's own values, or lines that generate values like them."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from ..calls import tensors

Fill = Literal["normal", "alike", "real"]  # the plainest first. "alike" keeps the values' range or their spread


@dataclass(frozen=True)
class Function:
    """A subgraph, as flex_attention or a checkpoint takes one."""

    parameters: tuple[str, ...]
    body: tuple[str, ...]


@dataclass(frozen=True)
class Input:
    value: Any  # a tensor, a number, or any other object that the graph takes
    fill: Fill = "real"
    requires_grad: bool = False
    is_parameter: bool = False
    dynamic: tuple[int, ...] = ()  # the dimensions that were compiled as symbols

    @property
    def is_tensor(self) -> bool:
        return is_tensor(self.value)

    @property
    def is_real(self) -> bool:
        return self.fill == "real" and not is_literal(self.value) and not isinstance(self.value, Function)

    @property
    def stored(self) -> Any:
        return _memory_of(self.value) if self.is_tensor and _is_strided(self.value) else self.value

    def lines(self, name: str) -> list[str]:
        x = self.value
        if isinstance(x, Function):
            return [f"def {name}({', '.join(x.parameters)}):", *(f"    {line}" for line in x.body)]
        if isinstance(x, torch.nn.Module) and not self.is_real:
            moves = [f".to({y.device.type!r}, {y.dtype})" for y in x.parameters()][:1]
            return [f"{name} = torch.nn.{x!r}{''.join(moves)}{'' if x.training else '.eval()'}"]
        if not self.is_tensor:
            return [f"{name} = {literal(x) if is_literal(x) else f'saved[{name!r}]'}"]
        made = f"saved[{name!r}].clone()" if self.is_real else self._generated(tuple(self.stored.shape))
        if _is_strided(x):
            offset = f", {x.storage_offset()}" if x.storage_offset() else ""
            made += f".as_strided({tuple(x.shape)}, {x.stride()}{offset})"
        if self.is_parameter:
            made = f"torch.nn.Parameter({made}{'' if self.requires_grad else ', requires_grad=False'})"
        elif self.requires_grad:
            made += ".requires_grad_()"
        return [f"{name} = {made}", *(f"torch._dynamo.maybe_mark_dynamic({name}, {dim})" for dim in self.dynamic)]

    def generated(self, fill: Fill) -> Input:
        is_layer = isinstance(self.value, torch.nn.Module) and "\n" not in repr(self.value)
        return replace(self, fill=fill) if is_layer or (self.is_tensor and self.value.numel()) else self

    def contiguous(self) -> Input:
        if not self.is_tensor:
            return self
        return replace(self, value=self.value.clone(memory_format=torch.contiguous_format))

    def resized(self, shape: Sequence[int], index_limit: int | None) -> Input:
        """Keeps the order of the dimensions in memory. Whole numbers are brought below `index_limit`."""
        x = self.value[tuple(slice(size) for size in shape)]
        if index_limit and not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool):
            x = torch.fmod(x, index_limit)
        return replace(self, value=x.clone()) if index_limit or x.shape != self.value.shape else self

    def _generated(self, shape: tuple[int, ...]) -> str:
        """Values are drawn on the CPU, so that they are the same on every GPU."""
        x, size = self.value, ", ".join(map(str, shape)) or "()"
        real = x.real if x.is_complex() else x
        finite = real.double().nan_to_num(0, 0, 0)
        low, high, dtype = finite.min().item(), finite.max().item(), torch.float32
        if x.is_complex():
            made, dtype = f"torch.randn({size}, dtype={x.dtype})", x.dtype
        elif x.is_floating_point() and self.fill == "normal":
            made = f"torch.randn({size})"
        elif x.dtype == torch.bool:
            made, dtype = f"(torch.rand({size}) < {finite.mean().item():.2g})", x.dtype
        elif not x.is_floating_point():
            made, dtype = f"torch.randint({int(low)}, {int(high) + 1}, {shape})", torch.int64
        elif low >= 0 or low == high:
            made = f"torch.empty({size}).uniform_({low:.3g}, {high:.3g})"
        else:
            made = f"torch.normal({finite.mean().item():.2g}, {finite.std().item():.2g}, {shape})"
        moves = [repr(x.device.type)] * (x.device.type != "cpu") + [str(x.dtype)] * (x.dtype != dtype)
        is_default = torch.get_default_dtype() == torch.float32 or x.dtype != dtype
        moves += [] if is_default else [str(x.dtype)]
        return f"{made}.to({', '.join(moves)})" if moves else made


def is_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and tensors.is_plain(value)


def is_literal(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return all(map(is_literal, value))
    return value is None or isinstance(value, (int, float, str, torch.dtype, torch.device))


def literal(value: Any) -> str:
    if isinstance(value, (tuple, list)):
        return f"({''.join(f'{literal(item)}, ' for item in value)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(str(value) if isinstance(value, torch.device) else value)


def snapshot(value: Any) -> Any:
    """A copy with the same strides and alignment, which no later write reaches."""
    if isinstance(value, torch.nn.Module):
        return copy.deepcopy(value)
    if not is_tensor(value):
        return value
    x = value.detach().resolve_conj().resolve_neg()
    if not x.numel():
        return x.clone()
    return _memory_of(x).clone().as_strided(x.shape, x.stride(), _misalignment(x))


def _misalignment(x: torch.Tensor) -> int:
    return x.storage_offset() % tensors.ALIGNMENT


def _is_strided(x: torch.Tensor) -> bool:
    return bool(x.numel() and (_misalignment(x) or not x.is_contiguous()))


def _memory_of(x: torch.Tensor) -> torch.Tensor:
    span = 1 + sum((size - 1) * stride for size, stride in zip(x.shape, x.stride()))
    return x.as_strided((span + _misalignment(x),), (1,), x.storage_offset() - _misalignment(x))
