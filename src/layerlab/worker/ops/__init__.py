"""Every op family by name. Each module in this folder is imported, and may define three tables; see base.py."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

from .base import Call, Op


def _table(name: str) -> dict[str, Any]:
    """Merges this table from all modules. A worker sent as source has no folder, so its loader lists the modules."""
    sent = getattr(__spec__.loader, "modules_in", None)
    modules = sent(__name__) if sent else [module.name for module in pkgutil.iter_modules(__path__)]
    tables = (getattr(importlib.import_module(f"{__name__}.{module}"), name, {}) for module in modules)
    return {key: value for table in tables for key, value in table.items()}


OPS: dict[str, Op] = _table("OPS")
READERS: dict[str, Callable[..., Call]] = _table("READERS")
TENSORRT: dict[str, Callable[..., Any]] = _table("TENSORRT")
