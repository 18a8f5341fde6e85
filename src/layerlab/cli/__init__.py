"""The command line: the only code that prints or exits.

Commands import the heavy parts of the lab when they run, so that `--help` and `validate` answer at once.
"""

import contextlib
import io
import sys
import tempfile
import traceback
from typing import cast

import typer

from layerlab.cli import compare, example, importing, lab, run, stacks, step, terminal, triage, validate
from layerlab.collector import collect_seldom
from layerlab.errors import LabError, from_os_error

app = typer.Typer(
    help="Find which version of torch, CUDA, cuDNN or TensorRT broke or slowed a layer.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(validate.validate)
app.command()(run.run)
app.command()(compare.compare)
app.command()(triage.triage)
app.add_typer(importing.app, name="import")
app.command()(lab.init)
app.command()(lab.report)
app.command()(example.example)
app.add_typer(stacks.app, name="stacks")
app.add_typer(step.app, name="step", hidden=True)


def main() -> None:
    cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")  # for terminals without → and µ
    terminal.show_logs()
    collect_seldom()
    try:
        app(prog_name="layerlab")
    except SystemExit as leaving:
        if leaving.code == terminal.FOUND and not isinstance(cause := leaving.__context__, typer.Exit):
            # The libraries exit with 1 for reasons of their own, and here 1 means a finding.
            sys.exit(terminal.BROKEN_PIPE if isinstance(cause, BrokenPipeError) else terminal.INTERRUPTED)
        raise
    except Exception as error:
        terminal.complain(_in_words(error))
        sys.exit(terminal.BAD_USAGE)


def _in_words(error: Exception) -> str:
    if isinstance(error, LabError):
        return str(error)
    if isinstance(error, OSError):
        return str(from_os_error(error))
    text = f"layerlab itself failed, which says nothing about your stacks: {type(error).__name__}: {error}"
    with (
        contextlib.suppress(OSError),
        tempfile.NamedTemporaryFile("w", prefix="layerlab-", suffix=".log", delete=False) as file,
    ):
        traceback.print_exception(error, file=file)
        text += f". Please report it, with {file.name}"
    return text
