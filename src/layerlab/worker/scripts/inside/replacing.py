"""Puts a function in the place of one of Python's or a library's."""

from __future__ import annotations

from types import ModuleType
from typing import Any


def replace(owner: Any, name: str, function: Any) -> None:
    """pickle finds a function by its module and name. Programs send `os.system` to a pool, and save `F.dropout`."""
    if isinstance(owner, ModuleType):
        function.__module__, function.__qualname__ = owner.__name__, name
    setattr(owner, name, function)
