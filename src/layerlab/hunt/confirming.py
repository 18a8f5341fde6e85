"""Repeats a suspect in fresh processes, and shrinks it if it is a bug."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from layerlab.cases.interface import Case, ShrinkableCase
from layerlab.cases.layers.case import LayerCase
from layerlab.cases.sizes import Sizes
from layerlab.hunt.suspects import GLANCE, METRICS, VETTED, Suspect, growth, least_ratio, run_all, states_of, suspects
from layerlab.lab.own_errors import OwnErrors
from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.runner.supervisor import Experiment
from layerlab.runner.target import Target
from layerlab.triage.budget import Budget, OutOfTime
from layerlab.triage.bugs import Bug, Failure, MetricRegression
from layerlab.triage.outcome import Rate
from layerlab.triage.shrink.shrinker import SHRINKING, Shrinker
from layerlab.triage.trials import TIMED, Trials
from layerlab.util.errors import StackError
from layerlab.verdicts.findings import changed_values, failure_text
from layerlab.verdicts.metrics import DEVICE_TIME
from layerlab.verdicts.signature import Signature, may_be_the_rerun, of_runs, shows
from layerlab.verdicts.statistics import Change

REPEATS = 2  # a failure must show in this many fresh processes,
MAX_RUNS = 5  # out of at most this many
CUT = 8  # a case that runs out of time is tried with a size divided by this,
MAX_CUTS = 2  # up to so many times
MOST_GROWTH = 4 * CUT**2  # in time, across one cut: work may be quadratic, and slower once it outgrows a cache
CONFIRMING = "confirming a case"


@dataclass
class Confirmed:
    """A bug. `smallest` has its shrunk case, and that case's result and states."""

    smallest: Suspect
    found_as: LayerCase
    message: str
    signatures: list[Signature]
    is_flaky: bool = False
    is_shrunk: bool = False
    count: int = 1
    known: str | None = None
    has_mild_form: bool = False  # some of its cases are only imprecise
    other_forms: tuple[Suspect, ...] = ()  # shrunk cases with the same error, which need other keys


class OnlyLong(Exception):
    """A case ran out of time because it is a lot of work, not because it hung."""


class _RandomFailure(Failure):
    """Its smaller cases are vetted as the random one was, so that shrinking cannot end in an invalid call."""

    @property
    def how(self) -> Experiment:
        return replace(super().how, vetted=True)


class _ChangedValues(Failure):
    def holds(self, candidate: Case) -> bool:
        assert self.good
        old, new = (self.trials.run(candidate, target, VETTED) for target in (self.good, self.bad))
        return old.status == new.status == "pass" and changed_values(old, new) is not None

    def spares_good(self, candidate: Case) -> bool:
        return True

    def cleared_together(self, candidates: Sequence[Case]) -> tuple[int, bool]:
        return Bug.cleared_together(self, candidates)


class _GlancedRegression(MetricRegression):
    """Judges smaller cases by timing a few calls. Only the smallest is then confirmed in rounds."""

    def holds(self, candidate: Case) -> bool:
        return all(self._seem_to_hold([candidate])[0] for _ in range(REPEATS))

    def cleared_together(self, candidates: Sequence[Case]) -> tuple[int, bool]:
        hints = self._seem_to_hold(candidates[:8])
        return [*hints, True].index(True), False

    def _seem_to_hold(self, cases: Sequence[Case]) -> list[bool]:
        old, new = (dict(run_all(self.trials, cases, target, GLANCE)) for target in (self.good, self.bad))
        least = max(math.sqrt(self.change.ratio), least_ratio(self.metric, self.bad.machine.device))
        return [bool(growth(self.metric, old[case], new[case], least)) for case in cases]


def confirm(
    trials: Trials, suspect: Suspect, targets: Sequence[Target], shrink_seconds: float, errors: OwnErrors
) -> Confirmed | None:
    """Returns None if the suspect does not repeat. Raises only before it is known to be a bug."""
    if suspect.status in METRICS:
        return _of_regression(trials, suspect, shrink_seconds, errors)
    if suspect.status == "changed":
        changed = _ChangedValues(trials, suspect.case, suspect.bad, suspect.good, suspect.seen)
        if not all(changed.holds(suspect.case) for _ in range(REPEATS)):
            return None
        smallest, is_shrunk = _shrunk(changed, shrink_seconds, errors)
        message = "its values differ between the stacks, though each agrees with its own float64 rerun"
        return Confirmed(replace(suspect, case=smallest), suspect.case, message, [suspect.signature], False, is_shrunk)
    if may_be_the_rerun(suspect.case, suspect.seen) and (rerun := suspect.case.with_settings(dtype="float64")):
        found = _of_failure(trials, replace(suspect, case=rerun), targets, shrink_seconds, errors)
        if found and found.smallest.status == "crash":
            return replace(found, found_as=suspect.case)
    return _of_failure(trials, suspect, targets, shrink_seconds, errors)


def _of_failure(
    trials: Trials, suspect: Suspect, targets: Sequence[Target], seconds: float, errors: OwnErrors
) -> Confirmed | None:
    case, runs, failures = suspect.case, 0, list[Result]()
    how = replace(VETTED, timed=suspect.seen.phase == "timing")
    while len(failures) < REPEATS <= len(failures) + MAX_RUNS - runs:
        runs += 1
        result = trials.run(case, suspect.bad, how)
        if result.failed and (_is_corruption(result, suspect.seen) or _fails_alike(suspect, result)):
            failures.append(result)
    if len(failures) < REPEATS:
        return None
    rate = Rate(failures=REPEATS, runs=runs) if runs > REPEATS else None
    bug = _RandomFailure(trials, case, suspect.bad, suspect.good, failures[0], rate, failures[1:])
    seen = {target.stack.name: [trials.run(case, target, how)] for target in targets if target is not suspect.bad}
    states = states_of(case, seen | {suspect.bad.stack.name: failures}, bug.signatures)
    bug.good = next((target for target in targets if states[target.stack.name] == "good"), None)
    results = {target: seen.get(target.stack.name, failures)[0] for target in targets}
    if not any(other.seen.failed for other in suspects(case, results, targets)):  # it counted only as a regression
        return None
    if failures[0].status == "timeout" and not bug.good and _is_just_slow(trials, case, suspect.bad):
        raise OnlyLong
    smallest, is_shrunk = _shrunk(bug, seconds, errors)
    result = bug.evidence.get(smallest, failures[0])
    for target in targets:  # the smaller case may run where the first was unsupported
        if smallest != case and states[target.stack.name] not in ("good", "bad"):
            with contextlib.suppress(OutOfTime, StackError), errors.guard(CONFIRMING, smallest, trials.bench):
                again = {target.stack.name: [trials.run(smallest, target, how)]}
                states |= states_of(smallest, again, bug.signatures)
    bug.good = next((target for target in targets if states[target.stack.name] == "good"), None)
    found = Suspect(smallest, result.status, suspect.bad, result, bug.good, states)
    kinds = of_runs(smallest, [result]) + [other for other in bug.signatures if other.status != result.status]
    return Confirmed(found, case, failure_text(result).partition(": ")[2], kinds, rate is not None, is_shrunk)


def _is_just_slow(trials: Trials, case: ShrinkableCase, target: Target) -> bool:
    """Whether a case that ran out of time is just a lot of work. If it hung, a smaller one that ends is quick."""
    for _ in range(MAX_CUTS):
        cuts = (axis.at(axis.value // CUT) for axis in Sizes(case).axes if axis.value >= CUT)
        if not (smaller := next(filter(None, cuts), None)):
            break
        case, result = smaller, trials.run(smaller, target, GLANCE)
        if result.status != "timeout":
            return (DEVICE_TIME.read(result) or 0) * MOST_GROWTH >= trials.timeout
    return False


def _fails_alike(suspect: Suspect, result: Result) -> bool:
    return shows(suspect.case, result, [suspect.signature])


def _is_corruption(*results: Result) -> bool:
    """A bad read or write may crash in one run, and give wrong values in the next."""
    return all(result.status in ("crash", "wrong") and result.severity != "imprecise" for result in results)


def _of_regression(trials: Trials, suspect: Suspect, seconds: float, errors: OwnErrors) -> Confirmed | None:
    assert suspect.good
    metric, pair = METRICS[suspect.status], (suspect.good, suspect.bad)

    def change_of(case: LayerCase) -> Change | None:
        old, new = (History(trials.run(case, target, replace(TIMED, check=False))) for target in pair)
        least = least_ratio(metric, suspect.bad.machine.device)
        if not growth(metric, old.screen, new.screen, least):
            return None
        finding = trials.confirmed(case, old, new, pair, metric)
        return finding.change if finding.is_worse and finding.change and finding.change.ratio >= least else None

    if not (change := change_of(suspect.case)):
        return None
    bug = _GlancedRegression(trials, suspect.case, suspect.bad, suspect.good, suspect.seen, metric, change)
    case, is_shrunk = suspect.case, False
    smallest, has_ended = _shrunk(bug, seconds, errors)
    with contextlib.suppress(OutOfTime, StackError), errors.guard(CONFIRMING, smallest, trials.bench):
        if smaller_change := change if smallest == case else change_of(smallest):
            case, change, is_shrunk = smallest, smaller_change, has_ended
    found = replace(suspect, case=case, ratio=change.ratio)
    return Confirmed(found, suspect.case, bug.in_words(change), [suspect.signature], is_shrunk=is_shrunk)


def _shrunk(bug: Bug, seconds: float, errors: OwnErrors) -> tuple[LayerCase, bool]:
    """The smallest case found in the time, and whether shrinking tried every candidate."""
    shrinker, whole = Shrinker(bug, is_quiet=True, errors=errors), bug.trials.budget
    bug.trials.budget = Budget(min(seconds, whole.left))
    is_shrunk = False
    try:
        with contextlib.suppress(OutOfTime, StackError), errors.guard(SHRINKING, bug.case):
            shrinker.run()
            is_shrunk = not shrinker.has_left_out
    finally:
        bug.trials.budget = whole
    assert isinstance(shrinker.best, LayerCase)
    return shrinker.best, is_shrunk
