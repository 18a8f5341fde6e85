"""`layerlab hunt`"""

import contextlib
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from layerlab.cli import terminal
from layerlab.cli.terminal import DeviceOption, OfflineOption, TimeoutOption, err, out, word
from layerlab.triage.budget import HUNT_SECONDS, HUNT_TIMEOUT_SECONDS
from layerlab.util import units

if TYPE_CHECKING:
    from layerlab.hunt.record import FoundBug, Hunt


def hunt(
    stack: Annotated[
        list[str] | None,
        typer.Option(
            "--stack", "-s", help="A stack, a series or an interpreter; by default `python`. Repeatable, oldest first."
        ),
    ] = None,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", callback=terminal.check_seconds, help="How long to hunt.")
    ] = HUNT_SECONDS,
    seed: Annotated[
        int | None, typer.Option(min=0, help="The same seed gives the same cases. By default, one not yet used here.")
    ] = None,
    near: Annotated[
        list[str] | None, typer.Option(metavar="SUITE", help="Draw only variants of this suite's cases. Repeatable.")
    ] = None,
    ops: Annotated[
        list[str] | None, typer.Option(metavar="NAME,...", help="Draw only these ops, as in conv,sdpa,aten.sort.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="SUITE", help="Write the bugs to this suite file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the outcome as JSON.")] = False,
    device: DeviceOption = None,
    timeout: TimeoutOption = HUNT_TIMEOUT_SECONDS,
    offline: OfflineOption = False,
) -> None:
    """Run random cases until the time is up, and report the distinct bugs: confirmed, shrunk, regressions first."""
    from layerlab import api

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # treat a scheduler's SIGTERM as Ctrl-C
    with progress() as watch:
        outcome = api.hunt(
            stack or api.DEFAULT_STACK,
            budget=budget,
            seed=seed,
            near=near or (),
            ops=ops or (),
            output=output,
            device=device,
            timeout=timeout,
            watch=watch,
        )
    if as_json:
        print(outcome.model_dump_json())
    else:
        _print(outcome, output)
    raise typer.Exit(outcome.exit_code())


@contextlib.contextmanager
def progress() -> Iterator[Callable[["Hunt"], None]]:
    """Yields a callback that keeps one line up to date on a terminal, and otherwise prints it now and then."""
    from rich.live import Live

    shown = time.monotonic()

    def watch(hunt: "Hunt") -> None:
        nonlocal shown
        counts = {"case": hunt.tried, "kernel": len(hunt.kernels), "bug": len(hunt.bugs)}
        figures = ", ".join(units.count(number, noun) for noun, number in counts.items())
        line = f"{hunt.seconds:.0f} of {hunt.budget:g} s: {figures}"
        if err.is_terminal:
            live.start()
            live.update(line, refresh=True)
        elif time.monotonic() - shown > terminal.PLAIN_PROGRESS_SECONDS:
            shown = time.monotonic()
            err.print(line)

    live = Live(console=err, transient=True, auto_refresh=False)
    try:
        yield watch
    finally:
        live.stop()


def print_bug(bug: "FoundBug") -> None:
    margin = " " * terminal.WORD_WIDTH
    out.print(word(bug.word) + bug.case)
    out.print(margin + bug.message, style="dim")
    out.print(margin + "; ".join([bug.where, *bug.remarks]), style="dim")


def _print(hunt: "Hunt", output: Path | None) -> None:
    from layerlab.lab.own_errors import OwnErrors

    errors = OwnErrors(hunt.own_errors)
    regressions = [bug for bug in hunt.bugs if bug.is_regression]
    for heading, bugs in {"Regressions": regressions, "Other bugs": hunt.bugs[len(regressions) :]}.items():
        if bugs and regressions:
            out.print(heading, style="bold")
        for bug in bugs:
            with errors.guard("printing a bug"):
                print_bug(bug)
    for case in hunt.unconfirmed[: min(hunt.unconfirmed_failures, 5)]:
        out.print(word("unconfirmed") + case)
    for message, cases in hunt.own_errors.items():
        out.print(word("own_error") + message + (f", first on: {cases[0]}" if cases else ""))
    out.print(hunt.sentence, style="bold")
    if output and hunt.bugs:
        out.print(f"The bugs are in {output}.")
    for bug in hunt.new_bugs[:1]:
        out.print(f"For the blame, workarounds and a bug report: {bug.triage_command(list(hunt.stacks))}")
