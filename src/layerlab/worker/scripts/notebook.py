"""Runs a Jupyter notebook's cells from top to bottom, in this process, and ends at the first that fails.

It needs only IPython, and imports nothing of layerlab's, since a bundle carries a copy of this file.
"""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

_TIMING_OPTIONS = r"(?:[ \t]+-(?:[nrp] ?\d+|[tcqo]+)\b)*[ \t]*"
_REWRITES = [
    # Timed code runs once, as plain lines of its cell. %timeit would repeat it more often on a faster stack.
    (re.compile(rf"\A(\s*)%%(?:time(?:it)?\b{_TIMING_OPTIONS}|capture[ \t]*$)", re.MULTILINE), r"\1"),
    (re.compile(rf"^([ \t]*(?:[\w, ]+=[ \t]*)?)%time(?:it)?\b{_TIMING_OPTIONS}", re.MULTILINE), r"\1"),
    # The stack decides which packages there are. Installing others would make both stacks the same.
    (
        re.compile(
            r"^([ \t]*)[%!][ \t]*(?:\S+ -m |uv )?(?:pip3?|conda|mamba|micromamba)\b.*?\b(?:un)?install\b(?:.*\\\n)*.*",
            re.MULTILINE,
        ),
        lambda found: f"{found[1]}pass" + "\n" * found[0].count("\n"),
    ),
]


class _Compiler(CachingCompiler):
    cell = ""

    def get_code_name(self, raw_code: str, transformed_code: str, number: int) -> str:
        return self.cell


class _Shell(InteractiveShell):
    """Keeps an exception where IPython would print it and go on, as it does for `%run` and `%%capture`."""

    error: BaseException | None = None

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        self.error = self.error or (exc_tuple or sys.exc_info())[1]

    def showsyntaxerror(self, *args: Any, **kwargs: Any) -> None:
        self.showtraceback()

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, and there is no window."""


def main() -> None:
    del sys.argv[0]
    with open(path := os.path.abspath(sys.argv[0]), "rb") as file:
        cells = [cell for cell in json.load(file)["cells"] if cell["cell_type"] == "code"]
    os.chdir(os.path.dirname(path))  # as Jupyter does
    sys.path[0] = os.getcwd()
    os.environ.setdefault("MPLBACKEND", "agg")
    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
    shell = _Shell.instance(config=config, compiler_class=_Compiler)
    for number, cell in enumerate(cells, 1):
        source, tags = "".join(cell["source"]), cell.get("metadata", {}).get("tags", [])
        if "skip-execution" in tags:
            continue
        for pattern, replacement in _REWRITES:
            source = pattern.sub(replacement, source)  # type: ignore[call-overload]
        shell.compile.cell, shell.error = f"{path}[{number}]", None
        result = shell.run_cell(_keeping_line_numbers(source), store_history=True)
        if (
            error := shell.error or result.error_before_exec or result.error_in_exec
        ) and "raises-exception" not in tags:
            sys.excepthook = sys.__excepthook__
            raise error
        _print_numbers(result.result, f"{path}[{number}]", len(source.rstrip().splitlines()))


def _keeping_line_numbers(source: str) -> str:
    """IPython drops the empty lines that a cell starts with."""
    is_plain = not source.lstrip().startswith("%%") and source.lstrip("\n")[:1] not in (" ", "\t")
    return f"#{source}" if is_plain and source.startswith("\n") else source


def _print_numbers(value: Any, cell: str, line: int) -> None:
    """A score that a cell ends with is a result, just as if the cell had printed it."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else [value]
    if items and all(isinstance(item, (int, float)) or getattr(item, "shape", None) == () for item in items):
        exec(compile("\n" * (line - 1) + "print(value)", cell, "exec"), {"value": value})


if __name__ == "__main__":
    main()
