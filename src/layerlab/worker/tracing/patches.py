"""Replaces functions of torch and Python, and puts the real ones back while a compiler reads the program."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..scripts.inside import replacing


class _Patch(NamedTuple):
    owner: Any
    name: str
    real: Any
    is_compiled: bool  # torch.compile is to see the replacement too


_PATCHES: list[_Patch] = []


def replace(owner: Any, name: str, replacement: Any, is_compiled: bool = False) -> None:
    _PATCHES.append(_Patch(owner, name, getattr(owner, name), is_compiled))
    # Under torch's own name, the compiler's cache would take its graphs for those of the real function.
    replacing.replace(sys.modules[__name__] if is_compiled else owner, name, replacement)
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
