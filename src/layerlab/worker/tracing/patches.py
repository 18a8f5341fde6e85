"""Replaces functions of torch and Python, and puts the real ones back while a compiler reads the program."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..scripts.inside import replacing

AfterImport = Callable[[str, Callable[[], None]], None]


class _Patch(NamedTuple):
    owner: Any
    name: str
    real: Any
    is_compiled: bool  # torch.compile is to see the replacement too


_PATCHES: list[_Patch] = []


def replace(owner: Any, name: str, replacement: Any, is_compiled: bool = False) -> None:
    _PATCHES.append(_Patch(owner, name, _as_stored(owner, name), is_compiled))
    # Under torch's own name, the compiler's cache would take its graphs for those of the real function.
    replacing.replace(sys.modules[__name__] if is_compiled else owner, name, replacement)
    setattr(owner, name, replacement)


def wrap_once_imported(
    names: Mapping[str, tuple[str, ...]], wrap: Callable[..., Any], after_import: AfterImport
) -> None:
    """`names` has each module's functions and methods. A release may lack one, as may a user's module of that name."""

    def start(module: str) -> None:
        for *path, name in (one.split(".") for one in names[module]):
            with contextlib.suppress(AttributeError):
                owner = functools.reduce(getattr, path, sys.modules[module])
                stored = _as_stored(owner, name)
                if isinstance(stored, classmethod):
                    replace(owner, name, classmethod(functools.wraps(stored.__func__)(wrap(stored.__func__))))
                elif callable(stored):
                    replace(owner, name, functools.wraps(stored)(wrap(stored)))

    for module in names:
        after_import(module, functools.partial(start, module))


@contextlib.contextmanager
def undone(every_one: bool) -> Iterator[None]:
    """Without `every_one`, the replacements that torch.compile is to see stay."""
    chosen = [patch for patch in _PATCHES if every_one or not patch.is_compiled]
    before = [_as_stored(patch.owner, patch.name) for patch in chosen]
    for patch in chosen:
        setattr(patch.owner, patch.name, patch.real)
    try:
        yield
    finally:
        for patch, replacement in zip(chosen, before):
            setattr(patch.owner, patch.name, replacement)


def _as_stored(owner: Any, name: str) -> Any:
    """A class method is not bound to its class."""
    return inspect.getattr_static(owner, name) if isinstance(owner, type) else getattr(owner, name)
