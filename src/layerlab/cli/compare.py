"""`layerlab compare`"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from layerlab.cases.suite import load_cases
from layerlab.cli import terminal
from layerlab.cli.terminal import AgainOption, DeviceOption, StrictOption, TimeoutOption, out
from layerlab.errors import LabError
from layerlab.folder import Folder
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from layerlab.stacks.catalog import Catalog
    from layerlab.stacks.model import Stack

DEFAULT_SUITE = "tour"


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
) -> None:
    """Find what an upgrade breaks, slows or fixes. Exits with 1 on a new regression."""
    from layerlab.lab import confirming, screening
    from layerlab.lab.bench import Bench, Options
    from layerlab.report.formats import FORMATS
    from layerlab.report.summary import Summary, notable, warnings_of
    from layerlab.stacks.catalog import Catalog

    folder = Folder()
    catalog = Catalog(folder)
    wanted, stacks = load_cases(cases or [DEFAULT_SUITE], folder), [_one(catalog, old), _one(catalog, new)]
    catalog.resolve_all([old, new])  # refuses two different stacks of one name
    with Bench(folder, Options(device, timeout)) as bench, terminal.progress() as watch:
        screening.screen(bench, wanted, bench.prepare(stacks), again, watch)
        confirming.confirm(bench, wanted, stacks, watch=watch)
    findings = [finding for case in wanted for finding in bench.course(case, stacks).findings]

    summary = Summary.of(findings)
    if len({target.probe.fingerprint for target in bench.targets.values()}) == 1 and not bench.refused:
        terminal.err.print(f"warning: {old} and {new} are the same stack, and share their results")
    if format == "table":
        terminal.print_findings(notable(findings))
        for warning in warnings_of(findings):
            out.print(f"warning: {warning}")
        out.print(f"{stacks[0].name} → {stacks[1].name}: {summary.tally}.")
        out.print(summary.sentence, style="bold")
    else:
        print(FORMATS[format](stacks[0].name, stacks[1].name, findings))
    compared = summary.cases - summary.not_compared - summary.only_built
    raise typer.Exit(terminal.exit_code(summary.regressions > 0, compared, summary.cases, strict))


def _one(catalog: "Catalog", argument: str) -> "Stack":
    first, *others = catalog.resolve(argument)
    if others:
        raise LabError(f"'{argument}' is a series. Name one of its stacks, such as {first.name}, or use `layerlab run`")
    return first
