"""Traces the tensors and arrays that a program saves."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ..scripts.inside.imports import is_library, user_line
from ..scripts.inside.replacing import replace
from ..scripts.inside.steps import is_compiling
from .printed import varies_by_its_name
from .probe import Probe, items_in, unobserved

GENERATOR_WORDS = 624  # in the state of numpy's Mersenne Twister


class _Saver(NamedTuple):
    module: str
    name: str
    key: str | None  # of the argument that is saved. None: all from `place` on, and those that have a name
    place: int
    by_libraries: bool = True  # if not, only the user's own calls count, since libraries fill their caches with it


_SAVERS = (
    _Saver("torch", "save", "obj", 0),
    _Saver("safetensors.torch", "save_file", "tensors", 0),
    _Saver("numpy", "save", "arr", 1),
    _Saver("numpy", "savez", None, 1),
    _Saver("numpy", "savez_compressed", None, 1),
    _Saver("pickle", "dump", "obj", 0, by_libraries=False),
    _Saver("joblib", "dump", "value", 0, by_libraries=False),
)


def watch(probe: Probe, after_import: Callable[[str, Callable[[], None]], None]) -> None:
    for saver in _SAVERS:
        after_import(saver.module, functools.partial(_watch, probe, saver))


def _watch(probe: Probe, saver: _Saver) -> None:
    if not callable(real := getattr(module := sys.modules[saver.module], saver.name, None)):
        return

    @functools.wraps(real)
    def save(*args: Any, **kwargs: Any) -> Any:
        result = real(*args, **kwargs)
        if not is_compiling() and probe.is_on and (saver.by_libraries or not is_library(_caller())):
            given: dict[Any, Any] = dict(enumerate(args[saver.place :])) | kwargs
            _see(probe, given.get(0, given.get(saver.key)) if saver.key else given)
        return result

    replace(module, saver.name, save)


def _caller() -> str:
    return sys._getframe(2).f_code.co_filename


def _see(probe: Probe, saved: Any) -> None:
    with unobserved():
        saved = saved.state_dict() if isinstance(saved, torch.nn.Module) else saved
    for key, item in items_in(saved):
        # An optimizer's state is numbered in the order of its parameters, and a generator's is no result.
        tensor = item if isinstance(item, torch.Tensor) else _of_array(key, item)
        if tensor is not None and "[state][" not in key and not (tensor.dtype == torch.uint8 and tensor.dim() == 1):
            probe.see(probe.site("result", f"the saved tensor {key}".strip(), at=user_line()), tensor, may_write=False)


def _of_array(key: str, array: Any) -> torch.Tensor | None:
    if type(array).__name__ != "ndarray" or varies_by_its_name(key):
        return None
    if array.dtype.name == "uint32" and array.shape == (GENERATOR_WORDS,):
        return None
    is_wide_unsigned = array.dtype.kind == "u" and array.itemsize > 1  # torch has few kernels for those
    with unobserved(), contextlib.suppress(TypeError, ValueError, RuntimeError):  # torch has no such dtype
        return torch.tensor(array.astype("int64") if is_wide_unsigned else array.copy(), device="cpu")
    return None
