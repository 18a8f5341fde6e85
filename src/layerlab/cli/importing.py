"""`layerlab import`"""

import os
import shlex
import shutil
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from layerlab.cases.values import NONEMPTY_SHAPE
from layerlab.cli.script_options import InPlaceOption
from layerlab.cli.terminal import WORD_WIDTH, OfflineOption, out, print_left_out, word
from layerlab.util import units
from layerlab.util.errors import LabError
from layerlab.util.exit_codes import FOUND
from layerlab.util.folder import YAML_SUFFIXES, Folder
from layerlab.util.masking import masked_arguments

if TYPE_CHECKING:
    from layerlab.importers.draft import Draft

app = typer.Typer(
    help="Make a suite of the layers of a program, an ONNX model, a cuDNN log or an error.", no_args_is_help=True
)

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="The suite file to write. By default, it is named after the input."),
]


@app.command()
def script(
    words: Annotated[
        list[str], typer.Argument(metavar="SCRIPT [-- ARGS] | -- COMMAND", help="A Python script, or any command.")
    ],
    output: Output = None,
    stack: Annotated[
        str | None,
        typer.Option(
            "--stack", "-s", help="The Python or stack that runs the script. By default, `python` on the PATH."
        ),
    ] = None,
    max_calls: Annotated[int | None, typer.Option(min=1, help="Stop the program after this many layer calls.")] = None,
    max_shapes: Annotated[int, typer.Option(min=3, help="The most shapes to keep for one call site.")] = 8,
    sync: Annotated[
        bool, typer.Option("--sync", help="Synchronize after each layer call, to find which one causes a CUDA error.")
    ] = False,
    offline: OfflineOption = False,
    layers_only: Annotated[bool, typer.Option("--layers-only", help="Leave out the operators between layers.")] = False,
    in_place: InPlaceOption = False,
) -> None:
    """Run a program unchanged, and record its layers and operators. If it dies, its last calls are suspects."""
    from layerlab.importers.programs.launching import Limits, is_script, record_program
    from layerlab.stacks.catalog import Catalog

    folder = Folder()
    if is_script(words) and not Path(words[0]).is_file():
        raise LabError("no such file", words[0])
    named = stack or (is_script(words) and ("python" if shutil.which("python") else "python3"))
    chosen = Catalog(folder).resolve_one(named) if named else None
    path = _output(output, Path(next((argument for argument in words if argument.endswith(".py")), "program")))
    shown = shlex.join(os.path.basename(arg) if os.path.isabs(arg) else arg for arg in masked_arguments(words))
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # treat a scheduler's SIGTERM as Ctrl-C
    draft, ending = record_program(
        words, chosen, folder, f"The layers of {shown}", Limits(max_calls, max_shapes, sync, layers_only, in_place)
    )
    if ending.death:
        out.print(f"The program {ending.death}.", style="bold red")
    _write(draft, path)
    raise typer.Exit(FOUND if ending.death else 0)


@app.command()
def onnx(
    file: Annotated[Path, typer.Argument(help="The ONNX model. Weight files are needed only if sizes depend on data.")],
    output: Output = None,
    dim: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=SIZE", help="A dynamic size (batch=8), or an input's shape (x=8x3x64x64). Repeatable."
        ),
    ] = None,
    inputs: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Real inputs: a .npz or .safetensors file, or NAME:FILE.npy,NAME:FILE.npy."),
    ] = None,
) -> None:
    """Make a suite of an ONNX model's layers and operators, as torch would run them."""
    from layerlab.importers.onnx.to_suite import read_onnx

    sizes = {}
    for text in dim or ():
        name, _, size = text.rpartition("=")
        try:
            sizes[name.strip()] = NONEMPTY_SHAPE.parse(size if name else "")
        except ValueError:
            raise LabError("expected NAME=SIZE, as in batch=8 or image=8x3x224x224", f"--dim {text}") from None
    path = _output(output, file)
    _write(read_onnx(file, sizes, inputs), path, are_nodes=True)


@app.command()
def cudnn_log(
    file: Annotated[
        Path, typer.Argument(help="A log written with CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=FILE. It may be gzipped.")
    ],
    output: Output = None,
) -> None:
    """Make a suite of the layers in an API log of cuDNN 7, 8 or 9, from any program."""
    from layerlab.importers.cudnn.to_suite import read_cudnn_log

    path = _output(output, file.with_name(file.name.removesuffix(".gz")))
    _write(read_cudnn_log(file), path)


@app.command()
def error(
    file: Annotated[Path, typer.Argument(help="A file with the error's text, or - for standard input.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Also write the case to this suite.")] = None,
) -> None:
    """Print the case in the text of one of torch's cuDNN errors."""
    from layerlab.importers.cudnn.error_text import MAX_BYTES, read_error

    path, place = output and _output(output, file), "standard input" if str(file) == "-" else str(file)
    with sys.stdin.buffer if str(file) == "-" else file.open("rb") as source:
        content = source.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise LabError(f"it is over the limit of {units.size(MAX_BYTES)}; give only the part around the error", place)
    draft = read_error(content.decode(errors="replace"), place)
    for case in draft.entries:
        out.print(case.text)
    if path:
        _write(draft, path)
        return
    for case in draft.entries:
        step = f"It is invalid: {case.problem.message}." if case.problem else ""
        out.print(step or f"Next: layerlab triage {shlex.quote(case.text)} -s PYTHON", style="bold")


def _output(given: Path | None, source: Path) -> Path:
    """Returns the suite's path. It is checked before the import, so that a bad path does not waste a long run."""
    path = given or Path(f"{source.stem}-layers.yaml")
    if path.suffix.lower() not in YAML_SUFFIXES or path.is_dir():
        raise LabError("a suite is a file whose name ends in .yaml", str(path))
    if not given and path.exists():
        raise LabError(f"the file already exists. To replace it, give -o {shlex.quote(str(path))}", str(path))
    if not os.access(next(place for place in path.absolute().parents if place.exists()), os.W_OK):
        raise LabError("its folder cannot be written to", str(path))
    return path


def _write(draft: "Draft", path: Path, are_nodes: bool = False) -> None:
    draft.write(path)
    entries, name = draft.entries.values(), shlex.quote(str(path))
    for entry in entries:
        if entry.suspect or entry.case.problem:
            out.print(
                word("invalid" if entry.case.problem else "suspect") + f"{', '.join(entry.uses)}: {entry.case.text}"
            )
        for line in filter(None, [entry.suspect, entry.case.problem.message if entry.case.problem else None]):
            out.print(" " * WORD_WIDTH + line, style="dim")
    print_left_out(draft.left_out)
    calls = sum(entry.uses.total() for entry in entries)
    out.print(f"Wrote {name}: {units.count(len(entries), 'case')}, from {units.count(calls, 'call')}.", style="bold")
    if are_nodes:
        nodes = calls + draft.unseen.total()
        out.print(
            f"They cover {units.share(calls / nodes)} of the {nodes:,} nodes that compute from the model's inputs."
        )
    if draft.seconds:
        share = units.share(sum(entry.seconds for entry in entries) / draft.seconds)
        out.print(f"They cover {share} of the program's operator time.")
    has_suspects = any(entry.suspect for entry in entries)
    out.print(f"Next: layerlab run {name} -s PYTHON" if has_suspects else f"Next: layerlab compare OLD NEW {name}")
