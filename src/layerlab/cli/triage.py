"""`layerlab triage`"""

import signal
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.text import Text

from layerlab.cli import script_options, terminal
from layerlab.cli.terminal import DeviceOption, OfflineOption, TimeoutOption, out, word
from layerlab.triage.budget import DEFAULT_SECONDS
from layerlab.util import units
from layerlab.util.exit_codes import FOUND, INTERRUPTED, NOTHING_ESTABLISHED
from layerlab.util.folder import Folder
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from layerlab.triage.outcome import Outcome

HEADING_WIDTH = 13


def triage(
    case: Annotated[
        str,
        typer.Argument(
            metavar="SCRIPT|CASE | -- COMMAND",
            help="A script, a notebook, a case written as text, or a suite that holds one case; or any command.",
        ),
    ],
    stack: Annotated[
        list[str] | None,
        typer.Option(
            "--stack", "-s", help="A stack, a series, a stack file or a Python interpreter. Repeatable, oldest first."
        ),
    ] = None,
    try_cudnn: Annotated[
        bool,
        typer.Option(
            "--try-cudnn", help="Download other cuDNN releases, and try each with the stack's torch. Takes one stack."
        ),
    ] = False,
    every_version: Annotated[
        bool, typer.Option("--every-version", help="Run every stack, instead of bisecting.")
    ] = False,
    metric: Annotated[
        Literal[
            "status", "values", "device_time", "host_time", "first_call_time", "build_time", "memory", "memory_growth"
        ]
        | None,
        typer.Option(
            case_sensitive=False,
            help="What to triage. By default changed values or a failure, or else the largest regression.",
        ),
    ] = None,
    budget: Annotated[
        float, typer.Option(callback=terminal.check_seconds, help="Seconds that the whole triage may take.")
    ] = DEFAULT_SECONDS,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
    device: DeviceOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT_SECONDS,
    offline: OfflineOption = False,
    packages: script_options.WithOption = None,
    steps: script_options.StepsOption = None,
    measure: script_options.MeasureOption = None,
    gpus: script_options.GpusOption = None,
    context: typer.Context = None,  # type: ignore[assignment]
    in_place: script_options.InPlaceOption = False,
) -> None:
    """Find what is to blame, which versions are affected, a minimal case and workarounds; write a bug report."""
    from layerlab import api

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # treat a scheduler's SIGTERM as Ctrl-C
    with terminal.progress():
        outcome = api.triage(
            case,
            stack or (),
            budget=budget,
            metric=metric,
            every_version=every_version,
            try_cudnn=try_cudnn,
            device=device,
            timeout=timeout,
            in_place=in_place,
            **script_options.given(context, packages, steps, measure, gpus),
        )
    if as_json:
        print(outcome.model_dump_json())
    else:
        _print(outcome)
    codes = {"not_reproduced": 0, "unknown": FOUND if outcome.bad else NOTHING_ESTABLISHED}
    raise typer.Exit(INTERRUPTED if outcome.interrupted else codes.get(outcome.blame, FOUND))


def _print(outcome: "Outcome") -> None:
    from layerlab.triage import wording

    out.print(outcome.case, style="bold")
    if outcome.symptom:
        rate = f", in {outcome.failure_rate}" if outcome.failure_rate else ""
        _section("Seen", f"on {outcome.bad}{rate}: {outcome.symptom}")
    _section("Where", outcome.place)
    _section("Culprit", *(line for culprit in outcome.culprits[:1] for line in wording.culprit_lines(culprit)))
    _section("Also", *(f"{culprit.op}, {culprit.where}" for culprit in outcome.culprits[1:]))
    _section("Blame", Text.assemble((wording.blame(outcome), "bold"), f". {outcome.evidence}"))
    rows = wording.version_rows(outcome)
    width = max((len(stack) for stack, _, _ in rows), default=0)
    table = [Text(f"{stack:{width}}  ") + word(state, 12) + detail for stack, state, detail in rows]
    _section("Versions", *(Text(bad_range, "bold") for bad_range in wording.ranges(outcome)), *table)
    for first, *more in wording.blamed_packages(outcome):
        _section("Package", Text(first, "bold"), *more)
    _section("Changed", "" if outcome.minimal else wording.packages(outcome))
    _section("Nodes", *wording.reduction_lines(outcome))
    _section("Minimal", *(line or " " for line in wording.graph_code(outcome).splitlines()))
    if outcome.minimal:
        rate = f"fails in {outcome.minimal_rate}" if outcome.minimal_rate else ""
        _section("Minimal", Text(outcome.minimal, "bold"), rate)
        _section("Passes", outcome.neighbour)
        _section("Matters", "; ".join(outcome.matters))
        _section("Not needed", "; ".join(outcome.not_needed))
    if outcome.bad:
        lines: list[str | Text] = [wording.baseline(outcome) if outcome.workarounds else "None was found."]
        for workaround in outcome.workarounds:
            remarks = wording.remarks(workaround, outcome.baseline)
            lines.append(Text(workaround.change, "bold") + (remarks and f": {remarks}"))
            lines += [f"    {line}" for line in workaround.line.splitlines()]
        _section("Workarounds", *lines)
        _section("No help", "; ".join(outcome.did_not_help))
    if outcome.bundle:
        _section("Bundle", outcome.bundle.removeprefix(f"{Folder().root}/"), wording.proofs(outcome))
    _section("Notes", *outcome.notes)
    if outcome.left:
        _section(
            "Left to do", *outcome.left, "To continue, run the same command again, with a larger --budget if needed."
        )
    if outcome.seconds:
        stages = ", ".join(f"{stage} {seconds:.0f}" for stage, seconds in outcome.seconds.items())
        _section("Took", f"{units.seconds(sum(outcome.seconds.values()))} ({stages})")


def _section(heading: str, *lines: str | Text | None) -> None:
    for number, line in enumerate(filter(None, lines)):
        out.print(Text(("" if number else heading).ljust(HEADING_WIDTH), "dim"), line, sep="")
