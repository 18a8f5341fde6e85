"""The options with which `run`, `compare` and `triage` take a script."""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

_ARGS = "layerlab.args"

WithOption = Annotated[
    list[str] | None,
    typer.Option(
        "--with", metavar="PACKAGE|FILE", help="Add a package, or a requirements file, for a script. Repeatable."
    ),
]
StepsOption = Annotated[int | None, typer.Option(min=1, help="Stop a script after this many steps.")]
MeasureOption = Annotated[
    str | None,
    typer.Option(metavar="PATTERN", help="A regular expression whose group is a time that the script prints."),
]
InPlaceOption = Annotated[
    bool,
    typer.Option(
        "--in-place", help="Let a script change the real files, and upload. By default its changes are dropped."
    ),
]


class WithScriptArguments(TyperCommand):
    """Keeps what follows `--` for the script that is named before it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        our_args = args[: args.index("--")] if "--" in args else args
        if our_args != args and any(re.search(r"\.py(\s|$)|^\s*script\s", word, re.IGNORECASE) for word in our_args):
            ctx.meta[_ARGS], args = args[len(our_args) + 1 :], our_args
        return super().parse_args(ctx, args)


def given(
    context: typer.Context | None, packages: list[str] | None, steps: int | None, measure: str | None
) -> dict[str, Any]:
    """The options as the API takes them."""
    return {"args": context and context.meta.get(_ARGS), "packages": packages or (), "steps": steps, "measure": measure}
