"""What the commands share: exit codes, options and printing. Printed text is never parsed as rich markup."""

import contextlib
import json
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from layerlab.util.folder import OFFLINE_VARIABLE
from layerlab.util.printable import printable
from layerlab.worker.protocol import MAX_SECONDS

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

    from layerlab.cases.interface import Case
    from layerlab.results.program import Culprit
    from layerlab.results.records import Result
    from layerlab.verdicts.model import Finding

PLAIN_PROGRESS_SECONDS = 10
WORD_WIDTH = 14
OUTPUT_LINES, MESSAGE_LINES = 6, 40
# `layerlab report` sets the variable for its steps. They then send it each event as a line: the mark, then a JSON list.
RELAY_VARIABLE, RELAY_MARK = "LAYERLAB_RELAY", "\x1elayerlab "


class _Console(Console):
    """Removes escape characters from the printed text, but keeps rich's own control codes."""

    def render(self, renderable: RenderableType, options: ConsoleOptions | None = None) -> Iterable[Segment]:
        for segment in super().render(renderable, options):
            yield segment if segment.control else segment._replace(text=printable(segment.text))


out = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = _Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

_STYLES = {
    **dict.fromkeys(["pass", "good", "good?", "valid", "fixed", "faster", "less_memory"], "green"),
    **dict.fromkeys(["skipped", "unclear", "unsupported", "still_failing", "known", "passed over"], "yellow"),
    **dict.fromkeys(["not_run", "not run", "not_compared", "left_out", "unconfirmed"], "yellow"),
    **dict.fromkeys(["checked", "note", "output", "message", "stacks"], "dim"),
}


def check_seconds(seconds: float) -> float:
    if not 0 < seconds <= MAX_SECONDS:
        raise typer.BadParameter("must be above 0 and at most 1e6")
    return seconds


def _go_offline(is_given: bool) -> bool:
    if is_given:
        os.environ[OFFLINE_VARIABLE] = "1"  # a variable, so that the workflow's jobs inherit it
    return is_given


OfflineOption = Annotated[
    bool,
    typer.Option(
        "--offline", callback=_go_offline, help="Do not build a missing stack; print the command that builds it."
    ),
]
DeviceOption = Annotated[
    Literal["cpu", "cuda"] | None,
    typer.Option(case_sensitive=False, help="By default, a CUDA stack runs on the GPU and any other on the CPU."),
]
TimeoutOption = Annotated[
    float, typer.Option(callback=check_seconds, help="Seconds that each phase of a case may take.")
]
ValuesOnlyOption = Annotated[bool, typer.Option("--values-only", help="Check the values, and time nothing.")]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        "--workers",
        min=1,
        help="The most cases to check at once; each is still timed alone. By default, as cores and memory allow.",
    ),
]
AgainOption = Annotated[bool, typer.Option("--again", help="Rerun cases that already have a stored result.")]


def _share(text: str | float) -> float:
    try:
        share = float(str(text).removesuffix("%")) / (100 if str(text).endswith("%") else 1)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise typer.BadParameter("expected a share such as 0.9 or 90%")
    return share


MinCoverageOption = Annotated[
    float | None,
    typer.Option(
        metavar="SHARE",
        parser=_share,
        help="Exit with 3 if less of a program's operator time was checked. For a script, 50% by default.",
    ),
]
StrictOption = Annotated[bool, typer.Option("--strict", help="Exit with 3 if any case was skipped.")]


def word(name: str, width: int = WORD_WIDTH) -> Text:
    return Text(name.replace("_", " ").ljust(width), _STYLES.get(name, "bold red"))


def title(case: "Case") -> str:
    return f"{case.name}: {case.text}" if case.name else case.text


def complain(message: str) -> None:
    logging.getLogger("layerlab").error("%s", message)


def relayed(*event: object) -> bool:
    """Sends the event to the `layerlab report` that started this step, and returns whether there is one."""
    if RELAY_VARIABLE in os.environ:
        os.write(2, f"{RELAY_MARK}{json.dumps(event)}\n".encode())  # in one write, since jobs share the pipe
    return RELAY_VARIABLE in os.environ


def print_findings(findings: "Sequence[Finding]") -> None:
    from layerlab.report.model.summary import detail

    for finding in findings:
        out.print(word(finding.verdict) + title(finding.case))
        out.print(" " * WORD_WIDTH + detail(finding), style="dim")
        print_culprits(finding.culprits if finding.is_worse else (), " " * WORD_WIDTH)
        if finding.metric == "status" and finding.new.history:
            print_output(finding.new.history.result, " " * WORD_WIDTH)


def print_output(result: "Result", margin: str) -> None:
    """Prints more about a program's failure: its failed tests, the rest of its message, or the end of its output."""
    from layerlab.verdicts.tests import failed_test_lines

    if not (program := result.program) or not result.failed or result.status == "wrong":
        return
    of_tests = failed_test_lines(program)
    rest = [
        line
        for line in result.message.splitlines()[1:]
        if line.strip() and not (of_tests and program.only_tests_failed)
    ]
    _print_block("failed", of_tests, margin)
    _print_block("stacks" if result.status == "timeout" else "message", rest[:MESSAGE_LINES], margin)
    if program.log_file and (rest or program.failed_tests or program.failed_rank is not None):
        _print_block("output", [f"is in {program.log_file}"], margin)
    elif program.log_file and not result.culprits:
        lines = result.log.strip().splitlines()[-OUTPUT_LINES:]
        _print_block("output", [*lines, f"(the rest is in {program.log_file})"], margin)


def _print_block(heading: str, lines: Sequence[str], margin: str) -> None:
    for number, line in enumerate(lines):
        out.print(margin, word("" if number else heading), line, sep="")


def print_culprits(culprits: "Sequence[Culprit]", margin: str) -> None:
    from layerlab.triage.wording import culprit_lines

    for culprit in culprits:
        _print_block("culprit", culprit_lines(culprit), margin)


def print_left_out(lines: Iterable[str], console: Console = out) -> None:
    for line in lines:
        console.print(word("left_out") + line)


def show_logs() -> None:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
            if not relayed("log", record.name, record.levelno, record.getMessage()):
                err.print(Text.assemble((prefix, "bold red"), record.getMessage()))

    logger = logging.getLogger("layerlab")
    logger.handlers = [Handler()]
    logger.setLevel(logging.INFO)


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a progress callback. It draws bars on a terminal, and otherwise prints an occasional line."""
    from layerlab.runner.activity import LOGGER as ACTIVITY

    bars = _bars() if err.is_terminal else None
    tasks: dict[str, TaskID] = {}
    shown, last_line = time.monotonic(), ""

    def watch(what: str, done: int, total: int) -> None:
        nonlocal shown, last_line
        if relayed("progress", what, done, total):
            return
        line = f"{what}: {done} of {total}"
        if bars:
            bars.start()
            if what not in tasks:
                tasks[what] = bars.add_task(what, visible=False)
            bars.update(tasks[what], completed=done, total=total, visible=done < total, refresh=True)
        elif done and time.monotonic() - shown > PLAIN_PROGRESS_SECONDS and line != last_line:
            shown, last_line = time.monotonic(), line
            err.print(line)

    class ActivityHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            nonlocal shown
            if text := record.getMessage():
                if bars and RELAY_VARIABLE not in os.environ:
                    bars.start()
                    if ACTIVITY not in tasks:
                        tasks[ACTIVITY] = bars.add_task(text, total=None)
                    bars.update(tasks[ACTIVITY], description=text, visible=True, refresh=True)
                elif time.monotonic() - shown > PLAIN_PROGRESS_SECONDS:
                    shown = time.monotonic()
                    logging.getLogger("layerlab").info("%s", text)
            elif bars and ACTIVITY in tasks:
                bars.update(tasks[ACTIVITY], visible=False, refresh=True)

    activity = logging.getLogger(ACTIVITY)
    activity.setLevel(logging.DEBUG)
    activity.handlers, activity.propagate = [ActivityHandler()], False
    try:
        yield watch
    finally:
        activity.handlers, activity.propagate = [], True
        activity.setLevel(logging.NOTSET)
        if bars and tasks:
            bars.stop()


def _bars() -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

    class Count(MofNCompleteColumn):
        def render(self, task: Any) -> Text:
            return Text() if task.total is None else super().render(task)

    columns = TextColumn("{task.description}", markup=False), BarColumn(), Count()
    return Progress(*columns, console=err, transient=True, auto_refresh=False)


def print_reason(reason: str | None, console: Console = out) -> None:
    """Prints why a command does not exit with 0, as its first line."""
    if reason:
        console.print(reason, style="bold red")
