"""The command line: the only code that prints or exits.

Commands import the heavy parts of the lab when they run, so that `--help` and `validate` answer at once.
"""

import io
import sys
from typing import Annotated, cast

import typer

from layerlab import __version__
from layerlab.cli import (
    compare,
    compress,
    example,
    hunt,
    importing,
    init,
    report,
    run,
    stacks,
    step,
    terminal,
    triage,
    validate,
)
from layerlab.cli.script_options import WithScriptArguments
from layerlab.util import own_errors
from layerlab.util.errors import from_os_error
from layerlab.util.exit_codes import BAD_USAGE, BROKEN_PIPE, FOUND, INTERRUPTED
from layerlab.util.garbage_collection import collect_seldom

app = typer.Typer(
    help="Find which version of torch, CUDA, cuDNN or TensorRT broke or slowed your script, and in which call.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(validate.validate)
app.command(cls=WithScriptArguments)(run.run)
app.command(cls=WithScriptArguments)(compare.compare)
app.command(cls=WithScriptArguments)(triage.triage)
app.command()(hunt.hunt)
app.add_typer(importing.app, name="import")
app.command()(init.init)
app.command()(report.report)
app.command()(example.example)
app.command()(compress.compress)
app.add_typer(stacks.app, name="stacks")
app.add_typer(step.app, name="step", hidden=True)


def _show_version(is_given: bool) -> None:
    if is_given:
        print(f"layerlab {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # for terminals without → and µ
    terminal.show_logs()
    collect_seldom()
    try:
        app(prog_name="layerlab")
    except SystemExit as leaving:
        if leaving.code == FOUND and not isinstance(cause := leaving.__context__, typer.Exit):
            # typer and rich exit with 1 on an abort or a broken pipe, but layerlab reserves 1 for findings.
            sys.exit(BROKEN_PIPE if isinstance(cause, BrokenPipeError) else INTERRUPTED)
        raise
    except Exception as error:
        terminal.complain(_in_words(error))
        sys.exit(BAD_USAGE)


def _in_words(error: Exception) -> str:
    if own_errors.is_own(error):
        return own_errors.describe(error)
    return str(from_os_error(error) if isinstance(error, OSError) else error)
