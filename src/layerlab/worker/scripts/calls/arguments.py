"""An operator's arguments: by name, and those that it overwrites, whose old values its check needs."""

from __future__ import annotations

import functools
import re
from typing import Any

import torch

from ...operators.quirks import SCRATCH_ARGUMENTS
from . import operator_calls, surroundings, tensors

Arguments = tuple[Any, dict[str, Any]]
ALWAYS_COPIED_BYTES = 2**26
# The operators that never read their first tensor.
_NEVER_READ = re.compile(
    r"(_foreach_)?(copy|fill|zero)_|(bernoulli|exponential|geometric|cauchy|(log_)?normal|uniform|random)_"
)


def by_name(func: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return dict(zip([parameter.name for parameter in operator_calls.parameters(func)], args), **kwargs)


def with_defaults(func: Any, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {name: default for name, default, _ in operator_calls.parameters(func)} | by_name(func, args, kwargs)


def call_by_name(func: Any, given: dict[str, Any]) -> Any:
    """Undoes `by_name`. An operator's `self` can be passed only by its place."""
    by_place = [argument.name for argument in func._schema.arguments if not argument.kwarg_only]
    args = [given[name] for name in by_place if name in given]
    return func(*args, **{name: x for name, x in given.items() if name not in by_place})


def overfills_the_gpu(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether copies of what a call overwrites would leave the program too little memory, as an optimizer's may."""
    written = [x for x in by_use(func, args, kwargs)[1] if x.is_cuda] if overwritten(func) else []
    size = sum(x.numel() * x.element_size() for x in written)
    return size > ALWAYS_COPIED_BYTES and 2 * size > surroundings.usable_gpu_memory(written[0].device.index)


def kept(func: Any, args: Any, kwargs: dict[str, Any], on_host: bool = False) -> Arguments:
    """The arguments, with copies of those that the call will overwrite, and of any that share memory with them."""
    if not (places := overwritten(func)):
        return args, kwargs
    values = dict(enumerate(args)) | kwargs
    written = {place if place < len(args) else name: is_unread for place, name, is_unread in places}
    memory = {_memory(x) for x in operator_calls.tensors_in([values.get(key) for key in written], {})}

    def copy(value: Any, is_unread: bool) -> Any:
        if isinstance(value, (list, tuple)):
            return [copy(item, is_unread) for item in value]
        if not isinstance(value, torch.Tensor) or not tensors.is_plain(value) or _memory(value) not in memory:
            return value
        device = "cpu" if on_host else value.device
        return torch.zeros_like(value, device=device) if is_unread else value.detach().to(device, copy=True)

    copies = {key: copy(value, written.get(key, False)) for key, value in values.items()}
    return [copies[place] for place in range(len(args))], {name: copies[name] for name in kwargs}


def meaningful(func: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The tensors among the arguments, without scratch space, or a term that `beta=0` leaves out."""
    scratch = _scratch(func) + ([0] if kwargs.get("beta") == 0 else [])
    return operator_calls.tensors_in([x for place, x in enumerate(args) if place not in scratch], kwargs)


def by_use(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[list[torch.Tensor], ...]:
    """The tensors that a call reads, those that it writes, and those of the latter that it replaces unread."""
    values, written, replaced = dict(enumerate(args)) | kwargs, [], []
    for place, name, is_unread in overwritten(func):
        key = place if place < len(args) else name
        written.append(values.get(key))
        if is_unread:
            replaced.append(values.get(key))
            values[key] = None
    read = meaningful(func, [values[place] for place in range(len(args))], {name: values[name] for name in kwargs})
    return read, operator_calls.tensors_in(written, {}), operator_calls.tensors_in(replaced, {})


@functools.cache
def _scratch(func: Any) -> list[int]:
    return [place for place, argument in enumerate(func._schema.arguments) if argument.name in SCRATCH_ARGUMENTS]


def unreturned(func: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    """The results of an operator that returns nothing, as an optimizer's do."""
    written = [args[place] if place < len(args) else kwargs.get(name) for place, name, _ in overwritten(func)]
    return [] if func._schema.returns else operator_calls.tensors_in(written, {})


@functools.cache
def overwritten(func: Any) -> list[tuple[int, str, bool]]:
    """Each one's place and name, and whether it is never read. Norms and RNNs do not declare what they write."""
    is_unread, is_forward = bool(_NEVER_READ.fullmatch(func.overloadpacket.__name__)), "backward" not in str(func)
    return [
        (place, argument.name, argument.kwarg_only or is_unread)
        for place, argument in enumerate(func._schema.arguments)
        if (argument.alias_info and argument.alias_info.is_write)
        or (argument.name.startswith(("running_", "dropout_state")) and is_forward)
    ]


def _memory(tensor: torch.Tensor) -> int | None:
    return tensor.untyped_storage()._cdata if tensors.is_plain(tensor) else None
