"""Runs a script with its calls checked, and adds the suspects and the coverage to its outcome.

The lab makes a case of each suspect, and so a culprit.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from ..described_calls import Description
from ..outcome import Outcome, ProgramFields
from ..process.failures import classify
from . import causes, journal
from .endings import Ending, ending_of, figures_of, in_words, side_ending
from .journal import Caught, Checking, Coverage, ProcessLog, Running
from .launching import Run
from .settings import CheckOptions, Settings

CHECK_SLACK = 3  # checks stop at the time limit, and the checked run may take this many times as long
MAX_SUSPECTS = 8
MAX_REASONS = 3
MAX_RUNS = 3  # after a crash inside a check, the script is run again without that check
LAST_CALLS = 3  # the suspects of a crash that came between calls
MIN_REPORTED_SHARE = 0.005
_RETRIED = ("_LinAlgError", "LinAlgError")  # scripts catch it by design, and try again with other values


def add_check(outcome: Outcome, run: Callable[[float, Settings], Run], limit: float, scratch: str) -> None:
    skipped: list[str] = []

    def run_checked(saving: Sequence[list[Any]] = ()) -> Run:
        steps = outcome["program"].get("steps", 0)
        options = CheckOptions(check_seconds=limit, steps=steps, skipped=skipped, saving=list(saving), saved=scratch)
        return run(CHECK_SLACK * limit, Settings("check", options))

    checked = run_checked()
    while len(skipped) + 1 < MAX_RUNS and checked.code and not checked.timed_out:
        if not (fatal := _unfinished(checked, Checking)):
            break
        skipped += [call["id"] for call in fatal]
        checked = run_checked()
    ending, notes, program = ending_of(checked, CHECK_SLACK * limit), outcome["notes"], outcome["program"]
    suspects = sorted(_culprits(checked), key=lambda call: call["severity"] == "imprecise")[:MAX_SUSPECTS]
    if outcome["status"] != "pass" and all(call["severity"] == "imprecise" for call in suspects):
        error = causes.cause_of(checked) if checked.code else causes.side_failure_of(checked)
        errors = list(causes.failed_tests(checked).values())[:MAX_SUSPECTS] or list(filter(None, [error]))
        raised = [_call_that_raised(checked, error.text) for error in errors]
        calls = [
            call | ({"message": in_words(error).partition("\n")[0]} if error.test else {})
            for error, of_error in zip(errors, raised)
            for call in of_error
        ]
        if errors and errors[0].type == program.get("exception") and raised[0]:
            program["raised_in"] = program.get("raised_in") or "torch"  # whose C++ code leaves no frame in a traceback
        if not calls and program["exit_status"]:
            calls = _failing_graph(checked, lambda numbers: run(limit, Settings(uncompiled=numbers)))
        if not calls and outcome["status"] == "crash":
            calls = _calls_before_crash(checked, run_checked)
        failure = Description(status=outcome["status"], message=outcome["message"].partition("\n")[0], severity=None)
        suspects = [failure | call for call in calls] + suspects
    for overflow in checked.all(journal.Overflow)[:1]:
        program["not_finite"] = overflow.text
        notes.append(f"{overflow.text}, as its reference does. What made those inputs was not traced")
    processes = checked.all(Coverage)
    coverage, gaps = _coverage(processes)
    if program["graphs"] and not sum(process.graphs for process in processes):
        coverage, gaps = 0.0, ["the script compiles by other means than torch.compile, so its graphs were not checked"]
    if outcome["status"] == "pass" and (difference := _difference_from_plain_run(checked, ending, program["steps"])):
        coverage, gaps = 0.0, [difference]
    outcome |= {"suspects": suspects, "coverage": coverage, "checked": "partial" if gaps or coverage < 1 else "full"}
    notes += gaps if coverage or outcome["status"] == "pass" else []
    caught = _caught(checked) if program["exit_status"] == 0 and ending.status == "pass" else []
    program |= {
        "why_unchecked": gaps[0] if gaps else None,
        "caught": [{**error._asdict(), "count": error.times} for error in caught],
        "sources": program["sources"] | dict(checked.all(journal.Source)),
        "calls_made": sum(process.calls for process in processes),
        "calls_checked": sum(process.checks for process in processes),
        "check_seconds": round(sum(process.check_seconds for process in processes), 3),
    }
    if suspects and outcome["status"] == "pass":
        outcome |= {"status": "wrong", "phase": "check", "message": f"{suspects[0]['where']}: {suspects[0]['message']}"}
    elif outcome["status"] == "pass" and (swallowed := _caught_in_every_step(caught, program)):
        text = f"{swallowed.type}: {swallowed.text}"
        message = f"the script caught this {swallowed.times:,} times: {text}"
        outcome |= {"status": "error", "phase": "check", "message": message}
        program |= {"exception": swallowed.type, "failed_at": swallowed.line}
        failure = {"status": "error", "message": text, "severity": None}
        outcome["suspects"] = [call | failure for call in _call_that_raised(checked, swallowed.text)]


def _culprits(run: Run) -> list[Description]:
    """A call that is wrong on several ranks is one culprit."""
    found: dict[tuple[str, str], Description] = {}
    for log in sorted(run.logs, key=lambda log: log.identity.rank or 0):
        for call in (record.call for record in log.all(journal.Culprit)):
            key = ("", str(len(found))) if log.identity.rank is None else (call.get("op", ""), call["where"])
            ranks = found.setdefault(key, call | {"ranks": []})["ranks"]
            if log.identity.rank is not None and log.identity.rank not in ranks:
                ranks.append(log.identity.rank)
    return list(found.values())


def _difference_from_plain_run(checked: Run, ending: Ending, plain_steps: int) -> str | None:
    """If the two runs went differently, what was checked says nothing about the plain run."""
    if ending.status == "pass" and (failure := causes.side_failure_of(checked)):
        ending = side_ending(failure)
    if ending.status != "pass":
        return f"the checked run did not reach the end: {ending.message.splitlines()[0][:200]}"
    if (steps := figures_of(checked).steps) != plain_steps:
        return f"the checked run took {steps:,} steps, and the plain run {plain_steps:,}; give --steps to fix that"
    return None


def _caught(run: Run) -> list[Caught]:
    """Adds up the exceptions that all processes caught, and returns the commonest first."""
    first, times = dict[Any, Caught](), Counter[Any]()
    for error in run.all(Caught):
        first.setdefault((error.line, error.type), error)
        times[error.line, error.type] += error.times
    return [first[key]._replace(times=total) for key, total in times.most_common()]


def _caught_in_every_step(caught: list[Caught], program: ProgramFields) -> Caught | None:
    """Returns an exception of torch's that the script swallows as often as it takes a step. Tests expect theirs."""
    steps = program["steps"]
    for error in [] if program["tests"] else caught:
        is_retried = steps and (error.type in _RETRIED or classify(error.text) == "out_of_memory")
        if error.is_from_torch and error.times >= max(2, steps) and not is_retried:
            return error
    return None


def _unfinished(run: Run, kind: type[Running]) -> list[Description]:
    """Returns the call that each process was running, or checking, when it ended."""
    return [_call_of(log, log.unfinished) for log in run.logs if log.unfinished and type(log.unfinished) is kind]


def _call_of(log: ProcessLog, record: Running) -> Description:
    return log.calls[record.number].call | {"count": record.earlier_runs}


def _call_that_raised(run: Run, text: str) -> list[Description]:
    """Returns the last call whose exception is the one with this text, if there is one."""
    calls = (record.call for record in run.all(journal.Raised))
    return [call for call in calls if text and call["text"] and call["text"].partition("\n")[0] in text][-1:]


def _failing_graph(run: Run, run_without: Callable[[list[int]], Run]) -> list[Description]:
    """Bisects for the one graph that, left uncompiled, lets the script exit with 0."""
    graphs = [record.call for record in run.all(journal.Graph)]

    def cures(some: list[Description]) -> bool:
        trial = run_without([graph["graph_number"] for graph in some])
        return trial.code == 0 and not trial.timed_out

    if not graphs or not cures(graphs):
        return []
    while half := len(graphs) // 2:
        graphs = next(filter(cures, (graphs[:half], graphs[half:])), [])
    return graphs


def _calls_before_crash(run: Run, run_saving: Callable[[list[list[Any]]], Run]) -> list[Description]:
    """Returns the call that was running when the script died, with its tensors from another run.

    Corrupt memory may kill it later. Then the last few calls are suspects, but only if they also fail alone.
    """
    calls = running = _unfinished(run, Running)[:1]
    if not running and (log := next((log for log in reversed(run.logs) if log.latest), None)):
        latest = [_call_of(log, record) for record in reversed(log.latest.values())][:LAST_CALLS]
        calls = [call for call in latest if "graph" not in call]
    saved = run_saving([[call["id"], call["count"]] for call in calls]).all(journal.Saved) if calls else []
    by_id = {record.call["id"]: record.call for record in saved}
    return [by_id.get(call["id"], call) | {"is_doubtful": not running} for call in calls]


def _coverage(processes: list[Coverage]) -> tuple[float, list[str]]:
    """Returns the share of operator time that was checked, and sentences on what was not."""
    missed: Counter[str] = Counter()
    for process in processes:
        missed.update(process.missed)
    covered = sum(process.covered for process in processes)
    if not (total := covered + sum(missed.values())):
        return 0.0, ["no call of a torch operator was seen, so nothing was checked"]
    shares = [(why, seconds / total) for why, seconds in missed.most_common(MAX_REASONS)]
    gaps = [f"not checked: {why} ({part:.0%} of operator time)" for why, part in shares if part >= MIN_REPORTED_SHARE]
    gaps += dict.fromkeys(f"not checked, and not counted: {text}" for process in processes for text in process.unseen)
    return math.floor(covered / total * 10**4) / 10**4, gaps
