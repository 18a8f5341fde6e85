"""`layerlab compare`"""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from layerlab.cases.suite import load_cases, load_suites
from layerlab.cli import terminal
from layerlab.cli.terminal import AgainOption, DeviceOption, OfflineOption, StrictOption, TimeoutOption, out
from layerlab.errors import LabError
from layerlab.folder import Folder
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from layerlab.cases.case import Case
    from layerlab.verdicts.findings import Finding

DEFAULT_SUITE = "tour"
SUFFIXES = {".md": "markdown", ".xml": "junit", ".json": "json", ".csv": "csv"}


def compare(
    old: Annotated[str, typer.Argument(help="A stack, a stack file or a Python interpreter.")],
    new: Annotated[str, typer.Argument(help="The same, after the upgrade.")],
    cases: Annotated[
        list[str] | None,
        typer.Argument(metavar="[CASE|SUITE...]", help=f"By default, the suite '{DEFAULT_SUITE}'."),
    ] = None,
    format: Annotated[
        Literal["table", "markdown", "junit", "csv", "json"], typer.Option(case_sensitive=False)
    ] = "table",
    again: AgainOption = False,
    device: DeviceOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT_SECONDS,
    strict: StrictOption = False,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar="METRIC=SIZE", help="As in device_time=20%, memory=1.5x or first_call_time=off."),
    ] = None,
    accept: Annotated[
        Path | None, typer.Option(help="Findings that are no new regression: a list, or the JSON of an earlier run.")
    ] = None,
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", help="Also write a .md, .xml, .json or .csv file. Repeatable."),
    ] = None,
    offline: OfflineOption = False,
) -> None:
    """Find what an upgrade breaks, slows or fixes. Exits with 1 on a new regression."""
    from layerlab.lab import confirming, screening
    from layerlab.lab.bench import Bench, Options
    from layerlab.report.formats import FORMATS
    from layerlab.report.summary import Summary, same_stacks
    from layerlab.stacks.catalog import Catalog
    from layerlab.verdicts import accepted
    from layerlab.verdicts.metrics import with_thresholds

    folder, arguments = Folder(), list(dict.fromkeys(cases or [DEFAULT_SUITE]))
    catalog = Catalog(folder)
    wanted, stacks = load_cases(arguments, folder), [catalog.resolve_one(old), catalog.resolve_one(new)]
    catalog.resolve_all([old, new])  # refuses two different stacks of one name
    suites = load_suites(arguments, folder) if len(arguments) > 1 else {}
    files = {path: _format_of(path) for path in output or ()}
    entries = accepted.read_accepted(accept) if accept else []
    options = Options(device, timeout, with_thresholds(threshold or ()))
    with Bench(folder, options) as bench, terminal.progress() as watch:
        screening.screen(bench, wanted, bench.prepare(stacks), again, watch)
        confirming.confirm(bench, wanted, stacks, watch=watch)

    def judged(own: "list[Case]") -> "tuple[list[Finding], list[accepted.Accepted]]":
        return accepted.accept([finding for case in own for finding in bench.course(case, stacks).findings], entries)

    findings, unused = judged(wanted)
    by_suite, names = {name: judged(own)[0] for name, own in suites.items()}, [stack.name for stack in stacks]
    for warning in same_stacks(bench.course(wanted[0], stacks)):
        terminal.err.print(f"warning: {warning}")
    for entry in unused:
        terminal.err.print(f"warning: {entry.place}: this accepted finding was not found as it is described")
    if format == "table":
        _print(names, findings, by_suite, arguments=["-s", old, "-s", new])
    else:
        print(FORMATS[format](*names, findings, by_suite))
    for path, name in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(FORMATS[name](*names, findings, by_suite) + "\n", "utf-8")
    raise typer.Exit(Summary.of(findings).exit_code(strict))


def _print(
    names: list[str], findings: "list[Finding]", suites: "dict[str, list[Finding]]", arguments: list[str]
) -> None:
    from layerlab.report import impact
    from layerlab.report.summary import Summary, notable, warnings_of

    summary = Summary.of(findings)
    terminal.print_findings(notable(findings))
    if worst := next((finding for finding in notable(findings) if finding.is_regression), None):
        out.print(f"To find out why: {shlex.join(['layerlab', 'triage', worst.case.text, *arguments])}")
    terminal.print_left_out(summary.left_out)
    for warning in warnings_of(findings):
        out.print(f"warning: {warning}")
    for name, own in suites.items():
        out.print(f"{name}: {Summary.of(own).sentence}", style="bold")
        for line in impact.lines(own):
            out.print(f"  {line}")
    out.print(f"{names[0]} → {names[1]}: {summary.tally}.")
    for line in [] if suites else impact.lines(findings):
        out.print(line)
    out.print(summary.sentence, style="bold")


def _format_of(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise LabError(f"its name must end in one of {', '.join(SUFFIXES)}", str(path))
    return SUFFIXES[path.suffix.lower()]
