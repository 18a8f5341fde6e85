"""`layerlab step`: what the workflow's rules call."""

import logging
import os
import signal
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from layerlab.cli import terminal
from layerlab.cli.overview import print_summary
from layerlab.triage.budget import HUNT_TIMEOUT_SECONDS
from layerlab.util.child_processes import die_with_parent
from layerlab.util.files import write_whole
from layerlab.util.folder import Folder

if TYPE_CHECKING:
    from layerlab.hunt.record import Hunt
    from layerlab.workflow.steps import Steps

app = typer.Typer()


@app.callback()
def step(workflow: int | None = None) -> None:
    """Run one step of the workflow. --workflow is Snakemake's process id; the step exits when Snakemake does."""
    if workflow:
        die_with_parent()
        if not Path(f"/proc/{workflow}").exists():
            raise typer.Abort


@app.command()
def stack(slug: str) -> None:
    _steps().prepare_stack(slug)


@app.command()
def shard(series: str, number: int) -> None:
    _announce(f"{series}: running and checking the cases" + (f", part {number + 1}" if number else ""))
    with terminal.progress() as watch:
        _steps().run_shard(series, number, watch)


@app.command()
def hunt(series: str, seed: int) -> None:
    from layerlab.lab.bench import Bench
    from layerlab.workflow import hunting

    _announce(f"{series}: hunting with seed {seed}")
    steps = _steps()
    named = steps.named(series)
    options = replace(named.options, timeout=HUNT_TIMEOUT_SECONDS)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Bench(steps.folder, options, steps.store) as bench, terminal.progress() as watch:

        def show(hunt: "Hunt") -> None:
            watch(f"seconds of the hunt with seed {seed}", int(min(hunt.seconds, hunt.budget)), int(hunt.budget))

        hunting.run(bench, named, seed, show)


@app.command()
def confirm(series: str) -> None:
    _announce(f"{series}: confirming what seems to have changed")
    with terminal.progress() as watch:
        _steps().confirm(series, watch)


@app.command()
def triage(series: str) -> None:
    from layerlab.lab.bench import Bench
    from layerlab.workflow import backlog

    steps = _steps()
    named = steps.named(series)
    with Bench(steps.folder, named.options, steps.store).for_cases(named.cases) as bench:
        backlog.work_off(bench, named)


@app.command()
def site() -> None:
    from layerlab.report import freshness
    from layerlab.report.model.views import views
    from layerlab.report.site.building import build_site

    steps = _steps()
    _announce("Building the report and the asv history")
    state = freshness.state(steps)
    build_site(views(steps.configured, steps.store), steps.folder)
    write_whole(steps.folder.root / freshness.PAGES_MARKER, state)


@app.command()
def asv() -> None:
    from layerlab.report.publishing import publish_history

    publish_history(Folder())


@app.command()
def summary() -> None:
    from layerlab.workflow.config import choose, on_cluster, read_config

    if not terminal.relayed("on_cluster", on_cluster()):  # otherwise `layerlab report` prints the summary
        if why := choose(read_config(Folder()))[1]:
            terminal.err.print(f"warning: {why}")
        raise typer.Exit(print_summary(Folder(), on_this_host=not on_cluster()))


def _announce(stage: str) -> None:
    """Logs the stage under `layerlab report` only. Snakemake, run directly, already prints each job."""
    if terminal.RELAY_VARIABLE in os.environ:
        logging.getLogger(__name__).info("%s", stage)


def _steps() -> "Steps":
    from layerlab.workflow.steps import Steps

    return Steps(Folder())
