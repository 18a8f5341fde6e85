"""The workflow's triage: the new findings of a series, the most severe first, within one budget."""

import logging
from collections.abc import Sequence
from itertools import groupby

from layerlab.lab.bench import Bench
from layerlab.lab.config import Series
from layerlab.lab.steps import TRIAGE_MARKER, Steps
from layerlab.triage.budget import Budget
from layerlab.triage.outcome import Outcome, stored
from layerlab.verdicts.findings import Finding, Side, by_severity
from layerlab.verdicts.signature import shows

log = logging.getLogger(__name__)

LEAST_SECONDS = 10  # with less of the budget left, the next finding waits for the next run


def outcome_of(finding: Finding, outcomes: Sequence[Outcome]) -> Outcome | None:
    """The latest triage of this very bug, on the stacks as they are now."""
    return next((outcome for outcome in reversed(outcomes) if _is_about(outcome, finding)), None)


def _is_about(outcome: Outcome, finding: Finding) -> bool:
    """A case may have another bug, or the same one again, further along its series."""
    side = finding.old if finding.verdict == "fixed" else finding.new
    if side.history is None or not _saw(outcome, finding, side):
        return False
    if outcome.bad is None:
        return outcome.recorded >= side.history.screen.recorded
    if outcome.signatures and not any(shows(finding.case, run, outcome.signatures) for run in side.history.runs):
        return False
    stretches = [list(group) for _, group in groupby(outcome.versions, lambda version: version.state == "good")]
    own = next((stretch for stretch in stretches if any(version.stack == outcome.bad for version in stretch)), [])
    bad = {version.fingerprint for version in own if version.state == "bad"}
    was_there = finding.verdict != "flaky" and finding.is_worse and _fingerprint(finding.old) in bad
    return _fingerprint(side) in bad and not was_there


def _saw(outcome: Outcome, finding: Finding, side: Side) -> bool:
    if side.history is None or (outcome.case_id, outcome.metric) != (finding.case.id, finding.metric):
        return False
    is_here = outcome.machine is None or outcome.machine.id == side.history.screen.machine.id
    return is_here and any(version.fingerprint == _fingerprint(side) for version in outcome.versions)


def _fingerprint(side: Side) -> str | None:
    return side.history.screen.fingerprint if side.history else None


def _last_try(finding: Finding, outcomes: Sequence[Outcome]) -> Outcome | None:
    """A triage that was started for this finding counts even if it came upon another bug."""
    since = finding.new.history.screen.recorded if finding.new.history else 0
    tried = (one for one in outcomes if one.asked_for == finding.new.stack and one.recorded >= since)
    return outcome_of(finding, outcomes) or next(
        (one for one in reversed(list(tried)) if _saw(one, finding, finding.new)), None
    )


def waiting(bench: Bench, series: Series, outcomes: Sequence[Outcome]) -> list[Finding]:
    """One that ran out of time waits until it has had the whole budget."""
    if not series.triage_budget:
        return []
    findings = (finding for case in series.cases for finding in bench.course(case, series.stacks).findings)
    found: dict[tuple[str, str, str], Finding] = {}
    for finding in by_severity(one for one in findings if one.is_regression):
        outcome = _last_try(finding, outcomes)
        if outcome is None or outcome.interrupted or (outcome.left and outcome.budget < series.triage_budget):
            found.setdefault((finding.case.id, finding.metric, finding.new.stack), finding)
    return list(found.values())


def remove_stale_markers(steps: Steps) -> bool:
    """Says whether any series has findings to triage."""
    outcomes, is_stale = stored(steps.folder), False
    for series in steps.series.values():
        bench = Bench(steps.folder, series.options, steps.store)
        for stack in series.stacks:
            bench.recall(stack)
        if waiting(bench, series, outcomes):
            (steps.folder.root / TRIAGE_MARKER.format(series=series.name)).unlink(missing_ok=True)
            is_stale = True
    return is_stale


def work_off(bench: Bench, series: Series) -> None:
    from layerlab.triage.stages import Wishes, triage

    bench.prepare(series.stacks)
    budget = Budget(series.triage_budget)
    for number, finding in enumerate(waiting(bench, series, stored(bench.folder))):
        if number and budget.left < LEAST_SECONDS:
            return
        log.info("Triage of %s", finding.case.name or finding.case.text)
        wishes = Wishes(budget.left if number else budget.seconds, finding.metric, preferred=finding.new.stack)
        if triage(bench, finding.case, series.stacks, wishes).interrupted:
            raise KeyboardInterrupt
