"""Holds results against the failures that a suite declares as known."""

from layerlab.cases.case import Case
from layerlab.cases.known import KnownFailure
from layerlab.results.history import History


def known_failure(case: Case, history: History | None) -> KnownFailure | None:
    """The declaration that covers this failure. One of another status or phase is a new failure."""
    if history is None or not history.failures:
        return None
    result = history.result
    fitting = (known for known in case.known if result.status in known.statuses and known.phase in (None, result.phase))
    return next((known for known in fitting if known.covers(result.versions)), None)


def unexpected_pass(case: Case, history: History | None) -> KnownFailure | None:
    """The declaration that this result belies. An engine that was only built belies only a failure to build."""
    if history is None or history.failures or not history.runs:
        return None
    fitting = (known for known in case.known if known.always and (known.phase == "build" or not history.only_built))
    return next((known for known in fitting if known.covers(history.result.versions)), None)
