"""Tries each remedy on the original case, and keeps those whose values are right."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from layerlab.cases.interface import Case
from layerlab.cases.triage_support import support_for
from layerlab.cases.variants import Remedy
from layerlab.lab.own_errors import OwnErrors
from layerlab.results.records import Result
from layerlab.runner.supervisor import Experiment
from layerlab.runner.target import Target
from layerlab.triage.bugs import Bug, is_good
from layerlab.triage.outcome import Cost, Outcome, Workaround
from layerlab.triage.trials import TIMED
from layerlab.triage.workarounds import errata
from layerlab.triage.workarounds.other_version import of_version
from layerlab.triage.workarounds.relevance import WITHOUT_FAST_PATH, could_help

log = logging.getLogger(__name__)


class Workarounds:
    """Adds each workaround to the outcome as soon as it is tried, so that the search can be stopped at any time."""

    def __init__(
        self, bug: Bug, minimal: Case, good: Mapping[Target, Result], outcome: Outcome, errors: OwnErrors
    ) -> None:
        """`good` has the case's result on each stack that may be offered in place of the bad one."""
        self.bug, self.outcome, self.good, self.errors = bug, outcome, good, errors
        remedies = support_for(bug.case).remedies(bug.case, bug.as_symptom, minimal)
        self.waiting = [remedy for remedy in remedies if could_help(remedy, bug, outcome.culprits)]
        self._results: dict[tuple[object, ...], tuple[Result, bool]] = {}

    def try_all(self) -> None:
        bug = self.bug
        for target, result in self.good.items():
            self._record(of_version(bug, target), result, self._is_acceptable(result))
        self.outcome.baseline = self._baseline()
        if bug.variants.takes_errata:
            if remedy := errata.find(bug, lambda candidate: self._tried(candidate)[1]):
                self._record(remedy, *self._tried(remedy))
            else:
                self.outcome.notes.append("No errata file was tried: cuDNN's log shows no engine being executed.")
        while self.waiting:
            with self.errors.guard(f"trying {self.waiting[0].change}", bug.case, bug.trials.bench):
                self._record(self.waiting[0], *self._tried(self.waiting[0]))
            del self.waiting[0]

    def try_on_the_script(self) -> None:
        """Tries what only a whole program can be told, where the other remedies go to its culprit's case."""
        for remedy in (remedy for remedy in self.waiting if remedy.change == WITHOUT_FAST_PATH):
            known = len(self.outcome.workarounds)
            self._record(remedy, *self._tried(remedy))
            for workaround in self.outcome.workarounds[known:]:  # the others' costs are those of one call
                workaround.cost, workaround.cures_script = Cost(stack=workaround.cost.stack), True

    def _baseline(self) -> Cost | None:
        """The cost of the unchanged case: on the bad stack if it runs to the end there, or else on the good one."""
        bug = self.bug
        if bug.seen.timing:
            return Cost.of(bug.seen)
        if bug.seen.wrong and (result := bug.trials.run(bug.case, bug.bad, replace(TIMED, check=False))).timing:
            return Cost.of(result)
        good = bug.good and self.good.get(bug.good)
        return Cost.of(good) if good and good.timing else None

    def _tried(self, remedy: Remedy) -> tuple[Result, bool]:
        key = remedy.change, remedy.line
        if key not in self._results:
            bug = self.bug
            how = Experiment(timed=True, variables=remedy.variables, rewrite=remedy.rewrite)
            how = errata.with_errata(how, remedy.errata)
            result = bug.trials.run(remedy.case, bug.bad, how)
            works = self._is_acceptable(result) and bug.is_cured(result, remedy.case, bug.bad, how)
            if works and result.failed:  # the worker does not time a run with wrong values
                timed = bug.trials.run(remedy.case, bug.bad, replace(how, check=False))
                result = result.model_copy(update={"timing": timed.timing})
            self._results[key] = result, works
        return self._results[key]

    def _is_acceptable(self, result: Result) -> bool:
        """Whether a workaround's values are good enough. Imprecise ones are, if the bug is a worse failure."""
        return not result.only_built and is_good(result, self.bug.seen if self.bug.seen.failed else None)

    def _record(self, remedy: Remedy, result: Result, works: bool) -> None:
        if result.only_built:
            self.outcome.notes.append(f"With {remedy.change} it builds, but its values could not be checked here.")
        elif works:
            log.info("Works: %s", remedy.change)
            imprecise = [f"the bug is gone, but the values are imprecise: {result.message}"] if result.failed else []
            workaround = Workaround(
                kind=remedy.kind,
                change=remedy.change,
                line=remedy.line,
                case=remedy.case.text,
                cost=Cost.of(result),
                notes=[*remedy.notes, *result.notes, *imprecise],
                files={errata.FILE_NAME: remedy.errata} if remedy.errata else {},
            )
            self.outcome.workarounds.append(workaround)
        elif result.status != "skipped":
            self.outcome.did_not_help.append(remedy.change)
