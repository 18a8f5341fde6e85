"""The command line: the only code that prints or exits.

Only the command that is asked for is loaded, and it imports the heavy parts of the lab when it runs. So `--help` and
`validate` answer at once.
"""

import importlib
import io
import sys
from collections.abc import Sequence
from typing import Annotated, cast

import typer

from layerlab import __version__
from layerlab.cli import terminal
from layerlab.util import own_errors
from layerlab.util.errors import from_os_error
from layerlab.util.exit_codes import BAD_USAGE, BROKEN_PIPE, FOUND, INTERRUPTED
from layerlab.util.garbage_collection import collect_seldom
from layerlab.util.interrupts import resend_dropped_interrupts

# Each is a module here, with a function of the same name or, if it has subcommands, an `app`.
COMMANDS = (
    "validate", "run", "compare", "triage", "hunt", "init", "report", "example", "compress", "import", "stacks", "step"
)  # fmt: skip
_TAKE_A_PROGRAM = ("run", "compare", "triage")


def _app(commands: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        help="Find which version of torch, CUDA, cuDNN or TensorRT broke or slowed your script, and in which call.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in commands:
        module = importlib.import_module(f"{__name__}.{'importing' if name == 'import' else name}")
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, hidden=name == "step")
        elif name in _TAKE_A_PROGRAM:
            from layerlab.cli.script_options import WithScriptArguments

            app.command(cls=WithScriptArguments)(getattr(module, name))
        else:
            app.command()(getattr(module, name))
    return app


def _show_version(is_given: bool) -> None:
    if is_given:
        print(f"layerlab {__version__}")
        raise typer.Exit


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
    resend_dropped_interrupts()
    try:
        _app([name for name in sys.argv[1:2] if name in COMMANDS] or COMMANDS)(prog_name="layerlab")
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
