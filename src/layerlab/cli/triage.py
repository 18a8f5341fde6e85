"""`layerlab triage`"""

import signal
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.text import Text

from layerlab import units
from layerlab.cases.suite import load_cases
from layerlab.cli import terminal
from layerlab.cli.terminal import INTERRUPTED, DeviceOption, OfflineOption, TimeoutOption, out, word
from layerlab.errors import LabError
from layerlab.folder import Folder
from layerlab.triage.budget import DEFAULT_SECONDS
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from layerlab.lab.bench import Bench
    from layerlab.stacks.model import Stack
    from layerlab.triage.outcome import Outcome

HEADING_WIDTH = 13


def triage(
    case: Annotated[str, typer.Argument(help="A text form, or a suite that holds one case.")],
    stack: Annotated[
        list[str] | None,
        typer.Option(
            "--stack", "-s", help="A stack, a series, a stack file or a Python interpreter. The oldest first."
        ),
    ] = None,
    try_cudnn: Annotated[
        bool, typer.Option("--try-cudnn", help="Fetch other cuDNN releases, and try them under the one stack's torch.")
    ] = False,
    every_version: Annotated[
        bool, typer.Option("--every-version", help="Run every stack, instead of inferring from neighbours.")
    ] = False,
    metric: Annotated[
        Literal["status", "device_time", "host_time", "first_call_time", "build_time", "memory"] | None,
        typer.Option(case_sensitive=False, help="By default, a failure, or else the largest regression."),
    ] = None,
    budget: Annotated[
        float, typer.Option(callback=terminal.check_seconds, help="Seconds that the whole triage may take.")
    ] = DEFAULT_SECONDS,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
    device: DeviceOption = None,
    timeout: TimeoutOption = DEFAULT_TIMEOUT_SECONDS,
    offline: OfflineOption = False,
) -> None:
    """Find the blame, the version range, a minimal case and workarounds, and write a bug report."""
    from layerlab.lab.bench import Bench, Options
    from layerlab.stacks.catalog import Catalog
    from layerlab.triage import stages

    folder = Folder()
    wanted, *others = load_cases([case], folder)
    if others:
        raise LabError(f"it holds {len(others) + 1:,} cases. Give one in its text form, such as '{wanted.text}'", case)
    stacks = Catalog(folder).resolve_all(stack or [])
    if not stacks and not wanted.problem:
        raise LabError("the case is valid, so it must be run. Name a stack, a series or your Python with -s")
    if try_cudnn and len(stacks) > 1:
        raise LabError(f"--try-cudnn takes one stack, not {len(stacks)}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's time limit
    with Bench(folder, Options(device, timeout)) as bench:
        own = stacks[0].name if try_cudnn and not wanted.problem else None
        stacks = _with_cudnn_releases(bench, stacks[0]) if own else stacks
        outcome = stages.triage(bench, wanted, stacks, stages.Wishes(budget, metric, every_version, own))
    if as_json:
        print(outcome.model_dump_json())
    else:
        _print(outcome)
    codes = {"not_reproduced": 0, "unknown": terminal.FOUND if outcome.bad else terminal.NOTHING_ESTABLISHED}
    raise typer.Exit(INTERRUPTED if outcome.interrupted else codes.get(outcome.blame, terminal.FOUND))


def _with_cudnn_releases(bench: "Bench", stack: "Stack") -> list["Stack"]:
    from layerlab.stacks import swaps

    targets = bench.prepare([stack])
    return swaps.with_releases(stack, targets[0].probe, bench.folder) if targets else [stack]


def _print(outcome: "Outcome") -> None:
    from layerlab.triage import wording

    out.print(outcome.case, style="bold")
    if outcome.symptom:
        rate = f", in {outcome.failure_rate}" if outcome.failure_rate else ""
        _section("Seen", f"on {outcome.bad}{rate}: {outcome.symptom}")
    _section("Blame", Text.assemble((wording.blame(outcome), "bold"), f". {outcome.evidence}"))
    rows = wording.version_rows(outcome)
    width = max((len(stack) for stack, _, _ in rows), default=0)
    table = [Text(f"{stack:{width}}  ") + word(state, 12) + detail for stack, state, detail in rows]
    _section("Versions", *(Text(str(one), "bold") for one in outcome.ranges if len(rows) > 1), *table)
    if outcome.minimal:
        rate = f"fails in {outcome.minimal_rate}" if outcome.minimal_rate else ""
        _section("Minimal", Text(outcome.minimal, "bold"), rate)
        _section("Passes", outcome.neighbour)
        _section("Matters", "; ".join(outcome.matters))
        _section("Not needed", "; ".join(outcome.not_needed))
    if outcome.bad:
        lines: list[str | Text] = [wording.baseline(outcome) if outcome.workarounds else "None was found."]
        for one in outcome.workarounds:
            lines.append(Text(one.change, "bold") + ": " + "; ".join([wording.cost(one, outcome.baseline), *one.notes]))
            lines += [f"    {line}" for line in one.line.splitlines()]
        _section("Workarounds", *lines)
        _section("No help", "; ".join(outcome.did_not_help))
    if outcome.bundle:
        _section("Bundle", outcome.bundle.removeprefix(f"{Folder().root}/"), wording.proofs(outcome))
    _section("Notes", *outcome.notes)
    if outcome.left:
        _section("Left to do", *outcome.left, "Run it again, with a larger --budget if need be, to go on from here.")
    if outcome.seconds:
        stages = ", ".join(f"{stage} {seconds:.0f}" for stage, seconds in outcome.seconds.items())
        _section("Took", f"{units.seconds(sum(outcome.seconds.values()))} ({stages})")


def _section(heading: str, *lines: str | Text | None) -> None:
    for number, line in enumerate(filter(None, lines)):
        out.print(Text(("" if number else heading).ljust(HEADING_WIDTH), "dim"), line, sep="")
