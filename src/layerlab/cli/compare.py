"""`layerlab compare`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.text import Text

from layerlab.cases.suite import DEFAULT_SUITE
from layerlab.cli import script_options, terminal
from layerlab.cli.terminal import (
    AgainOption,
    DeviceOption,
    MinCoverageOption,
    OfflineOption,
    StrictOption,
    TimeoutOption,
    out,
)
from layerlab.util.errors import LabError
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from layerlab.report.answers import Comparison

SUFFIXES = {".md": "markdown", ".xml": "junit", ".json": "json", ".csv": "csv"}


def compare(
    old: Annotated[
        str, typer.Argument(help="Before the upgrade: an interpreter, a stack, a stack file or a baseline.")
    ],
    new: Annotated[str, typer.Argument(help="After the upgrade: a Python interpreter, a stack or a stack file.")],
    cases: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[SCRIPT|CASE|SUITE...] | -- COMMAND",
            help=f"What to compare. By default, the suite '{DEFAULT_SUITE}'.",
        ),
    ] = None,
    format: Annotated[
        Literal["table", "markdown", "junit", "csv", "json"],
        typer.Option(case_sensitive=False, help="How to print the findings."),
    ] = "table",
    again: AgainOption = False,
    device: DeviceOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT_SECONDS,
    strict: StrictOption = False,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar="METRIC=SIZE",
            help="The smallest change to report, as in device_time=20%, memory=1.5x or values=off.",
        ),
    ] = None,
    accept: Annotated[
        Path | None,
        typer.Option(help="A file of regressions to let pass: a YAML list, or the JSON of an earlier compare."),
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help="Also write a .md, .xml, .json or .csv file. Repeatable."),
    ] = None,
    offline: OfflineOption = False,
    min_coverage: MinCoverageOption = None,
    packages: script_options.WithOption = None,
    steps: script_options.StepsOption = None,
    measure: script_options.MeasureOption = None,
    gpus: script_options.GpusOption = None,
    context: typer.Context = None,  # type: ignore[assignment]
    values_only: terminal.ValuesOnlyOption = False,
    budget: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="Spend at most this long on confirming. Findings left open are unclear."),
    ] = None,
    workers: terminal.WorkersOption = None,
    in_place: script_options.InPlaceOption = False,
) -> None:
    """Find what an upgrade breaks, slows or fixes. Exits with 1 on a new regression."""
    from layerlab import api

    files = {path: _format_of(path) for path in output or ()}
    with terminal.progress() as watch:
        comparison = api.compare(
            old,
            new,
            cases or DEFAULT_SUITE,
            again=again,
            thresholds=threshold or (),
            accept=accept,
            device=device,
            timeout=timeout,
            watch=watch,
            values_only=values_only,
            workers=workers,
            in_place=in_place,
            min_coverage=min_coverage,
            budget=budget,
            **script_options.given(context, packages, steps, measure, gpus),
        )
    if headline := comparison.headline(strict):
        style = "bold red" if comparison.exit_code(strict) else "bold"
        (out if format == "table" else terminal.err).print(headline, style=style)
    for entry in comparison.unused_accepted:
        terminal.err.print(f"warning: {entry.place}: no finding matches this entry of the --accept file")
    if format == "table":
        _print(comparison, arguments=["-s", old, "-s", new])
    else:
        print(comparison.format(format))
    for path, name in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(comparison.format(name) + "\n", "utf-8")
    raise typer.Exit(comparison.exit_code(strict))


def _print(comparison: "Comparison", arguments: list[str]) -> None:
    from layerlab.report.model import impact, programs
    from layerlab.report.model.summary import Summary, notable

    summary, shown = comparison.summary, notable(comparison.findings)
    terminal.print_findings(shown)
    for report in (report for report in programs.reports(comparison.findings) if report.values):
        out.print(report.case.short_name, style="bold")
        for name, text in report.rows.items():
            if name != "Values" or not any(finding.metric == "values" for finding in report.findings):
                out.print(Text(f"  {name}".ljust(terminal.WORD_WIDTH), "dim"), text, sep="")
    if worst := next((finding for finding in shown if finding.is_regression), None):
        out.print(f"To find out why: {shlex.join(['layerlab', 'triage', worst.case.text, *arguments])}")
    terminal.print_left_out(summary.left_out)
    for warning in comparison.warnings:
        out.print(f"warning: {warning}")
    for name, suite_findings in comparison.suites.items():
        out.print(f"{name}: {Summary.of(suite_findings, comparison.min_coverage).sentence}", style="bold")
        for line in impact.lines(suite_findings):
            out.print(f"  {line}")
    out.print(f"{comparison.old} → {comparison.new}: {summary.tally}.")
    for line in [] if comparison.suites else impact.lines(comparison.findings):
        out.print(line)
    out.print(summary.sentence, style="bold")


def _format_of(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise LabError(f"the file's name must end in one of {', '.join(SUFFIXES)}", str(path))
    return SUFFIXES[path.suffix.lower()]
