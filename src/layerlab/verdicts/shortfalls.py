"""What keeps a result or a finding from showing that all is well, though it is no regression. Each exits with 3."""

import math
from collections.abc import Iterable

from layerlab.cases.interface import Case, ProgramCase
from layerlab.results.history import History
from layerlab.results.program import Program
from layerlab.results.records import Result
from layerlab.util import units
from layerlab.verdicts import statistics, tests
from layerlab.verdicts.metrics import DEVICE_TIME
from layerlab.verdicts.model import Finding, Side

LEAST_COVERAGE = 0.5  # of a script, unless the user asks for another


def changed_behaviour(old: History, new: History) -> str | None:
    """Describes how a program behaved differently on the new stack, though it exited with 0 on both."""
    before, after = old.screen.program or Program(), new.screen.program or Program()
    known = {caught.line for caught in before.caught}
    for caught in after.caught if old.screen.coverage else ():
        # Scripts also catch exceptions to ask what a release has, but not in every step.
        if caught.line not in known and (caught.is_from_torch or caught.count >= max(2, after.steps)):
            times = units.count(caught.count, "time")
            return f"only on the new stack, it caught {caught.type} at {caught.line}, {times}: {caught.text}"
    if before.steps != (steps := after.model_calls.get(before.timed_model or "", after.steps)):
        return f"it took {units.count(before.steps, 'step')} on the old stack, and {steps:,} on the new one"
    if after.not_finite and not before.not_finite and old.screen.coverage:
        return f"only on the new stack, its values stop being finite: {after.not_finite}"
    return None


def of_side(case: Case, side: Side, min_coverage: float | None) -> str | None:
    """Says why a script's result on this stack is inconclusive, or None. A script that died is conclusive."""
    if not isinstance(case, ProgramCase) or case.problem or side.is_lost or side.history is None:
        return None
    if not all(map(_ran_despite_failure, side.history.failures)):
        return None
    result, least = side.history.screen, LEAST_COVERAGE if min_coverage is None else min_coverage
    if not side.history.runs:
        return f"{case.subject} did not run on {side.stack}: {result.message}"
    if (result.coverage or 0) >= least:
        return None
    why = f"; {result.program.why_unchecked}" if result.program and result.program.why_unchecked else ""
    shares = f"{units.share(result.coverage or 0)} of its operator time was checked, and {units.share(least)} is needed"
    return f"{case.subject} on {side.stack}: {shares} (--min-coverage){why}"


def of_finding(finding: Finding, min_coverage: float | None) -> str | None:
    case, new = finding.case, finding.new.history
    name, is_program = case.short_name, isinstance(case, ProgramCase)
    if finding.is_lost or finding.is_regression or case.problem:
        return None
    if not_run := _tests_no_longer_run(finding):
        return f"{name}: {tests.listed(not_run)} ran on the old stack, and not on the new one"
    if finding.verdict == "changed" and finding.old.history and finding.old.history.screen.saved_on:
        return f"{name}: a baseline shows nothing after the accepted difference. Save a new one on the new stack"
    if finding.is_worse or finding.known:  # it is accepted, but that excuses nothing else
        return of_side(case, finding.new, min_coverage)
    if finding.is_same_stack:
        return finding.reason
    if is_program and new and new.failures and not all(map(_ran_despite_failure, new.failures)):
        if new.result.only_tests_failed:
            return f"{name}: {finding.reason}. A test that fails shows nothing: mark it xfail, or deselect it"
        return f"{name} fails on both stacks: {finding.reason}"
    if finding.verdict == "unclear" and (is_program or finding.compared) and _may_hide_a_regression(finding):
        return f"{name}: {finding.reason}"
    return of_side(case, finding.new, min_coverage)


def _tests_no_longer_run(finding: Finding) -> list[str]:
    old, new = finding.old.history, finding.new.history
    if old is None or new is None or not new.result.reached_its_end:
        return []
    return tests.changes(old.runs, new.runs).no_longer_run


def of_timing(findings: Iterable[Finding]) -> str | None:
    """Says so if some cases passed on both stacks, and none was shown to be no slower."""
    listed = list(findings)
    passing = {f.case for f in listed if f.compared and f.metric != "status" and not f.new.only_built}
    untimed = {
        finding.case: finding for finding in listed if finding.metric == DEVICE_TIME.name and _may_be_worse(finding)
    }
    if not passing or not passing <= untimed.keys():
        return None
    return f"no timing could be judged: {next(iter(untimed.values())).reason}"


def _ran_despite_failure(result: Result) -> bool:
    """Whether a script ran to its end despite the failure: a wrong value, or an exception that it recovered from."""
    has_steps = result.program is not None and result.program.steps > 0
    return result.reached_its_end and (result.status == "wrong" or (result.phase == "check" and has_steps))


def _may_hide_a_regression(finding: Finding) -> bool:
    """Among many layers some timings are always unclear, so one counts only if its estimate is over the threshold."""
    if finding.metric in ("status", "values") or (
        isinstance(finding.case, ProgramCase) and finding.metric == DEVICE_TIME.name
    ):
        return _may_be_worse(finding)
    return finding.change is not None and math.log(finding.change.ratio) >= _threshold(finding, finding.change)


def _may_be_worse(finding: Finding) -> bool:
    """Whether an unclear finding may be a regression, rather than an improvement of unknown size."""
    if finding.verdict != "unclear" or (change := finding.change) is None:
        return finding.verdict == "unclear"
    limit = _threshold(finding, change)
    return math.log(change.ratio) >= limit or math.log(change.high) >= (1 + statistics.SLACK) * limit


def _threshold(finding: Finding, change: statistics.Change) -> float:
    assert finding.new.history
    metric, device = finding.metrics[finding.metric], finding.new.history.screen.machine.device
    return change.threshold(metric.factor[device], metric.least[device])
