"""`layerlab validate`"""

from typing import Annotated

import typer

from layerlab.cases.interface import PlannedCase
from layerlab.cases.suite import read_cases
from layerlab.cases.values import shape_text
from layerlab.cli.terminal import WORD_WIDTH, out, title, word
from layerlab.util import units
from layerlab.util.exit_codes import FOUND
from layerlab.util.folder import Folder

MAX_LISTED = 10  # more valid cases than this are only counted


def validate(
    cases: Annotated[
        list[str],
        typer.Argument(metavar="CASE|SUITE...", help="A case written as text, a suite file or a suite's name."),
    ],
) -> None:
    """Check that cases are valid, and say which rule each invalid one breaks. Runs nothing, and needs no torch."""
    reading = read_cases(cases, Folder())
    valid = [case for case in reading.cases.values() if not case.problem]
    for case in valid if len(valid) <= MAX_LISTED else ():
        output = case.output_shape if isinstance(case, PlannedCase) else None
        out.print(word("valid") + title(case) + ("" if output is None else f" → {shape_text(output)}"))
    for case in reading.cases.values():
        if problem := case.problem:
            out.print(word("invalid") + title(case))
            out.print(" " * WORD_WIDTH + (f"{problem.place}: " if problem.place else "") + problem.message)
    for mistake in reading.mistakes:
        out.print(word("invalid") + mistake)
    total = len(reading.cases) + len(reading.mistakes)
    out.print(f"{units.count(total, 'case')}: {len(valid):,} valid, {total - len(valid):,} invalid.")
    raise typer.Exit(FOUND if len(valid) < total else 0)
