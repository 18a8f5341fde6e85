"""`layerlab step`: what the workflow's rules call."""

from typing import TYPE_CHECKING

import typer

from layerlab import units
from layerlab.cli import terminal
from layerlab.cli.terminal import out, word
from layerlab.folder import Folder

if TYPE_CHECKING:
    from layerlab.lab.steps import Steps
    from layerlab.report.views import View

app = typer.Typer()

MAX_LISTED = 12
MAX_REASONS = 3


@app.command()
def stack(slug: str) -> None:
    _steps().prepare_stack(slug)


@app.command()
def shard(series: str, number: int) -> None:
    with terminal.progress() as watch:
        _steps().run_shard(series, number, watch)


@app.command()
def confirm(series: str) -> None:
    with terminal.progress() as watch:
        _steps().confirm(series, watch)


@app.command()
def triage(series: str) -> None:
    from layerlab.lab.bench import Bench
    from layerlab.triage import backlog

    steps = _steps()
    named = steps.named(series)
    with Bench(steps.folder, named.options, steps.store) as bench:
        backlog.work_off(bench, named)


@app.command()
def site() -> None:
    from layerlab.report import pages
    from layerlab.report.site import build_site
    from layerlab.report.views import views

    steps = _steps()
    state = pages.state(steps)
    build_site(views(steps.configured, steps.store), steps.folder)
    (steps.folder.root / pages.PAGES_MARKER).write_text(state)


@app.command()
def summary() -> None:
    """Findings are data and give exit status 0; a run that established nothing does not."""
    from layerlab.report.views import views

    steps = _steps()
    found = views(steps.configured, steps.store)
    for view in found:
        _print_view(view)
    out.print("\nThe report is build/site/index.html. For the asv history, run `asv preview`.")
    raise typer.Exit(0 if any(view.has_run for view in found) else terminal.NOTHING_ESTABLISHED)


def _print_view(view: "View") -> None:
    from layerlab.report.site import rows
    from layerlab.report.summary import detail, lacking, left_out

    out.print(f"\n{view.series.name}" + (f" on {view.machine}" if view.machine else ""), style="bold")
    listed = rows(view) if view.has_run else []
    for row in listed[:MAX_LISTED]:
        out.print(word(row.worst.verdict) + terminal.title(row.course.case))
        where = "; ".join(map(str, row.course.ranges)) or f"{row.worst.old.stack} → {row.worst.new.stack}"
        for line in (where, detail(row.worst)):
            out.print(" " * terminal.WORD_WIDTH + line, style="dim")
    if len(listed) > MAX_LISTED:
        out.print(f"... and {len(listed) - MAX_LISTED:,} more in the report.")
    for reason, cases in left_out(view.findings)[:MAX_REASONS]:
        out.print(word("not_compared") + f"{units.count(len(cases), 'case')}, {reason}")
    terminal.print_left_out(lacking(view.series.cases))
    for warning in view.warnings:
        out.print(f"warning: {warning}")
    out.print(view.sentence, style="bold")


def _steps() -> "Steps":
    from layerlab.lab.steps import Steps

    return Steps(Folder())
