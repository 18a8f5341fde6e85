"""Calls an operator through the same source that its repro script shows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch

from ..ops.base import Function, Results, Tensors
from ..process.failures import InvalidCall

Values = dict[str, Any]  # an operator's arguments, by their names in its schema


def operator(t: Tensors, call: str, input: str, feeds: list[int] | None, returns_tensor: bool, **_: Any) -> Function:
    function, device = as_function(call), next((x.device.type for x in t.values()), None)

    def layer(x: torch.Tensor) -> Any:
        returned = function(x, t, device)
        outputs = (returned,) if returns_tensor else results(returned)
        if feeds is not None and list(outputs[0].shape) != list(feeds):
            shape = "x".join(map(str, outputs[0].shape))
            raise InvalidCall(f"the operator puts out {shape}, not {list(feeds)}: give the next layer input={shape}")
        return outputs

    return layer


@functools.lru_cache(maxsize=64)
def as_function(source: str) -> Callable[..., Any]:
    """`source` holds only names from torch's schemas and the repr of parsed values, never a case's own text."""
    return eval(f"lambda x, t, device: {source}", {"torch": torch, "__name__": __name__})


@functools.cache
def is_pointwise(func: Any) -> bool:
    return getattr(torch.Tag, "pointwise", None) in func.tags


def results(returned: Any) -> Results:
    """Returns the tensors and numbers that an operator returned, as a flat tuple of tensors."""
    if isinstance(returned, (list, tuple)):
        return tuple([tensor for part in returned for tensor in results(part)])
    if isinstance(returned, (bool, int, float, complex)):
        return (torch.tensor(returned, dtype=torch.float64 if isinstance(returned, float) else None),)
    return (returned,) if isinstance(returned, torch.Tensor) else ()


def output_names(count: int, unreturned: list[str]) -> list[str]:
    returned = ["output", *(f"output{number}" for number in range(2, count + 1))][: count - len(unreturned)]
    return [*returned, *(f"new_{name}" for name in unreturned)]


def values_of(args: dict[str, Any], t: Tensors) -> Values:
    """Returns every argument by its name in the schema. The first tensor is also `self` and `input`."""
    x = t[args["input"]]
    return {**as_function(args["values"])(x, t, x.device.type), "self": x, "input": x}
