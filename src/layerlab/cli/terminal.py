"""What the commands share: exit codes, options and printing. Nothing printed is read as markup."""

import contextlib
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from rich.console import Console
from rich.text import Text

from layerlab.folder import OFFLINE_VARIABLE

if TYPE_CHECKING:
    from layerlab.cases.case import Case
    from layerlab.verdicts.findings import Finding

FOUND, BAD_USAGE, NOTHING_ESTABLISHED = 1, 2, 3
PLAIN_PROGRESS_SECONDS = 10
WORD_WIDTH = 14

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_STYLES = {
    **dict.fromkeys(["pass", "good", "good?", "valid", "fixed", "faster", "less_memory"], "green"),
    **dict.fromkeys(["skipped", "unclear", "unsupported", "still_failing", "known", "passed over"], "yellow"),
    **dict.fromkeys(["not_run", "not run", "not_compared", "left_out"], "yellow"),
}


def check_seconds(seconds: float) -> float:
    if not 0 < seconds <= 1e6:
        raise typer.BadParameter("must be above 0 and at most 1e6")
    return seconds


def _go_offline(is_given: bool) -> bool:
    if is_given:
        os.environ[OFFLINE_VARIABLE] = "1"  # which the workflow's jobs inherit
    return is_given


OfflineOption = Annotated[
    bool, typer.Option("--offline", callback=_go_offline, help="Build no stack; print the command that would.")
]
DeviceOption = Annotated[
    Literal["cpu", "cuda"] | None,
    typer.Option(case_sensitive=False, help="By default, a CUDA stack runs on the GPU and any other on the CPU."),
]
TimeoutOption = Annotated[
    float, typer.Option(callback=check_seconds, help="Seconds that each phase of a case may take.")
]
AgainOption = Annotated[bool, typer.Option("--again", help="Run even what already has a result.")]
StrictOption = Annotated[bool, typer.Option("--strict", help="Exit with 3 if any case could not be run.")]


def word(name: str, width: int = WORD_WIDTH) -> Text:
    return Text(name.replace("_", " ").ljust(width), _STYLES.get(name, "bold red"))


def title(case: "Case") -> str:
    return f"{case.name}: {case.text}" if case.name else case.text


def complain(message: str) -> None:
    err.print(Text.assemble(("error: ", "bold red"), message))


def print_findings(findings: "Sequence[Finding]") -> None:
    from layerlab.report.summary import detail

    for finding in findings:
        out.print(word(finding.verdict) + title(finding.case))
        out.print(" " * WORD_WIDTH + detail(finding), style="dim")


def print_left_out(lines: Iterable[str], console: Console = out) -> None:
    for line in lines:
        console.print(word("left_out") + line)


def exit_code(found: bool, established: int, total: int, strict: bool) -> int:
    if found:
        return FOUND
    return NOTHING_ESTABLISHED if not established or (strict and established < total) else 0


def show_logs() -> None:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
            err.print(Text.assemble((prefix, "bold red"), record.getMessage()))

    logger = logging.getLogger("layerlab")
    logger.addHandler(Handler())
    logger.setLevel(logging.INFO)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Bars on a terminal, and otherwise a line now and then."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    bars = Progress(*columns, console=err, transient=True, auto_refresh=False)
    tasks: dict[str, TaskID] = {}
    shown = time.monotonic()

    def watch(what: str, done: int, total: int) -> None:
        nonlocal shown
        if err.is_terminal:
            bars.start()
            if what not in tasks:
                tasks[what] = bars.add_task(what)
            bars.update(tasks[what], completed=done, total=total, refresh=True)
        elif time.monotonic() - shown > PLAIN_PROGRESS_SECONDS:
            shown = time.monotonic()
            err.print(f"{what}: {done} of {total}")

    try:
        yield watch
    finally:
        if tasks:
            bars.stop()
