"""Reads a call of a torch function as an op, its parameters and its tensors."""

from __future__ import annotations

import inspect
from typing import Any

from ..ops import READERS
from ..ops.base import Call as Call
from ..ops.base import Inexpressible as Inexpressible


def is_layer(function: Any) -> bool:
    return getattr(function, "__name__", "") in READERS


def read(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """Returns the call as a `Call`, or None if the function is not a layer that layerlab knows."""
    name = getattr(function, "__name__", "")
    reader = (None if inspect.isfunction(function) else READERS.get(f"torch.{name}")) or READERS.get(name)
    if reader is None:
        return None
    try:
        return reader(*args, **kwargs)
    except (TypeError, ValueError, AttributeError, IndexError):
        raise Inexpressible("with arguments that a case does not have") from None
