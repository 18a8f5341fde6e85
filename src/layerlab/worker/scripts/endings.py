"""Reads how a script's run ended: its status and message, its failures, and its figures."""

from __future__ import annotations

import re
import signal
from typing import NamedTuple

from ..backends.compiler import missing_tool
from ..process.failures import MAX_MESSAGE_CHARACTERS, classify
from ..protocol import CHILD, why_unprotected
from .journal import PROCESS, Failure, Figures
from .launching import Run


class Ending(NamedTuple):
    status: str
    message: str = ""


def ending_of(run: Run, seconds: float) -> Ending:
    """Returns how the first process ended. `seconds` was the run's time limit."""
    if run.unprotected:
        return Ending("skipped", why_unprotected(run.unprotected))
    if run.timed_out:
        return Ending("timeout", f"still running after {seconds:g} s. Stop it earlier with --steps, or raise --timeout")
    if run.oom_killed:
        return Ending("out_of_memory", "killed by the system for lack of memory")
    if run.code < 0:
        return Ending("crash", _signal_in_words(-run.code))
    if run.code == 0:
        return Ending("pass")
    if (error := exception_of(run)) is None:
        return Ending("error", f"the script exited with status {run.code}")
    if error.missing:
        return Ending("skipped", f"this stack has no module {error.missing}. Add its package with --with")
    if tool := missing_tool(f"{error.type}: {error.text}"):
        return Ending("skipped", tool)
    message = _in_words(error)[:MAX_MESSAGE_CHARACTERS]
    if error.type == "MemoryError":
        return Ending("out_of_memory", message)
    status = classify(message.partition("\n")[0]) if error.is_from_a_kernel else "error"
    return Ending("error" if status == "invalid" else status, message)


def exception_of(run: Run) -> Failure | None:
    """Returns the exception that ended the first process."""
    failures = (failure for log in run.logs if log.identity.pid == run.pid for failure in log.all(Failure))
    return next((failure for failure in failures if failure.who == PROCESS), None)


def side_failure_of(run: Run) -> Failure | None:
    """Returns the first death of a thread or a child process, which may leave the script's exit status at 0."""
    for log in run.logs:
        for failure in log.all(Failure):
            # The first process is no child. If it exited with 0, its last exception was handled, as by a test runner.
            is_first_process = failure.who == CHILD and not failure.signal and log.identity.pid == run.pid
            if failure.who != PROCESS and not is_first_process:
                return failure
    return None


def side_ending(failure: Failure) -> Ending:
    if failure.signal:
        return Ending("crash", f"{failure.who} crashed: {_signal_in_words(failure.signal)}")
    return Ending("error", f"{failure.who} died of {_in_words(failure)}"[:MAX_MESSAGE_CHARACTERS])


def figures_of(run: Run) -> Figures:
    """Returns those of the process that took most steps, an optimizer's before a module's, or else of the first."""
    every = [(figures, log.identity.pid == run.pid) for log in run.logs for figures in log.all(Figures)]
    if not every:
        return Figures()
    chosen, _ = max(every, key=lambda pair: (pair[0].steps_from == "optimizer", pair[0].steps, pair[1]))
    return chosen._replace(
        gpu_memory=max(figures.gpu_memory for figures, _ in every), graphs=max(figures.graphs for figures, _ in every)
    )


def _in_words(error: Failure) -> str:
    text = re.sub(r"\x1b\[[\d;]*m", "", error.public_text).strip()
    return f"{error.type}: {text}".removesuffix(": ")


def _signal_in_words(number: int) -> str:
    return f"{signal.strsignal(number)} (signal {number})"
