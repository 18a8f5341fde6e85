"""Matches results against the failures that a suite declares as known."""

from layerlab.cases.interface import Case
from layerlab.cases.known import KnownFailure
from layerlab.results.history import History
from layerlab.results.records import Result


def known_failure(case: Case, history: History | None) -> KnownFailure | None:
    """The known failure that matches this failure. A different status, phase or severity makes it a new failure."""
    if history is None or not history.failures:
        return None
    found = [next((known for known in case.known if _describes(known, run)), None) for run in history.failures]
    return found[-1] if all(found) else None


def unexpected_pass(case: Case, history: History | None) -> KnownFailure | None:
    """The known failure that this pass contradicts. An engine that was only built contradicts only a build failure."""
    if history is None or history.failures or not history.runs:
        return None
    fitting = (known for known in case.known if known.always and (known.phase == "build" or not history.only_built))
    return next((known for known in fitting if known.covers(history.result.versions)), None)


def _describes(known: KnownFailure, result: Result) -> bool:
    is_alike = result.status in known.statuses and known.phase in (None, result.phase)
    return is_alike and (not known.severities or result.severity in known.severities) and known.covers(result.versions)
