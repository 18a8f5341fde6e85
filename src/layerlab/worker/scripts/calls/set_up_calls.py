"""Checks the calls that make, fill or move a tensor. They are many and quick, so a large one is only sampled."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

import torch

from . import comparing, describing, tensors
from .judging import Seen
from .judging_watcher import JudgingWatcher
from .watcher import is_fake

_COUNTS = re.compile(r"a?range|linspace|logspace|eye|tri[lu]_indices")
_DRAWS = re.compile(r"randn?(_like)?|uniform_|normal_")
LEAST_CHECKED_DRAW = 2**24  # elements. Only the range, mean and deviation are known, which show a part left unfilled
_FILLS_OR_MOVES = re.compile(r"(new_)?(zeros|ones|full)(_like)?|fill_|zero_|_to_copy|copy_")


def call(checker: JudgingWatcher, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
    """A range counts towards the coverage. Fills and transfers do not, since loading a model would swamp it."""
    name = func.overloadpacket.__name__ if func.namespace == "aten" else ""
    if _COUNTS.fullmatch(name) and not is_fake(like := torch.empty(0, device=kwargs.get("device") or "cpu")):
        return checker.call(func, args, kwargs, [like])
    result = func(*args, **kwargs)
    is_random = bool(_DRAWS.fullmatch(name)) and result.numel() >= LEAST_CHECKED_DRAW
    if not (is_random or _FILLS_OR_MOVES.fullmatch(name)) or not all(map(_has_plain_values, [result, *given])):
        return result
    key = str(func), result.device, *(describing.key_of(value, []) for value in (*args, *kwargs.values()))
    if (entry := checker.ledger.entry(key)).count or _may_cast_out_of_range(name, result, given):
        return result
    with checker.sparing_the_script(entry):
        if any(x.is_cuda for x in given) and not result.is_cuda:  # the copy may still be under way
            torch.cuda.current_stream(given[-1].device).synchronize()
        read = (args[0].new_empty(0), *args[1:]) if name.startswith("new_") else args, kwargs
        compare = partial(comparing.of_operator, func, read, read, result, is_random, is_sampled=True)
        describe = lambda: describing.describe(func, (args, kwargs), checker.place())  # noqa: E731
        checker.judge(Seen(entry, str(func.overloadpacket), [], [], compare, describe, checker.place))
    return result


def _has_plain_values(x: torch.Tensor) -> bool:
    return tensors.is_plain(x) and tensors.has_values(x) and x.device.type in ("cpu", "cuda") and not x.is_quantized


def _may_cast_out_of_range(name: str, result: torch.Tensor, given: list[torch.Tensor]) -> bool:
    """Devices differ in the integer that they make of a float that it cannot hold."""
    return "copy" in name and given[-1].is_floating_point() and not result.is_floating_point()
