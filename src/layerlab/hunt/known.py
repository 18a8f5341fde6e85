"""Tells whether a bug is one that the suite known-bugs lists."""

from collections.abc import Sequence

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.suite import load_cases
from layerlab.hunt.confirming import Confirmed
from layerlab.hunt.grouping import is_alike
from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.runner.target import Target
from layerlab.triage.trials import Trials
from layerlab.util.folder import Folder
from layerlab.verdicts.known import known_failure
from layerlab.verdicts.signature import signatures

SUITE = "known-bugs"
FLAKY_ATTEMPTS = 3


def known_bugs(folder: Folder) -> list[LayerCase]:
    return [
        case for case in load_cases([SUITE], folder) if isinstance(case, LayerCase) and case.known and not case.problem
    ]


def name_of(trials: Trials, bug: Confirmed, targets: Sequence[Target], listed: Sequence[LayerCase]) -> str | None:
    """The listed bug that has this one's traits, is declared for every stack that has it, and fails alike there.

    A listed case may have more keys than its bug needs, so it is run without those that the shrunk case lacks.
    """
    shrunk = bug.smallest
    for case in listed:
        if shrunk.seen.failed and shrunk.case.traits <= case.traits and is_declared(case, bug, targets):
            bare = _with_traits_of(case, shrunk.case)
            attempts = 1 if all(declared.always for declared in case.known) and not bug.is_flaky else FLAKY_ATTEMPTS
            results = (trials.run(bare, shrunk.bad) for _ in range(attempts) if bare.traits == shrunk.case.traits)
            if any(known_failure(case, History(run)) and _fails_alike(bare, run, bug) for run in results):
                return case.name or case.text
    return None


def _fails_alike(listed: LayerCase, result: Result, bug: Confirmed) -> bool:
    """Whether `result` shows the bug, in its own form or in another that the listed case declares.

    A bad write crashes or gives garbage, and an error that is gross in a large case is only imprecise in a small one.
    """
    seen = bug.smallest.seen
    if any(is_alike(first, second) for first in signatures(listed, result) for second in bug.signatures):
        return True
    both_spoil_values = all(run.wrong or run.status == "crash" for run in (result, seen))
    return both_spoil_values and result.severity != "imprecise" and known_failure(listed, History(seen)) is not None


def is_declared(case: LayerCase, bug: Confirmed, targets: Sequence[Target]) -> bool:
    bad = (target for target in targets if bug.smallest.states.get(target.stack.name) == "bad")
    return all(any(declared.covers(target.probe.versions) for declared in case.known) for target in bad)


def _with_traits_of(case: LayerCase, other: LayerCase) -> LayerCase:
    for key in case.keys:
        smaller = case.without_key(key)
        case = smaller if smaller and other.traits <= smaller.traits < case.traits else case
    return case
