"""`layerlab run`"""

import json
from collections import Counter, deque
from typing import TYPE_CHECKING, Annotated, Any

import typer

from layerlab import units
from layerlab.cases.suite import load_cases
from layerlab.cli import terminal
from layerlab.cli.terminal import AgainOption, DeviceOption, OfflineOption, StrictOption, TimeoutOption, out, word
from layerlab.folder import Folder
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from layerlab.cases.case import Case
    from layerlab.lab.bench import Bench
    from layerlab.stacks.model import Stack
    from layerlab.verdicts.findings import Side
    from layerlab.verdicts.series import Course


KNOWN, ONLY_BUILT = "known to fail", "built but not run"


def run(
    cases: Annotated[list[str], typer.Argument(metavar="CASE|SUITE...", help="A text form, a file or a suite's name.")],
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
) -> None:
    """Run cases on stacks, and say where each broke and where it was fixed."""
    from layerlab.lab import confirming, screening
    from layerlab.lab.bench import Bench, Options
    from layerlab.report.summary import lacking, shortfalls, warnings, words
    from layerlab.stacks.catalog import Catalog

    folder = Folder()
    wanted, stacks = load_cases(cases, folder), Catalog(folder).resolve_all(stack)
    if anyway:
        wanted = [case.anyway() for case in wanted]
    with Bench(folder, Options(device, timeout)) as bench, terminal.progress() as watch:
        targets = bench.prepare(stacks) if any(not case.problem for case in wanted) else []
        lines = _JsonLines(bench, wanted if as_json else [], stacks)

        def advance(what: str, done: int, total: int) -> None:
            watch(what, done, total)
            lines.print_ready()

        try:
            screening.screen(bench, wanted, targets, again, advance)
            confirming.confirm(bench, wanted, stacks, timing=False, watch=advance)
        except KeyboardInterrupt:
            lines.print_rest(only_finished=True)
            raise
        lines.print_rest()
    courses = [bench.course(case, stacks) for case in wanted]

    statuses = Counter(_outcome(course.case, side) for course in courses for side in course.sides)
    for course in [] if as_json else courses:
        _print_course(course)
    terminal.print_left_out(lacking(wanted), terminal.err if as_json else out)
    for warning in warnings(courses):
        terminal.err.print(f"warning: {warning}")
    sides = [(course.case, side) for course in courses if not course.case.problem for side in course.sides]
    lost, died = len({case for case, side in sides if side.is_lost}), any(case.program_died for case in wanted)
    if not as_json:
        tally = ", ".join(f"{number:,} {words(status)}" for status, number in statuses.most_common())
        partial = sum(side.history.is_partly_checked for _, side in sides if side.history)
        tally += f"; {partial:,} only partly checked" if partial else ""
        out.print(f"{units.count(statuses.total(), 'result')}: {tally}.{shortfalls(lost, died)}")
    elif lost or died:
        terminal.err.print(f"warning:{shortfalls(lost, died)}")
    found = bool(statuses.keys() - {"pass", "skipped", KNOWN, ONLY_BUILT})
    established = 0 if lost or died else statuses["pass"] + statuses[KNOWN]
    raise typer.Exit(terminal.exit_code(found, established, statuses.total(), strict))


class _JsonLines:
    """Prints results in the order of the cases and the stacks, each as soon as those before it are out."""

    def __init__(self, bench: "Bench", cases: "list[Case]", stacks: "list[Stack]") -> None:
        self.bench, self.stacks = bench, stacks
        self.waiting = deque((case, index) for case in cases for index in range(len(stacks)))
        self.printed: dict[tuple[Case, int], str] = {}  # the word for its status

    def print_ready(self) -> None:
        while self.waiting and self._is_final(*self.waiting[0]):
            self._print(*self.waiting.popleft())

    def print_rest(self, only_finished: bool = False) -> None:
        """A result that later repeats have shown to be flaky is printed a second time."""
        for place in self.waiting:
            if not only_finished or self._side(*place).history:
                self._print(*place)
        for place, printed in list(self.printed.items()):
            if _word(place[0], self._side(*place)) != printed:
                self._print(*place)

    def _is_final(self, case: "Case", index: int) -> bool:
        side = self._side(case, index)
        if side.history is None:
            return side.stack in self.bench.refused or (case.id, side.stack) in self.bench.lost
        timing = side.history.screen.timing  # one that was disturbed may be taken again
        return not side.history.needs_repeat and not (timing and timing.disturbed)

    def _side(self, case: "Case", index: int) -> "Side":
        return self.bench.course(case, self.stacks[index : index + 1]).sides[0]

    def _print(self, case: "Case", index: int) -> None:
        side = self._side(case, index)
        self.printed[case, index] = _word(case, side)
        print(json.dumps(_record(case, side)), flush=True)


def _word(case: "Case", side: "Side") -> str:
    return "invalid" if case.problem else side.history.word if side.history else "skipped"


def _outcome(case: "Case", side: "Side") -> str:
    from layerlab.verdicts.known import known_failure

    if known_failure(case, side.history):
        return KNOWN
    return ONLY_BUILT if side.only_built and not case.problem else _word(case, side)


def _record(case: "Case", side: "Side") -> dict[str, Any]:
    from layerlab.verdicts.known import known_failure, unexpected_pass

    asked = {"case": case.text, "name": case.name, "stack": side.stack}
    if side.history is None:
        return asked | {
            "status": _word(case, side),
            "message": case.problem.message if case.problem else side.absence,
        }
    result = side.history.result
    known = known_failure(case, side.history)
    derived = {
        "known": known and str(known),
        "unexpected_pass": unexpected_pass(case, side.history) is not None,
        "severity": result.severity,
        "flaky": side.history.is_flaky,
        "device_time": result.device_time,
        "host_time": result.host_time,
    }
    return asked | {"status": result.status} | result.model_dump(mode="json", exclude=set(asked)) | derived


def _print_course(course: "Course") -> None:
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
        out.print(f"  {side.stack:{width}}", word(_word(course.case, side)), _evidence(side), sep="")
        if known := known_failure(course.case, side.history):
            out.print(f"  {'':{width}}", word("known"), str(known), sep="")
    if len(course.ran) > 1 and not course.case.ignored:
        for failing in course.ranges:
            out.print(f"  → {failing}")


def _evidence(side: "Side") -> str:
    from layerlab.report.summary import build_figures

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
    return "; ".join([", ".join(figures), *built, *result.notes, *(result.timing.disturbed if result.timing else ())])
