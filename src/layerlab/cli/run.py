"""`layerlab run`"""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from layerlab.cli import terminal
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
    from layerlab.verdicts.findings import Side
    from layerlab.verdicts.series import CaseSeries


def run(
    cases: Annotated[
        list[str],
        typer.Argument(metavar="CASE|SUITE...", help="A case written as text, a suite file or a suite's name."),
    ],
    stack: Annotated[
        list[str],
        typer.Option("--stack", "-s", help="A stack, a series, a stack file or a Python interpreter. Repeatable."),
    ],
    again: AgainOption = False,
    anyway: Annotated[
        bool, typer.Option("--anyway", help="Run invalid cases too, to see how each stack reacts.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print each result as a line of JSON.")] = False,
    device: DeviceOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT_SECONDS,
    strict: StrictOption = False,
    offline: OfflineOption = False,
    min_coverage: MinCoverageOption = 0,
) -> None:
    """Run cases on stacks, and show which stack broke each case and which fixed it."""
    from layerlab import api
    from layerlab.report.model.summary import lacking, warnings

    with terminal.progress() as watch:
        results = api.run(
            cases,
            stack,
            again=again,
            anyway=anyway,
            device=device,
            timeout=timeout,
            watch=watch,
            on_result=(lambda result: print(json.dumps(result.as_dict()), flush=True)) if as_json else None,
        )
    for course in [] if as_json else results.series:
        _print_course(course)
    terminal.print_left_out(lacking(course.case for course in results.series), terminal.err if as_json else out)
    for warning in filter(None, [*warnings(results.series), results.shortfalls.strip() if as_json else None]):
        terminal.err.print(f"warning: {warning}")
    if not as_json:
        out.print(results.sentence)
    terminal.warn_of_coverage(results.coverage, min_coverage)
    raise typer.Exit(results.exit_code(strict, min_coverage))


def _print_course(course: "CaseSeries") -> None:
    from layerlab.verdicts.known import known_failure

    out.print(terminal.title(course.case), style="bold")
    if course.case.suspect:
        out.print("  ", word("suspect", 8), course.case.suspect, sep="")
    if problem := course.case.problem or course.case.ignored:
        out.print(
            "  ",
            word("invalid", 8),
            (f"{problem.place}: " if problem.place else "") + problem.message,
            sep="",
        )
    if course.case.problem:
        return
    width = max(len(side.stack) for side in course.sides) + 2
    for side in course.sides:
        out.print(
            f"  {side.stack:{width}}", word(side.history.word if side.history else "skipped"), _evidence(side), sep=""
        )
        if known := known_failure(course.case, side.history):
            out.print(f"  {'':{width}}", word("known"), str(known), sep="")
    if len(course.ran) > 1 and not course.case.ignored:
        for failing in course.ranges:
            out.print(f"  → {failing}")


def _evidence(side: "Side") -> str:
    from layerlab.report.model.summary import build_figures

    if side.history is None:
        return side.absence.partition("\n")[0]
    history, result = side.history, side.history.result
    built = [build_figures(result.build)] if result.build and result.build.passed else []
    if result.status != "pass":
        rate = f"{len(history.failures)} of {len(history.runs)} runs: {result.status} " if history.is_flaky else ""
        phase = "" if result.status in ("wrong", "skipped", "invalid") else f"in {result.phase}: "
        return "; ".join([rate + phase + result.message.partition("\n")[0], *built])
    figures = [
        units.seconds(result.device_time or 0),
        units.size(result.peak_memory or 0),
        result.backend or "",
    ]
    built += [f"compared with {' and '.join(result.references)}"] * bool(result.references_to_show)
    return "; ".join([", ".join(figures), *built, *result.notes, *(result.timing.disturbed if result.timing else ())])
