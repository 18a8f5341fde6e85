"""`layerlab report`"""

from pathlib import Path
from typing import Annotated

import typer

from layerlab.cli import relay
from layerlab.cli.overview import print_summary, print_views
from layerlab.cli.terminal import OfflineOption, err
from layerlab.util import extras
from layerlab.util.errors import LabError, suggest
from layerlab.util.files import require_space
from layerlab.util.folder import Folder


def report(
    cores: Annotated[
        int | None, typer.Option(min=1, help="How many CPU cores Snakemake may use. By default, all.")
    ] = None,
    stored: Annotated[bool, typer.Option("--stored", help="Run nothing; build the report from results/.")] = False,
    offline: OfflineOption = False,
    profile: Annotated[str | None, typer.Option(help="A Snakemake profile: slurm, or a folder.")] = None,
) -> None:
    """Run the suites in lab.yaml on their stacks, then build the HTML report and the asv history."""
    from layerlab.workflow.config import choose, on_cluster, read_config

    folder = Folder()
    if not (folder.config if stored else folder.root / "Snakefile").exists():
        raise LabError("this is not a lab folder. Make it one with `layerlab init`", str(folder.root))
    if stored:
        from layerlab.report.publishing import publish

        raise typer.Exit(print_views(publish(folder), folder))
    if (why := choose(read_config(folder))[1]) and not profile:
        err.print(f"warning: {why}")
    require_space(folder.root)
    words = ["--profile", str(_profile(profile, folder))] if profile else []
    words += ["--cores", str(cores or "all")] if cores or not profile else []
    if relay.run_snakemake(words, folder, show_all=profile is not None):
        raise LabError("the workflow failed; see the end of this log. Finished results are stored", relay.WORKFLOW_LOG)
    raise typer.Exit(print_summary(folder, on_this_host=not on_cluster()))


def _profile(name: str, folder: Folder) -> Path:
    found = {path.name: path for place in folder.search_path("profiles")[::-1] for path in place.glob("*/")}
    path = found.get(name, Path(name))
    if not path.is_dir():
        raise LabError(f"there is no such profile. {suggest(name, found)}", f"--profile {name}")
    if path.name == "slurm":
        extras.require("snakemake-executor-plugin-slurm", "submitting jobs to Slurm", f"--profile {name}")
    return path
