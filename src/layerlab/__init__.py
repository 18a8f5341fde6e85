"""A reproducible benchmarking and regression lab for deep-learning layers."""

import importlib
from typing import Any

_HOMES = {"record": "layerlab.importers.context", "load_results": "layerlab.report.frame"}


def __getattr__(name: str) -> Any:
    """On first use, so that importing the package stays quick and needs nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module 'layerlab' has no attribute '{name}'")
    return getattr(importlib.import_module(_HOMES[name]), name)
