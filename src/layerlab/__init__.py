"""A reproducible benchmarking and regression lab for deep-learning layers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from layerlab import asv_plugin
    from layerlab.api import compare, hunt, run, triage, workflow_file
    from layerlab.hunt.record import FoundBug, Hunt
    from layerlab.importers.programs.context import record
    from layerlab.report.answers import CaseResult, Comparison, Results
    from layerlab.report.formats.frames import load_findings, load_results
    from layerlab.triage.outcome import Outcome
    from layerlab.util.errors import LabError
    from layerlab.verdicts.model import Finding

__version__ = "0.2.0"

__all__ = [
    "CaseResult",
    "Comparison",
    "Finding",
    "FoundBug",
    "Hunt",
    "LabError",
    "Outcome",
    "Results",
    "__version__",
    "asv_plugin",
    "compare",
    "hunt",
    "load_findings",
    "load_results",
    "record",
    "run",
    "triage",
    "workflow_file",
]

_MODULES = ("asv_plugin", "hunt", "triage")  # the last two are packages that can also be called
_HOMES = {
    **dict.fromkeys(["compare", "run", "workflow_file"], "api"),
    **dict.fromkeys(["CaseResult", "Comparison", "Results"], "report.answers"),
    **dict.fromkeys(["load_findings", "load_results"], "report.formats.frames"),
    **dict.fromkeys(["FoundBug", "Hunt"], "hunt.record"),
    "record": "importers.programs.context",
    "Outcome": "triage.outcome",
    "LabError": "util.errors",
    "Finding": "verdicts.findings",
}


def __getattr__(name: str) -> Any:
    """Imports each name on first use, so that importing the package is quick and needs only the standard library."""
    if name in _MODULES:
        return importlib.import_module(f"layerlab.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'layerlab' has no attribute '{name}'")
    return getattr(importlib.import_module(f"layerlab.{_HOMES[name]}"), name)


def __dir__() -> "list[str]":
    return sorted({*globals(), *__all__})
