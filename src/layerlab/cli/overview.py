"""Prints a summary of the report, for the commands that build it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from layerlab.cli import terminal
from layerlab.cli.terminal import out, word
from layerlab.util import units
from layerlab.util.exit_codes import NOTHING_ESTABLISHED
from layerlab.util.folder import Folder

if TYPE_CHECKING:
    from layerlab.report.model.views import View

MAX_LISTED = 12
MAX_REASONS = 3


def print_summary(folder: Folder, on_this_host: bool) -> int:
    """Prints the summary at the end of the workflow, and returns the exit code."""
    from layerlab.report.model.views import unfinished, views
    from layerlab.results.store import Store
    from layerlab.workflow.config import read_config

    found = views(read_config(folder), Store(folder.results))
    return print_views(found, folder, unfinished(found, on_this_host))


def print_views(views: "Sequence[View]", folder: Folder, unfinished: Sequence[str] = ()) -> int:
    """Prints each view, and returns the exit code: 3 if the report is empty or unfinished, else 0, findings or not."""
    for view in views:
        _print_view(view)
    build = folder.build.relative_to(Folder().root)
    out.print(f"\nThe report is {build}/site/index.html, and the asv history is {build}/asv/index.html.")
    if unfinished:
        out.print(f"It is incomplete: {'; '.join(unfinished)}.", style="bold red")
    return 0 if any(view.has_run for view in views) and not unfinished else NOTHING_ESTABLISHED


def _print_view(view: "View") -> None:
    from layerlab.report.model.hunts import Hunted
    from layerlab.report.model.summary import detail, left_out, left_out_of_suites
    from layerlab.report.site.building import rows

    out.print(f"\n{view.series.name}" + (f" on {view.machine}" if view.machine else ""), style="bold")
    listed = rows(view) if view.has_run else []
    for row in listed[:MAX_LISTED]:
        out.print(word(row.worst.verdict) + terminal.title(row.case_series.case))
        ranges = row.case_series.ranges if row.worst.metric == "status" else []
        where = ". ".join(map(str, ranges)) or f"{row.worst.old.stack} → {row.worst.new.stack}"
        for line in (where, detail(row.worst)):
            out.print(" " * terminal.WORD_WIDTH + line, style="dim")
    if len(listed) > MAX_LISTED:
        out.print(f"... and {len(listed) - MAX_LISTED:,} more in the report.")
    for reason, cases in left_out(view.findings)[:MAX_REASONS]:
        out.print(word("not_compared") + f"{units.count(len(cases), 'case')}, {reason}")
    terminal.print_left_out(left_out_of_suites(view.series.cases))
    if hunted := Hunted.of(view):
        out.print(hunted.sentence)
    for warning in view.warnings:
        out.print(f"warning: {warning}")
    out.print(view.sentence, style="bold")
