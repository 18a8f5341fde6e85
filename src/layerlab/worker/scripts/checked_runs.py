"""Runs a script with its calls checked, and adds the suspects and the coverage to its outcome.

A suspect is a call as calls/describing.py writes it. The lab makes a case of each, and so a culprit.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from ..process.failures import classify
from .endings import side_failure, status_of
from .launching import Run

CHECK_SLACK = 3  # checks stop at the time limit, and the checked run may take this many times as long
MAX_SUSPECTS = 8
MAX_REASONS = 3
MAX_RUNS = 3  # after a crash inside a check, the script is run again without that check
LEAST_SHARE_TOLD = 0.005
_RETRIED = ("_LinAlgError", "LinAlgError")  # scripts catch it by design, and try again with other values


def add_check(outcome: dict[str, Any], run: Callable[..., Run], limit: float) -> None:
    def checked(**orders: Any) -> Run:
        return run(seconds=CHECK_SLACK * limit, purpose="check", check_seconds=limit, **orders)

    skipped: list[str] = []
    last = checked(skipped=skipped)
    while len(skipped) + 1 < MAX_RUNS and (fatal := _in_check(last)) and not last.timed_out:
        last = checked(skipped=(skipped := skipped + fatal))
    entries, ending = last.journals.entries, status_of(last, CHECK_SLACK * limit)
    suspects = sorted(entries["culprit"], key=lambda one: one["severity"] == "imprecise")[:MAX_SUSPECTS]
    if outcome["status"] != "pass" and not any(one["severity"] != "imprecise" for one in suspects):
        calls = _raising(last)
        if not calls and outcome["program"]["exit_status"]:
            calls = _guilty_graph(last, partial(run, seconds=limit, purpose="plain"))
        if not calls and outcome["status"] == "crash":
            calls = _before_crash(last, partial(checked, skipped=skipped))
        failure = {"status": outcome["status"], "message": outcome["message"].partition("\n")[0], "severity": None}
        suspects = [call | failure for call in calls] + suspects
    notes, program = outcome["notes"], outcome["program"]
    if entries["overflow"]:
        program["not_finite"] = entries["overflow"][0]
        notes.append(f"{program['not_finite']}, as its reference does. What made those inputs was not traced")
    coverage, gaps = _coverage(entries["coverage"])
    if outcome["program"]["graphs"] and not sum(one["graphs"] for one in entries["coverage"]):
        coverage, gaps = 0.0, ["the script compiles by other means than torch.compile, so its graphs were not checked"]
    if outcome["status"] == "pass" and (departure := _departure(last, ending, program)):
        coverage, gaps = 0.0, [departure]
    program["why_unchecked"] = gaps[0] if gaps else None
    outcome.update(suspects=suspects, coverage=coverage, checked="partial" if gaps or coverage < 1 else "full")
    notes += gaps if coverage or outcome["status"] == "pass" else []
    program |= {
        "caught": last.journals.caught() if program["exit_status"] == 0 and ending["status"] == "pass" else [],
        "sources": last.journals.sources,
        "calls_checked": sum(one["checks"] for one in entries["coverage"]),
        "check_seconds": round(sum(one["check_seconds"] for one in entries["coverage"]), 3),
    }
    if suspects and outcome["status"] == "pass":
        outcome.update(status="wrong", phase="check", message=f"{suspects[0]['where']}: {suspects[0]['message']}")
    elif outcome["status"] == "pass" and (caught := _caught_in_every_step(program)):
        message = f"{caught['type']}: {caught['text']}"
        told = f"the script caught this {caught['count']:,} times: {message}"
        outcome.update(status="error", phase="check", message=told)
        program |= {"exception": caught["type"], "failed_at": caught["line"]}
        failure = {"status": "error", "message": message, "severity": None}
        outcome["suspects"] = [call | failure for call in _raising_with(last, [caught["text"]])]


def _departure(checked: Run, ending: dict[str, Any], plain: dict[str, Any]) -> str | None:
    """How the checked run differs from the plain one, so that what it checked says nothing of that."""
    failure = side_failure(checked)
    if (ending := failure[0] if failure and ending["status"] == "pass" else ending)["status"] != "pass":
        return f"the checked run did not reach the end: {ending['message'].splitlines()[0][:200]}"
    if (steps := checked.journals.figures(checked.pid).get("steps", 0)) != plain["steps"]:
        return f"the checked run took {steps:,} steps, and the plain run {plain['steps']:,}; give --steps to fix that"
    return None


def _caught_in_every_step(program: dict[str, Any]) -> dict[str, Any] | None:
    """An exception of torch's that the script swallows as often as it takes a step."""
    for caught in program["caught"]:
        is_retried = program["steps"] and (caught["type"] in _RETRIED or classify(caught["text"]) == "out_of_memory")
        if caught["is_from_torch"] and caught["count"] >= max(2, program["steps"]) and not is_retried:
            return dict(caught)
    return None


def _in_check(run: Run) -> list[str]:
    return [call["id"] for call in run.journals.unfinished if call["doing"] == "checking"] if run.code else []


def _raising(run: Run) -> list[dict[str, Any]]:
    """The call that raised the exception which ended the script, or one of its threads or children."""
    errors = [run.journals.exception(run.pid)] if run.code else run.journals.entries["side failure"][:1]
    return _raising_with(run, [error["text"] for error in errors if error and "text" in error])


def _raising_with(run: Run, texts: list[str]) -> list[dict[str, Any]]:
    calls = (call for call in run.journals.entries["raised"] if call["text"])
    return [call for call in calls if any(call["text"].partition("\n")[0] in text for text in texts)][-1:]


def _guilty_graph(run: Run, plain: Callable[..., Run]) -> list[dict[str, Any]]:
    """Bisects for the one graph without whose compiling the script ends well."""
    graphs = run.journals.entries["graph"]

    def cures(some: list[dict[str, Any]]) -> bool:
        found = plain(uncompiled=[graph["number"] for graph in some])
        return found.code == 0 and not found.timed_out

    if not graphs or not cures(graphs):
        return []
    while half := len(graphs) // 2:
        graphs = next(filter(cures, (graphs[:half], graphs[half:])), [])
    return graphs


def _before_crash(run: Run, checked: Callable[..., Run]) -> list[dict[str, Any]]:
    """The call that was running when the script died, with its tensors from another run.

    Corrupt memory may kill it later. Then the last few calls are suspects, but only if they also fail alone.
    """
    running = [call for call in run.journals.unfinished if call["doing"] == "running"][:1]
    calls = running or [call for call in run.journals.last_calls if "graph" not in call]
    saved = checked(saving=[[call["id"], call["count"]] for call in calls]).journals.entries["saved"] if calls else []
    by_id = {call["id"]: call for call in saved}
    return [by_id.get(call["id"], call) | {"is_doubtful": not running} for call in calls]


def _coverage(processes: list[dict[str, Any]]) -> tuple[float, list[str]]:
    """Returns the share of operator time that was checked, and sentences on what was not."""
    missed: Counter[str] = Counter()
    for one in processes:
        missed.update(one["missed"])
    covered = sum(one["covered"] for one in processes)
    if not (total := covered + sum(missed.values())):
        return 0.0, ["no call of a torch operator was seen, so nothing was checked"]
    told = [(why, seconds / total) for why, seconds in missed.most_common(MAX_REASONS)]
    gaps = [f"not checked: {why} ({share:.0%} of operator time)" for why, share in told if share >= LEAST_SHARE_TOLD]
    gaps += dict.fromkeys(f"not checked, and not counted: {text}" for one in processes for text in one["unseen"])
    return math.floor(covered / total * 10**4) / 10**4, gaps
