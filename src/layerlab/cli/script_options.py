"""The options with which `run`, `compare` and `triage` take a program."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from layerlab.cases.text import command_text, is_script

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
GpusOption = Annotated[
    int | None,
    typer.Option(min=1, help="How many GPUs a program gets. By default one, or what its launcher's options ask for."),
]
InPlaceOption = Annotated[
    bool,
    typer.Option(
        "--in-place", help="Let a script change the real files, and upload. By default its changes are dropped."
    ),
]


class WithScriptArguments(TyperCommand):
    """What follows `--` is the arguments of the script that is named before it or, if no case is named, a command."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ours, rest = (args[: args.index("--")], args[args.index("--") + 1 :]) if "--" in args else (args, None)
        if rest is not None:
            named = self.make_parser(ctx).parse_args(list(ours))[0]
            cases = named.get("cases") or named.get("case")
            if not isinstance(cases, str | tuple):
                args = [*ours, "--", command_text(rest)] if rest else ours
            elif any(map(is_script, [cases] if isinstance(cases, str) else cases)):
                ctx.meta[_ARGS], args = rest, ours
        return super().parse_args(ctx, args)


def given(
    context: typer.Context | None,
    packages: list[str] | None,
    steps: int | None,
    measure: str | None,
    gpus: int | None = None,
) -> dict[str, Any]:
    """The options as the API takes them."""
    args = context and context.meta.get(_ARGS)
    return {"args": args, "packages": packages or (), "steps": steps, "measure": measure, "gpus": gpus}
