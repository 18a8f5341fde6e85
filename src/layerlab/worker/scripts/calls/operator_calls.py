"""Reads a call of an operator as the keys of a case."""

from __future__ import annotations

import functools
import re
from typing import Any, NamedTuple

import torch

from ...operators.schemas import is_view
from ...ops.base import Call, Inexpressible
from ...protocol import shape_argument

_DECIDED_BY_THE_LAB = ("device", "pin_memory", "generator", "layout", "non_blocking")
_NEVER_DRAWING = ("aten", "prim", "profiler", "c10d", "_c10d_functional")  # without a tag that says so
_SETTING_UP = re.compile(
    r"(new_)?(empty|zeros|ones|full)(_like|_strided)?|(uniform|normal|random|fill|zero|resize|set)_|rand\w*_like"
    r"|_local_scalar_dense|_unsafe_view|lift_fresh\w*|_?pin_memory|is_\w+|record_stream|_assert\w*|_has_\w+|sym_\w+"
    r"|_fused_sdp_choice|_use_cudnn_ctc_loss|_cudnn_rnn_flatten_weight|(un)?squeeze_|t_|transpose_|as_strided_|detach_"
)
# Integers that must be in order, or add up to a size. Random ones of the same range would be an invalid call.
_RELATED_INTEGERS = re.compile(
    r"\w*lengths|batch_sizes|offsets|offset2bag|bag_size|repeats|cum_seq_\w+|cu_seqlens_\w+|(crow|ccol)_indices"
    r"|sorter|(lu_)?pivots|tensor_indices_or_sections"
)


def tensors_in(args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    found = []
    for value in (*args, *kwargs.values()) if kwargs else args:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list):
            found += [item for item in value if isinstance(item, torch.Tensor)]
    return found


def is_work(func: Any, given: list[torch.Tensor], kwargs: dict[str, Any]) -> bool:
    """Whether a call computes something. Views, and making, filling or moving a tensor, are set-up instead."""
    if not given or _is_set_up(func):
        return False
    if func.overloadpacket.__name__ not in ("_to_copy", "copy_"):
        return True
    return len({x.device.type for x in given} | {torch.device(kwargs.get("device") or given[0].device).type}) == 1


@functools.cache
def _is_set_up(func: Any) -> bool:
    is_marker = func._schema.name.startswith(("profiler::", "prim::"))
    return is_view(func) or is_marker or bool(_SETTING_UP.fullmatch(func.overloadpacket.__name__))


def read(func: Any, args: Any, kwargs: dict[str, Any]) -> Call:
    """Raises Inexpressible for an operator that cannot be called alone, or an argument that no case can hold."""
    if func.namespace != "aten":
        _refuse_side_effects(func)
    params, tensors = {}, dict[str, Any]()
    for place, (name, default, takes_tensor) in enumerate(parameters(func)):
        value, key = args[place] if place < len(args) else kwargs.get(name), name.lower()
        is_default = default is not None and not tensors_in([value], {}) and value == default
        if value is None or is_default or name in _DECIDED_BY_THE_LAB:
            continue
        if isinstance(value, (list, tuple)):
            params[key] = ",".join(_text(key, item, takes_tensor) for item in value) or "[]"
            tensors |= {f"{key}.{n}": item for n, item in enumerate(value) if isinstance(item, torch.Tensor)}
        else:
            params[key] = _text(key, value, takes_tensor)
            tensors |= {key: value} if isinstance(value, torch.Tensor) else {}
    return Call(".".join(filter(None, [name_of(func), func._schema.overload_name])), params, tensors)


class Parameter(NamedTuple):
    name: str
    default: Any  # None if it has none
    takes_tensor: bool


@functools.cache
def parameters(func: Any) -> list[Parameter]:
    """The schema makes its arguments anew whenever it is asked."""
    return [Parameter(x.name, x.default_value, "Tensor" in str(x.type)) for x in func._schema.arguments]


@functools.cache
def may_draw(func: Any) -> bool:
    """Other packages seldom tag their operators that draw random numbers."""
    return torch.Tag.nondeterministic_seeded in getattr(func, "tags", ()) or func.namespace not in _NEVER_DRAWING


@functools.cache
def name_of(func: Any) -> str:
    """The operator as a case names it, without its overload."""
    return f"{'' if func.namespace == 'aten' else 'torch.ops.'}{func.overloadpacket}"


def _refuse_side_effects(func: Any) -> None:
    """torch.library asks an operator to declare what it changes, but communication has no such declaration."""
    if "quantized" in func.namespace:
        raise Inexpressible("of quantized tensors")
    if not func._schema.returns and not func._schema.is_mutable:
        raise Inexpressible("which has no result")
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    if "c10d" in func.namespace or (is_distributed and func.namespace not in ("torchvision", "fsdp", "prims")):
        raise Inexpressible("which may communicate with other processes")


def refuse_related_integers(call: Call) -> None:
    if not call.op.startswith("aten."):
        raise Inexpressible("from outside aten, for which random values may be invalid")
    for name in filter(_RELATED_INTEGERS.fullmatch, call.tensors):
        raise Inexpressible(f"with {name}, for which random values would be invalid")


def _text(name: str, value: Any, takes_tensor: bool) -> str:
    if isinstance(value, torch.Tensor) and not value.is_nested:
        return shape_argument(value.shape)
    if type(value) is int and takes_tensor:
        return f"{value:+}"  # with a sign, it cannot be taken for a shape
    if value is None or isinstance(value, (bool, int, float, complex, torch.dtype, torch.memory_format)):
        return str(value).lower().strip("()").removeprefix("torch.")
    if isinstance(value, str) and re.fullmatch(r"[\w.,>-]+", value):
        return value
    raise Inexpressible(f"whose argument `{name}` cannot be written in a case")
