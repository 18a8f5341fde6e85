"""The command line: the only code that prints or exits.

Commands import the heavy parts of the lab when they run, so that `--help` and `validate` answer at once.
"""

import io
import sys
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
    except LabError as error:
        terminal.complain(str(error))
        sys.exit(terminal.BAD_USAGE)
    except OSError as error:
        terminal.complain(str(from_os_error(error)))
        sys.exit(terminal.BAD_USAGE)
