"""Which stored triage belongs to a finding."""

from collections.abc import Sequence
from itertools import groupby

from layerlab.triage.outcome import Outcome
from layerlab.verdicts.findings import Finding, Side
from layerlab.verdicts.signature import shows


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


def last_try(finding: Finding, outcomes: Sequence[Outcome]) -> Outcome | None:
    """A triage that was started for this finding counts even if it came upon another bug."""
    since = finding.new.history.screen.recorded if finding.new.history else 0
    tried = (one for one in outcomes if one.asked_for == finding.new.stack and one.recorded >= since)
    return outcome_of(finding, outcomes) or next(
        (one for one in reversed(list(tried)) if _saw(one, finding, finding.new)), None
    )
