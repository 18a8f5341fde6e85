"""Turns the way in which a script's run ended into a status and a message."""

from __future__ import annotations

import re
import signal
from typing import Any

from ..backends.compiler import missing_tool
from ..process.failures import MAX_MESSAGE_CHARACTERS, classify
from ..protocol import CHILD, why_unprotected
from .launching import Run


def status_of(run: Run, seconds: float) -> dict[str, Any]:
    """Returns the outcome's `status`, `phase` and `message`."""
    status, message = _ending(run, seconds)
    phase = "set-up" if status == "skipped" else "forward"
    return {"status": status, "phase": phase, "message": message[:MAX_MESSAGE_CHARACTERS]}


def side_failure(run: Run) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The fields of the outcome and of its `program`, if a thread or a child of a script that ended well has died."""
    # The first process is no child. If it ended well, its last exception was handled, as by a test runner.
    failures = (one for one in run.journals.entries["side failure"] if (one["who"], one.get("pid")) != (CHILD, run.pid))
    if (failure := next(failures, None)) is None:
        return None
    if "signal" in failure:
        status, message = "crash", f"{failure['who']} crashed: {_signal_in_words(failure['signal'])}"
    else:
        status, message = "error", f"{failure['who']} died of {_in_words(failure)}"
    program = {"exception": failure.get("type"), "failed_at": failure["line"] or None}
    program["traceback_packages"] = failure.get("packages", [])
    return {"status": status, "message": message[:MAX_MESSAGE_CHARACTERS]}, program


def _ending(run: Run, seconds: float) -> tuple[str, str]:
    error = run.journals.exception(run.pid)
    if run.unprotected:
        return "skipped", why_unprotected(run.unprotected)
    if run.timed_out:
        return "timeout", f"still running after {seconds:g} s. Stop it earlier with --steps, or raise --timeout"
    if run.oom_killed:
        return "out_of_memory", "killed by the system for lack of memory"
    if run.code < 0:
        return "crash", _signal_in_words(-run.code)
    if run.code == 0:
        return "pass", ""
    if error is None:
        return "error", f"the script exited with status {run.code}"
    if error["missing"]:
        return "skipped", f"this stack has no module {error['missing']}. Add its package with --with"
    if tool := missing_tool(f"{error['type']}: {error['text']}"):
        return "skipped", tool
    message = _in_words(error)
    status = classify(message.partition("\n")[0]) if error["is_from_a_kernel"] else "error"
    return "out_of_memory" if error["type"] == "MemoryError" else "error" if status == "invalid" else status, message


def _in_words(error: dict[str, Any]) -> str:
    text = re.sub(r"\x1b\[[\d;]*m", "", error["public_text"]).strip()
    return f"{error['type']}: {text}".removesuffix(": ")


def _signal_in_words(number: int) -> str:
    return f"{signal.strsignal(number)} (signal {number})"
