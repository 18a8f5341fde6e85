"""`layerlab run`"""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from layerlab.cli import script_options, terminal
from layerlab.cli.terminal import (
    AgainOption,
    DeviceOption,
    MinCoverageOption,
    OfflineOption,
    StrictOption,
    TimeoutOption,
    out,
    word,
)
from layerlab.util import units
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from layerlab.results.records import Result
    from layerlab.verdicts.model import Side
    from layerlab.verdicts.series import CaseSeries


def run(
    cases: Annotated[
        list[str],
        typer.Argument(
            metavar="SCRIPT|CASE|SUITE... [-- ARGS] | -- COMMAND",
            help="A script, a notebook, a case written as text, a suite file or a suite's name; or any command.",
        ),
    ],
    stack: Annotated[
        list[str] | None,
        typer.Option(
            "--stack",
            "-s",
            help="A stack, a series, a stack file, torch==VERSION or an interpreter; by default `python`. Repeatable.",
        ),
    ] = None,
    again: AgainOption = False,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Run invalid cases too, to see how each stack reacts.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each result as a line of JSON.")] = False,
    device: DeviceOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT_SECONDS,
    strict: StrictOption = False,
    offline: OfflineOption = False,
    min_coverage: MinCoverageOption = None,
    packages: script_options.WithOption = None,
    steps: script_options.StepsOption = None,
    measure: script_options.MeasureOption = None,
    gpus: script_options.GpusOption = None,
    context: typer.Context = None,  # type: ignore[assignment]
    values_only: terminal.ValuesOnlyOption = False,
    workers: terminal.WorkersOption = None,
    in_place: script_options.InPlaceOption = False,
    save_baseline: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Save a program's run, to compare with after this stack is upgraded or gone."
        ),
    ] = None,
) -> None:
    """Run a script or cases on stacks, check every value, and show which stack broke each and which fixed it."""
    from layerlab import api
    from layerlab.report.model.summary import left_out_of_suites, warnings

    with terminal.progress() as watch:
        results = api.run(
            cases,
            stack or api.DEFAULT_STACK,
            again=again,
            anyway=anyway,
            device=device,
            timeout=timeout,
            watch=watch,
            values_only=values_only,
            workers=workers,
            in_place=in_place,
            min_coverage=min_coverage,
            save_baseline=save_baseline,
            on_result=(lambda result: print(json.dumps(result.as_dict()), flush=True)) if as_json else None,
            **script_options.given(context, packages, steps, measure, gpus),
        )
    terminal.print_reason(results.reason(strict), terminal.err if as_json else out)
    if not stack and any(result.is_lost for result in results):
        terminal.err.print("No stack was named, so this was the `python` on the PATH. Name another with -s.")
    for case_series in [] if as_json else results.series:
        _print_case_series(case_series)
    terminal.print_left_out(
        left_out_of_suites(case_series.case for case_series in results.series), terminal.err if as_json else out
    )
    for warning in warnings(results.series):
        terminal.err.print(f"warning: {warning}")
    if not as_json:
        out.print(results.sentence)
    if results.baseline:
        (terminal.err if as_json else out).print(results.baseline.sentence, style="bold")
    raise typer.Exit(results.exit_code(strict))


def _print_case_series(case_series: "CaseSeries") -> None:
    from layerlab.report.model.summary import detail, words
    from layerlab.verdicts.known import known_failure

    out.print(terminal.title(case_series.case), style="bold")
    if case_series.case.suspect:
        out.print("  ", word("suspect", 8), case_series.case.suspect, sep="")
    if problem := case_series.case.problem or case_series.case.ignored:
        out.print(
            "  ",
            word("invalid", 8),
            (f"{problem.place}: " if problem.place else "") + problem.message,
            sep="",
        )
    if case_series.case.problem:
        return
    width = max(len(side.stack) for side in case_series.sides) + 2
    for side in case_series.sides:
        out.print(
            f"  {side.stack:{width}}", word(side.history.word if side.history else "skipped"), _evidence(side), sep=""
        )
        if side.history and side.history.result.program:
            _print_program(side.history.result, " " * (width + 2))
        if known := known_failure(case_series.case, side.history):
            out.print(f"  {'':{width}}", word("known"), str(known), sep="")
    if len(case_series.ran) > 1 and not case_series.case.ignored:
        for failing in case_series.ranges:
            out.print(f"  → {failing}")
        for finding in case_series.findings:
            if finding.change and not finding.need:
                out.print(f"  → {words(finding.verdict)} in {finding.new.stack}: {detail(finding)}")


def _print_program(result: "Result", margin: str) -> None:
    from layerlab.report.model.summary import program_figures

    terminal.print_culprits(result.culprits, margin)
    if result.failed and result.coverage:
        out.print(margin, word("checked"), program_figures(result), sep="")
    for note in result.notes:
        out.print(margin, word("note"), note, sep="")
    terminal.print_output(result, margin)


def _evidence(side: "Side") -> str:
    from layerlab.report.model.summary import build_figures, program_figures
    from layerlab.verdicts.findings import failure_place

    if side.history is None:
        return side.absence.partition("\n")[0]
    history, result = side.history, side.history.result
    built = [build_figures(result.build)] if result.build and result.build.passed else []
    if result.status != "pass":
        rate = f"{len(history.failures)} of {len(history.runs)} runs: {result.status} " if history.is_flaky else ""
        phase = f"{place}: " if (place := failure_place(result).strip()) else ""
        if result.status == "wrong" and result.culprits and all(culprit.is_unwritten for culprit in result.culprits):
            return f"{rate}it ran to its end, but used memory that was never written"
        if result.status == "wrong" and result.culprits:
            return f"{rate}it ran to its end, but {units.count(len(result.culprits), 'call')} gave wrong values"
        return "; ".join([rate + phase + result.message.partition("\n")[0], *built])
    if result.program:
        return "; ".join([program_figures(result), *(result.timing.disturbed if result.timing else ())])
    figures = [
        "" if result.device_time is None else units.seconds(result.device_time),
        "" if result.peak_memory is None else units.size(result.peak_memory),
        result.backend,
    ]
    built += [f"compared with {' and '.join(result.references)}"] if result.references_to_show else []
    return "; ".join(
        [", ".join(filter(None, figures)), *built, *result.notes, *(result.timing.disturbed if result.timing else ())]
    )
