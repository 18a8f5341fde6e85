"""`layerlab stacks`"""

from typing import TYPE_CHECKING, Annotated

import typer

from layerlab.cli.terminal import OfflineOption, out, word
from layerlab.util.errors import LabError, StackError
from layerlab.util.exit_codes import FOUND
from layerlab.util.folder import Folder

if TYPE_CHECKING:
    from layerlab.stacks.loaded import Probe
    from layerlab.stacks.model import Stack

app = typer.Typer(help="List, inspect, lock, build and remove stacks.", no_args_is_help=True)

Names = Annotated[
    list[str], typer.Argument(metavar="STACK...", help="Stacks, series, or stack, requirements or lock files.")
]


@app.command("list")
def list_stacks() -> None:
    """List every series and its stacks."""
    from layerlab.stacks.build import is_built
    from layerlab.stacks.catalog import Catalog

    folder = Folder()
    for name, stacks in Catalog(folder).series.items():
        out.print(name, style="bold")
        for stack in stacks:
            try:
                state = "existing" if not stack.pinned else "built" if is_built(stack, folder) else "not built"
            except StackError:
                state = "needs locking"
            recipe = stack.recipe
            contents = [recipe.python] if recipe.python else [*recipe.conda, *recipe.pip, *recipe.overrides]
            out.print(f"  {stack.name:20}{state:15}{', '.join(contents)}")


@app.command()
def show(names: Names, offline: OfflineOption = False) -> None:
    """Show the library versions and files that each stack loads, building it first if needed. Needs no GPU."""
    from layerlab.lab.bench import Bench
    from layerlab.stacks.build import build

    folder, is_sound = Folder(), True
    for stack in _resolve(names):
        build(stack, folder)
        with Bench(folder).for_cases([]) as bench:
            is_sound &= _print_probe(stack, bench.probe(stack, afresh=True))
    raise typer.Exit(0 if is_sound else FOUND)


@app.command()
def lock(names: Names) -> None:
    """Resolve each stack's requirements again, and write its lock files."""
    from layerlab.stacks.locks import write_locks

    for stack in _resolve(names, pinned=True):
        try:
            written = write_locks(stack)
        except StackError as error:
            raise StackError(str(error), stack.name) from None
        for path in written:
            out.print(f"Wrote {path}")


@app.command()
def build(names: Names, offline: OfflineOption = False) -> None:
    """Build stacks from their lock files. `run` and `compare` do this on demand."""
    from layerlab.stacks import build as builds

    folder = Folder()
    for stack in _resolve(names, pinned=True):
        builds.build(stack, folder)
        out.print(f"{stack.name} is at {builds.prefix(stack, folder)}")


@app.command()
def remove(names: Names) -> None:
    """Delete built stacks. Their results are kept."""
    from layerlab.stacks import build as builds

    for stack in _resolve(names, pinned=True):
        out.print(f"Removed {stack.name}" if builds.remove(stack, Folder()) else f"{stack.name} was not built")


def _resolve(names: list[str], pinned: bool = False) -> list["Stack"]:
    from layerlab.stacks.catalog import Catalog

    stacks = Catalog(Folder()).resolve_all(names)
    chosen = [stack for stack in stacks if stack.pinned or not pinned]
    if not chosen:
        raise LabError("it is an existing interpreter, which layerlab never changes", stacks[0].name)
    return chosen


def _print_probe(stack: "Stack", probe: "Probe") -> bool:
    from layerlab.stacks import loaded

    out.print(stack.name, style="bold")
    pins = loaded.library_pins(stack) if stack.pinned else {}
    for name, version in probe.versions.items():
        out.print(f"  {name:14}{version:18}" + (f"pinned at {pins[name]}" if name in pins else ""))
    out.print(f"  {'fingerprint':14}{probe.fingerprint}\n  {'prefix':14}{probe.prefix}")
    for name, value in probe.variables.items():
        out.print(f"  {'variable':14}{name}={value}")
    for name in probe.changed_files:
        out.print(f"  {'changed':14}{name} differs from what pip or conda installed")
    for path in probe.libraries:
        out.print(f"  {'loaded':14}{path.removeprefix(probe.prefix + '/')}")
    for warning in loaded.mixed_cudnn(probe.libraries):
        out.print("  ", word("warning"), warning, sep="")
    reasons = loaded.broken_pins(stack, probe) if stack.pinned else []
    for reason in reasons:
        out.print("  ", word("refused"), reason, sep="")
    if stack.pinned and not reasons:
        out.print("  Every package has its pinned version, and every library above is the stack's own.", style="green")
    return not reasons
