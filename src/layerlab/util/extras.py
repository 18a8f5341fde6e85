"""Packages that only one feature needs, and that a plain install therefore leaves out."""

import shlex
import sys
from importlib.util import find_spec

from layerlab.util.errors import StackError


class NotInstalled(StackError):
    """A stage of triage that meets this reports it and ends, as it does if a stack cannot be built."""


def require(package: str, needed_for: str, place: str | None = None) -> None:
    if not find_spec(package.replace("-", "_")):
        install = shlex.join([sys.executable, "-m", "pip", "install", package])
        raise NotInstalled(
            f"{needed_for} needs {package}, which is not installed beside layerlab. Run: {install}", place
        )
