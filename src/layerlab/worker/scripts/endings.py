"""Reads how a program's run ended: its status and message, where it failed, and its figures."""

from __future__ import annotations

import os
import re
import signal
import statistics
import sys
from typing import Any, NamedTuple

from ..compile_tools import missing_tool
from ..outcome import FailedTestFields, Outcome, ProgramFields
from ..process.failures import MAX_MESSAGE_CHARACTERS, classify
from ..protocol import Status, why_unprotected
from . import causes, hangs
from .inside.imports import is_library
from .journal import Failure, Figures, TestsEnded, TestStarted, Unwatched
from .launching import Run

MAX_MESSAGE = 4000  # characters. A library often gives its remedy last
MAX_FAILED_TESTS = 200  # that are described; the others have only their outcome
MAX_HUNG_PROCESSES = 16
TESTS_FAILED = 1  # pytest's exit status, if nothing else went wrong


class Ending(NamedTuple):
    status: Status
    message: str = ""

    def as_outcome(self) -> Outcome:
        return {"status": self.status, "message": self.message}


def ending_of(run: Run, seconds: float) -> Ending:
    """`seconds` was the run's time limit."""
    if run.unprotected:
        return Ending("skipped", why_unprotected(run.unprotected))
    if other := _other_python(run):
        advice = "Start it as `python` or by a command of the stack, and activate no environment"
        return Ending("skipped", f"the program ran on the Python in {other}, not on this stack. {advice}")
    if unwatched := run.all(Unwatched):
        return Ending("skipped", f"layerlab itself failed on this stack, with {unwatched[0].error}"[:MAX_MESSAGE])
    if run.timed_out:
        first_line = f"still running after {seconds:g} s. Stop it earlier with --steps, or raise --timeout"
        return Ending("timeout", "\n".join([first_line, *_hung_processes(run)]))
    if run.oom_killed:
        return Ending("out_of_memory", "killed by the system for lack of memory")
    if run.code < 0:
        return Ending("crash", _signal_in_words(-run.code))
    missing = next((command for command in run.failed_commands if not command.pid), None)
    if missing and not (causes.cause_of(run) if run.code else causes.failed_tests(run) or causes.side_failure_of(run)):
        advice = "If the script can do without it, write `|| true` after it"
        return Ending("skipped", f"{missing.line}: {why_not_started(missing.name)}. {advice}".removeprefix(": "))
    if run.code == 0 and not causes.failed_tests(run):
        return Ending("pass")
    if (error := causes.cause_of(run)) is None:
        return Ending("error", f"the script exited with status {run.code}")
    if error.signal:
        return side_ending(error)
    if only_tests_failed(run):
        return Ending("error", in_words(error))
    if error.missing:
        return Ending("skipped", f"this stack has no module {error.missing}. Add its package with --with")
    if tool := missing_tool(f"{error.type}: {error.text}"):
        return Ending("skipped", tool)
    message = in_words(error)
    if error.type == "MemoryError":
        return Ending("out_of_memory", message)
    if "invalid device ordinal" in message:
        message += "\nA program gets one GPU, unless its launcher's options or --gpus ask for more."
    status = classify(message.partition("\n")[0]) if error.is_from_a_kernel else "error"
    return Ending("error" if status == "invalid" else status, message)


def side_ending(failure: Failure) -> Ending:
    if failure.signal:
        return Ending("crash", f"{failure.who} crashed: {_signal_in_words(failure.signal)}")
    if failure.type is None:
        return Ending("error", f"{failure.who} {failure.public_text}, and the shell went on")
    return Ending("error", f"{failure.who} died of {in_words(failure)}")


def why_not_started(program: str) -> str:
    if os.sep in program:
        return f"{os.path.basename(program)} is missing, or is not executable"
    return f"this stack has no command {program}. Add its package with --with"


def only_tests_failed(run: Run) -> bool:
    """Whether pytest came to its end in good order, although some tests failed."""
    statuses = {ended.status for ended in run.all(TestsEnded)}
    is_over = run.was_stopped or (TESTS_FAILED in statuses and statuses <= {0, TESTS_FAILED})
    return is_over and run.code >= 0 and not run.timed_out and bool(causes.failed_tests(run))


def failure_fields(failure: Failure | None) -> ProgramFields:
    if failure is None:
        return {}
    return {
        "exception": failure.type,
        "failed_at": failure.line or None,
        "raised_in": failure.raised_in,
        "missing_module": failure.missing,
        "traceback_packages": failure.packages,
        "failed_rank": failure.rank,
        "failed_test": failure.test,
    }


def test_fields(run: Run) -> ProgramFields:
    failed = list(causes.failed_tests(run).values())[:MAX_FAILED_TESTS]
    described = [
        FailedTestFields(
            test=failure.test,
            exception=failure.type,
            failed_at=failure.line or None,
            raised_in=failure.raised_in,
            message=in_words(failure)[:MAX_MESSAGE_CHARACTERS],
        )
        for failure in failed
    ]
    return {"tests": causes.test_outcomes(run), "failed_tests": described, "only_tests_failed": only_tests_failed(run)}


def figures_of(run: Run) -> Figures:
    """Returns those of the process that took most steps, an optimizer's before a module's, and of ranks the slowest.

    Processes that ran before or after it add their time. Tests have no steps in common, so their whole time counts.
    """
    every = [(figures, log.identity) for log in run.logs for figures in log.all(Figures)]
    if not every:
        return Figures()
    if run.all(TestStarted):
        stepless: dict[str, Any] = {"steps": 0, "steps_from": "whole", "samples": (), "memory_growth": None}
        stepless |= {"timed_model": None, "model_calls": {}}
        every = [(figures._replace(**stepless), identity) for figures, identity in every]

    def importance(figures: Figures, identity: Any) -> tuple[Any, ...]:
        is_rank, seconds = identity.rank is not None, statistics.fmean(figures.samples or [figures.seconds or 0])
        is_first = identity.pid == run.pid and not is_rank
        return figures.steps_from == "optimizer", figures.steps, is_rank, is_first, seconds

    apart: list[Figures] = []
    for figures, _ in sorted(every, key=lambda pair: importance(*pair), reverse=True):
        if all(figures.ended <= other.began or other.ended <= figures.began for other in apart):
            apart.append(figures)
    ranks = [figures for figures, identity in every if identity.rank is not None and figures.steps == apart[0].steps]
    return apart[0]._replace(
        seconds=sum(figures.seconds or 0 for figures in apart),
        after_steps=apart[0].after_steps + sum(later.seconds or 0 for later in apart if later.began > apart[0].began),
        host_memory=max(figures.host_memory for figures in [*apart, *ranks]),
        gpu_memory=max(figures.gpu_memory for figures, _ in every),
        graphs=max(figures.graphs for figures, _ in every),
        imported=sorted({name for figures, _ in every for name in figures.imported}),
    )


def ranks_of(run: Run, with_figures: bool = False) -> list[int]:
    logs = (log for log in run.logs if log.identity.has_torch and (log.all(Figures) or not with_figures))
    return sorted({log.identity.rank for log in logs if log.identity.rank is not None})


def _other_python(run: Run) -> str | None:
    """The environment of a process that used torch, or lacked a module, outside the stack."""
    for log in run.logs:
        is_relevant = log.identity.has_torch or any(failure.missing for failure in log.all(Failure))
        if is_relevant and os.path.realpath(log.identity.prefix) != os.path.realpath(sys.prefix):
            return log.identity.prefix
    return None


def _hung_processes(run: Run) -> list[str]:
    """A line for each process: the user's own calls, outermost first, and the library's function that is running."""
    ranks = {log.identity.pid: log.identity.rank for log in run.logs}
    lines: dict[str, None] = {}
    for pid in sorted(run.stacks, key=lambda pid: (ranks.get(pid) is None, ranks.get(pid) or 0, pid)):
        frames = [frame for frame in hangs.main_thread(run.stacks[pid]) if "layerlab_worker" not in frame.path]
        shown = [frame for frame in frames[::-1] if not is_library(frame.path) or frame is frames[0]]
        who = f"rank {ranks[pid]}" if ranks.get(pid) is not None else "the program" if pid == run.pid else "a process"
        calls = " → ".join(f"{frame.function} ({os.path.basename(frame.path)}:{frame.line})" for frame in shown[-8:])
        lines[f"{who} was in {calls or 'no Python code'}"] = None
    return list(lines)[:MAX_HUNG_PROCESSES]


def in_words(error: Failure) -> str:
    text = re.sub(r"\x1b\[[\d;]*m", "", error.public_text).strip()
    return f"{error.type}: {text}".removesuffix(": ")[:MAX_MESSAGE]


def _signal_in_words(number: int) -> str:
    return f"{signal.strsignal(number)} (signal {number})"
