"""The tools outside torch that torch.compile needs. This module does not import torch."""

from __future__ import annotations

import os
import re
import sys

_MISSING = {
    r"InvalidCxxCompiler|No working C\+\+ compiler|Failed to find C compiler": "g++, or another compiler in CXX",
    r"No module named 'setuptools'": "setuptools in this stack",
    r"Python\.h: No such file": "Python's headers (python3-dev)",
    r"TritonMissing|Cannot find a working triton": "Triton in this stack",
}


def find_conda() -> None:
    """Inductor looks for OpenMP in the active conda environment, and a stack is run without being activated."""
    if os.path.isdir(os.path.join(sys.prefix, "conda-meta")):
        os.environ["CONDA_PREFIX"] = sys.prefix


def missing_tool(text: str) -> str | None:
    tools = (tool for signs, tool in _MISSING.items() if re.search(signs, text))
    return next((f"torch.compile lacks a tool. Install {tool}" for tool in tools), None)
