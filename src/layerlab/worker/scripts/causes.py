"""Finds the failure that made a program fail, among those of all its processes and tests."""

from __future__ import annotations

import functools
import re
import signal

from ..protocol import CHILD, CRASH_SIGNALS, SHELL_OFFSET
from .journal import PROCESS, TEST, Failure, TestEnded, TestStarted
from .launching import Run

# These only report that another process has failed.
_WRAPPERS = (
    *("ChildFailedError", "ProcessRaisedException", "ProcessExitedException", "CalledProcessError"),
    *("BrokenProcessPool", "SignalException"),
)
_LOST_PEER = re.compile(r"Connection (closed|reset) by peer|remote process exited|Broken pipe", re.IGNORECASE)
_FATAL_ERROR = re.compile(r"^Fatal Python error: (.+)\n\n(?:Current thread|Thread|Stack)", re.MULTILINE)


def cause_of(run: Run) -> Failure | None:
    """Returns the first failed test, or else the first failure that did not merely follow from another."""
    if tests := failed_tests(run):
        return next(iter(tests.values()))
    found = [(failure, pid) for failure, pid in _failures(run) if failure.who == PROCESS or failure.signal]
    last_of_each = {(pid, failure.who): failure for failure, pid in found}
    ranked = sorted(
        last_of_each.items(), key=lambda item: (_follows(item[1]), item[0] != (run.pid, PROCESS), item[1].at)
    )
    if not ranked or _follows(ranked[0][1]):
        number = run.code - SHELL_OFFSET
        if crash := Failure(CHILD, "", signal=number) if number in CRASH_SIGNALS else _printed_crash(run):
            return crash
    return _on_lowest_rank(ranked[0][1], [failure for _, failure in ranked]) if ranked else None


def side_failure_of(run: Run) -> Failure | None:
    """Returns the first death of a thread or a child process, which may leave the program's exit status at 0."""
    # The first process is no child. If it exited with 0, its last exception was handled, as by a test runner.
    found = [
        failure
        for failure, pid in _failures(run)
        if failure.who not in (PROCESS, TEST) and not (failure.who == CHILD and not failure.signal and pid == run.pid)
    ]
    if not found:
        return (None if test_outcomes(run) else _printed_crash(run)) or _failed_command(run)
    return _on_lowest_rank(min(found, key=lambda failure: (_follows(failure), failure.at)), found)


@functools.lru_cache(maxsize=1)
def test_outcomes(run: Run) -> dict[str, str]:
    """A test that fails in its teardown has failed, though its call passed."""
    outcomes: dict[str, str] = {}
    for ended in run.all(TestEnded):
        if outcomes.get(ended.test) != "failed":
            outcomes[ended.test] = ended.outcome
    return dict(sorted(outcomes.items()))


@functools.lru_cache(maxsize=1)
def failed_tests(run: Run) -> dict[str, Failure]:
    raised = {failure.test: failure for failure, _ in reversed(_failures(run)) if failure.who == TEST}
    unknown = Failure(TEST, "", type="Failed", public_text="pytest reports a failure, with no exception")
    failed = (test for test, outcome in test_outcomes(run).items() if outcome == "failed")
    return {test: raised.get(test, unknown._replace(test=test)) for test in failed}


def unfinished_test(run: Run) -> str | None:
    ended = test_outcomes(run)
    return next((started.test for started in run.all(TestStarted) if started.test not in ended), None)


def _failures(run: Run) -> list[tuple[Failure, int]]:
    """Each failure with its rank, and the process that noted it. A signal is noted by the parent of its victim."""
    ranks = {log.identity.pid: log.identity.rank for log in run.logs}
    return [
        (failure._replace(rank=ranks.get(failure.victim or log.identity.pid)), log.identity.pid)
        for log in run.logs
        for failure in log.all(Failure)
    ]


def _failed_command(run: Run) -> Failure | None:
    """The first Python process that failed in a shell script which went on."""
    raised = {pid: failure for failure, pid in _failures(run) if failure.who == PROCESS}
    for command in (command for command in run.failed_commands if command.pid):
        who = command.name
        if command.status < 0:
            return Failure(who, command.line, signal=-command.status)
        failure = raised.get(command.pid or 0, Failure(who, "", public_text=f"exited with status {command.status}"))
        if not (run.was_stopped and _follows(failure)):
            return failure._replace(who=who, line=failure.line or command.line)
    return None


def _follows(failure: Failure) -> bool:
    return failure.type in _WRAPPERS or bool(_LOST_PEER.search(failure.text))


def _on_lowest_rank(first: Failure, every: list[Failure]) -> Failure:
    """Where several ranks fail alike, which of them is first varies from run to run."""
    alike = (
        other for other in every if (other.line, other.type, other.signal) == (first.line, first.type, first.signal)
    )
    return min(alike, key=lambda other: (other.rank is None, other.rank or 0, other is not first))


def _printed_crash(run: Run) -> Failure | None:
    """A shell tells nobody that one of its commands crashed, but Python prints it."""
    names = {name.lower().replace("-", " ") for name in _FATAL_ERROR.findall(run.output)}
    crashes = (number for number in CRASH_SIGNALS if (signal.strsignal(number) or "").lower() in names)
    return next((Failure(CHILD, "", signal=number) for number in crashes), None)
