"""Replaces functions of torch and Python, and puts the real ones back while a compiler reads the program."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple


class _Patch(NamedTuple):
    owner: Any
    name: str
    real: Any
    is_compiled: bool  # torch.compile is to see the replacement too


_PATCHES: list[_Patch] = []


def replace(owner: Any, name: str, replacement: Any, is_compiled: bool = False) -> None:
    _PATCHES.append(_Patch(owner, name, getattr(owner, name), is_compiled))
    setattr(owner, name, replacement)


@contextlib.contextmanager
def undone(every_one: bool) -> Iterator[None]:
    """Without `every_one`, the replacements that torch.compile is to see stay."""
    chosen = [patch for patch in _PATCHES if every_one or not patch.is_compiled]
    before = [getattr(patch.owner, patch.name) for patch in chosen]
    for patch in chosen:
        setattr(patch.owner, patch.name, patch.real)
    try:
        yield
    finally:
        for patch, replacement in zip(chosen, before):
            setattr(patch.owner, patch.name, replacement)
