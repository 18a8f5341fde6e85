"""Which stored triage belongs to a finding."""

from collections.abc import Sequence
from itertools import groupby

from layerlab.results.records import Result
from layerlab.triage.outcome import Outcome
from layerlab.verdicts.findings import failure_text
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.signature import gist, shows


def outcome_of(finding: Finding, outcomes: Sequence[Outcome]) -> Outcome | None:
    """The latest triage of the finding's bug, on stacks with the same fingerprints as now."""
    return next((outcome for outcome in reversed(outcomes) if _is_about(outcome, finding)), None)


def _is_about(outcome: Outcome, finding: Finding) -> bool:
    """Whether the triage is of the finding's bug. Elsewhere in the series, the case may have another or a relapse."""
    side = finding.old if finding.verdict == "fixed" else finding.new
    if side.history is None or not _included_side(outcome, finding, side):
        return False
    if outcome.bad is None:
        return outcome.recorded >= side.history.screen.recorded
    if outcome.signatures and not any(_shows_bug(outcome, finding, run) for run in side.history.runs):
        return False
    stretches = [list(group) for _, group in groupby(outcome.versions, lambda version: version.state == "good")]
    of_bug = next((stretch for stretch in stretches if any(version.stack == outcome.bad for version in stretch)), [])
    bad = {version.fingerprint for version in of_bug if version.state == "bad"}
    was_there = finding.verdict != "flaky" and finding.is_worse and _fingerprint(finding.old) in bad
    return _fingerprint(side) in bad and not was_there


def _shows_bug(outcome: Outcome, finding: Finding, run: Result) -> bool:
    """Whether a run shows the triaged bug. Older signatures kept more words, so the error's text is compared too."""
    is_same_error = run.status == "error" and gist(failure_text(run)) == gist(outcome.symptom or "")
    return is_same_error or shows(finding.case, run, outcome.signatures)


def _included_side(outcome: Outcome, finding: Finding, side: Side) -> bool:
    """Whether the triage was of the finding's case and metric, and of this side's stack and machine."""
    if side.history is None or (outcome.case_id, outcome.metric) != (finding.case.id, finding.metric):
        return False
    if not any(version.fingerprint for version in outcome.versions):  # its budget ran out before the first trial
        return outcome.asked_for == side.stack
    is_here = outcome.machine is None or outcome.machine.id == side.history.screen.machine.id
    return is_here and any(version.fingerprint == _fingerprint(side) for version in outcome.versions)


def _fingerprint(side: Side) -> str | None:
    return side.history.screen.fingerprint if side.history else None


def last_try(finding: Finding, outcomes: Sequence[Outcome]) -> Outcome | None:
    """Like `outcome_of`, but falls back on a triage that was started for this finding and found another bug or none."""
    since = finding.new.history.screen.recorded if finding.new.history else 0
    tried = (outcome for outcome in outcomes if outcome.asked_for == finding.new.stack and outcome.recorded >= since)
    return outcome_of(finding, outcomes) or next(
        (outcome for outcome in reversed(list(tried)) if _included_side(outcome, finding, finding.new)), None
    )
