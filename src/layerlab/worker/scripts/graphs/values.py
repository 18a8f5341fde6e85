"""The inputs of a snippet: the program's own values, or lines that generate values like them."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import torch

from ...protocol import reach
from ..calls import tensors

Fill = Literal["normal", "alike", "real"]  # the plainest first. "alike" keeps the values' range or their spread
MAX_SHUFFLED = 2**24
_ALL = -1  # stands for all dimensions together


@dataclass(frozen=True)
class Function:
    """A subgraph, as flex_attention or a checkpoint takes one; or the two of an autograd.Function."""

    parameters: tuple[str, ...]
    body: tuple[str, ...]
    keyword: str = "def"

    def lines(self, name: str) -> list[str]:
        return [f"{self.keyword} {name}({', '.join(self.parameters)}):", *(f"    {line}" for line in self.body)]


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
            return x.lines(name)
        if isinstance(x, torch.nn.Module) and not self.is_real:
            moves = [f".to({y.device.type!r}, {y.dtype})" for y in x.parameters()][:1]
            return [f"{name} = torch.nn.{x!r}{''.join(moves)}{'' if x.training else '.eval()'}"]
        if not self.is_tensor:
            return [f"{name} = {literal(x) if is_literal(x) else f'saved[{name!r}]'}"]
        made = f"saved[{name!r}].clone()" if self.is_real else self._generated
        if _is_strided(x):
            offset = f", {x.storage_offset()}" if x.storage_offset() else ""
            made += f".as_strided({tuple(x.shape)}, {x.stride()}{offset})"
        if self.is_parameter:
            made = f"torch.nn.Parameter({made}{'' if self.requires_grad else ', requires_grad=False'})"
        elif self.requires_grad:
            made += ".requires_grad_()"
        return [f"{name} = {made}", *(f"torch._dynamo.maybe_mark_dynamic({name}, {dim})" for dim in self.dynamic)]

    def generated(self, fill: Fill) -> Input:
        x = self.value
        if self.is_tensor and _is_whole(x) and _is_strided(x) and _distinct_along(x) is not None:
            return self  # only the memory under a strided tensor is generated
        is_layer = isinstance(self.value, torch.nn.Module) and "\n" not in repr(self.value)
        return replace(self, fill=fill) if is_layer or (self.is_tensor and self.value.numel()) else self

    def contiguous(self) -> Input:
        if not self.is_tensor:
            return self
        return replace(self, value=self.value.clone(memory_format=torch.contiguous_format))

    def resized(self, shape: Sequence[int], index_limit: int | None) -> Input:
        """Keeps the order of the dimensions in memory. Whole numbers are lowered, if there is an `index_limit`."""
        x = self.value[tuple(slice(size) for size in shape)]
        if index_limit and _is_whole(x):
            dim = _distinct_along(self.value)
            ranks = (x.flatten() if dim == _ALL else x).argsort(dim or 0).argsort(dim or 0).view(x.shape).to(x.dtype)
            x = torch.fmod(x, index_limit) if dim is None else ranks
        return replace(self, value=x.clone()) if index_limit or x.shape != self.value.shape else self

    def with_sizes(self, new: dict[int, int]) -> Input:
        """An input like this one, for a call that only has the graph compiled."""
        x = self.value
        if not self.is_tensor or new.keys().isdisjoint(x.shape):
            return replace(self, value=new.get(x, x)) if type(x) is int else self
        for dim, size in enumerate(x.shape):
            x = x.index_select(dim, torch.arange(new[size], device=x.device) % size) if size in new else x
        x = x % min(new.values()) if _is_whole(x) else x
        return replace(self, value=x, fill="alike" if self.is_real else self.fill)

    @functools.cached_property
    def _generated(self) -> str:
        """Values are drawn on the CPU, so that they are the same on every GPU."""
        x, shape = self.value, tuple(self.stored.shape)
        size, dtype = ", ".join(map(str, shape)) or "()", torch.get_default_dtype()
        if x.is_complex():
            made, dtype = f"torch.randn({size}, dtype={x.dtype})", x.dtype
        elif x.dtype == torch.bool:
            made, dtype = f"(torch.rand({size}) < {x.float().mean().item():.2g})", x.dtype
        elif _is_whole(x):
            made, dtype = _whole_numbers_like(self.stored), torch.int64
        else:
            made = f"torch.randn({size})" if self.fill == "normal" else _floats_like(x, shape)
        is_as_made = x.dtype == dtype and torch.get_default_dtype() == torch.float32
        moves = [repr(x.device.type)] * (x.device.type != "cpu") + ([] if is_as_made else [str(x.dtype)])
        return f"{made}.to({', '.join(moves)})" if moves else made


def _floats_like(x: torch.Tensor, shape: tuple[int, ...]) -> str:
    """Keeps the range or the spread, and the share of zeros and of the values with which masks hide."""
    rest, fills = x.flatten().double(), ""
    for special in (0.0, torch.finfo(x.dtype).min, -math.inf, math.inf):
        if count := int((rest == special).sum()):
            rest = rest[rest != special]  # the last fill wins, so the first of these comes last
            fills = f".masked_fill(torch.rand({shape}) < {count / (count + len(rest)):.2g}, {literal(special)}){fills}"
    rest = rest.nan_to_num(0) if len(rest) else torch.zeros(1)
    low, high = rest.min().item(), rest.max().item()
    if low >= 0 or low == high:
        return f"torch.empty({shape}).uniform_({low:.3g}, {high:.3g}){fills}"
    return f"torch.normal({rest.mean().item():.2g}, {rest.std().item():.2g}, {shape}){fills}"


def _whole_numbers_like(x: torch.Tensor) -> str:
    """Distinct numbers stay distinct: a write by a repeated index has no one right result, and would look wrong."""
    low, shape, dim = int(x.min()), tuple(x.shape), _distinct_along(x)
    count = int(x.max()) - low + 1
    if dim is None or count * x.numel() > MAX_SHUFFLED * (x.numel() if dim == _ALL else shape[dim]):
        return f"torch.randint({low}, {low + count}, {shape})"
    made = f"torch.randperm({count})[:{x.numel()}].view({shape})"
    if dim != _ALL:
        made = f"torch.rand({(*shape[:dim], count, *shape[dim + 1 :])}).argsort({dim}).narrow({dim}, 0, {shape[dim]})"
    return f"({made} + {low})" if low or dim != _ALL else made


def _distinct_along(x: torch.Tensor) -> int | None:
    if x.numel() > 1 and x.unique().numel() == x.numel():
        return _ALL
    dims = (dim for dim in reversed(range(x.dim())) if x.shape[dim] > 1)
    return next((dim for dim in dims if x.sort(dim).values.diff(dim=dim).all()), None)


def _is_whole(x: torch.Tensor) -> bool:
    return not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool)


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
    span = 1 + reach(x.shape, x.stride())
    return x.as_strided((span + _misalignment(x),), (1,), x.storage_offset() - _misalignment(x))
