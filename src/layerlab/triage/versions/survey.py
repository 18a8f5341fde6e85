"""Finds the bug on a series, and the versions that broke and fixed the case. Builds only the stacks that it runs."""

import contextlib
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from layerlab.cases.interface import Case, ProgramCase
from layerlab.lab import screening
from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.runner.leases import physical_cores
from layerlab.runner.target import Target
from layerlab.stacks.build import is_built
from layerlab.stacks.model import Stack
from layerlab.triage.bugs import RATE_RUNS, Bug, Failure, MetricRegression, attempts_for, is_good
from layerlab.triage.outcome import Rate, Version
from layerlab.triage.trials import CHECKED, ONCE, TIMED, Trials
from layerlab.triage.versions import bisecting, suspects
from layerlab.util.errors import StackError
from layerlab.verdicts.findings import failure_text
from layerlab.verdicts.metrics import DEVICE_TIME, MEMORY, MetricName, of_case
from layerlab.verdicts.ranges import Range, State, ranges_of, states_of, stops
from layerlab.verdicts.ratios import with_interval
from layerlab.verdicts.signature import of_runs, rank
from layerlab.verdicts.statistics import Change

log = logging.getLogger(__name__)

STEADY_RUNS = 3  # failed runs in a row before a failure counts as steady; a fast case gets up to CHEAP_RUNS
CHEAP_RUNS = 10
CHEAP_SECONDS = 3  # time allowed for the runs beyond STEADY_RUNS
HUNT_SECONDS = 15  # time allowed for rerunning a case that has passed everywhere, in case it is flaky
STACKS_AT_ONCE = 2  # for a program, so that their libraries are imported side by side


@dataclass(frozen=True, kw_only=True)
class SurveyOptions:
    metric: MetricName | None = None  # None: a failure, or else the largest regression
    every_version: bool = False  # go on to the other stacks once the bug has shown
    preferred: str | None = None  # the stack to work on, if the bug is there
    plain_runs: dict[str, Result] = field(default_factory=dict)  # that a program has had already, by stack


class Survey:
    def __init__(self, trials: Trials, case: Case, stacks: Sequence[Stack], options: SurveyOptions) -> None:
        self.trials, self.bench, self.case, self.stacks, self.options = trials, trials.bench, case, stacks, options
        self.metric, self.preferred = options.metric, options.preferred
        self.runs: dict[int, list[Result]] = {}  # by stack index; empty if the case could not be run there
        self.notes: list[str] = []
        self._is_program = isinstance(case, ProgramCase)
        self._rates: dict[int, Rate | None] = {}
        self._regression: MetricRegression | None = None
        self._measured: dict[int, tuple[State, Change | None]] = {}  # against the regression's good stack
        self._compared: set[tuple[int, int, str]] = set()

    def explore(self) -> None:
        """Runs stacks until the bug shows or all have been run."""
        if len(self.stacks) == 2:  # both will be needed
            self._screen(0, 1)
        for index, stack in enumerate(self.stacks):
            is_ready = index not in self.runs and (stack.name in self.bench.targets or self.bench.recall(stack))
            if is_ready and not screening.missing(self.bench, [self.case], self._target(index)):
                self._screen(index)
        at_once = min(STACKS_AT_ONCE, len(physical_cores())) if self._is_program else 1
        while self.options.every_version or not self._bug_has_shown():
            if not (indices := bisecting.next_to_explore(self.runs, self._built, at_once)):
                break
            self._screen(*indices)
        if not self._bug_has_shown() and self.metric in (None, "status"):
            self._look_for_flaky_failure()
            self._bug_has_shown()

    @property
    def may_have_regressed(self) -> bool:
        """Whether to look for a regression in time or memory: two stacks can be timed, and no failure is being triaged.

        A script's failure on its oldest stacks does not count, if it runs to its end on later ones.
        """
        worst = self._worst
        timed = [index for index in self.runs if self._is_comparable(index)]
        is_behind = worst is None or (self._never_passed_before(*worst) and max(timed, default=-1) >= worst[0])
        return self.metric != "status" and is_behind and len(timed) > 1

    def find_time_or_memory_bug(self) -> None:
        """Looks for a regression in time or memory, or else for one that a later stack has fixed."""
        if not self._look_for_regression(gains=False):
            self._look_for_regression(gains=True)

    def narrow(self) -> None:
        """Bisects until no untried stack is left between a bad stack and a good one."""
        while True:
            self._settle()
            if (index := bisecting.next_to_narrow(self.states, self._built)) is None:
                return
            self._screen(index)

    @property
    def states(self) -> list[State | None]:
        if self._regression:
            return [self._state_by_metric(index) for index in range(len(self.stacks))]
        runs, shown = [self.runs.get(index) for index in range(len(self.stacks))], []
        if worst := self._worst:
            shown = self.runs[worst[0]]
            # Runs on another machine do not count, so their stack is passed over.
            runs = [[] if of_stack and of_stack[0].machine.id != worst[1].machine.id else of_stack for of_stack in runs]
        is_steady = bool(shown) and all(run.failed for run in shown)
        return states_of(self.case, runs, of_runs(self.case, shown), is_steady)

    def bug(self) -> Bug | None:
        """The bug that was found, if any. A failure is paired with the nearest good stack, a later one if possible."""
        if self._regression:
            return self._regression
        if not (worst := self._worst):
            return None
        index, seen = worst
        good = [i for i, state in enumerate(self.states) if state == "good"]
        nearest = min(good, key=lambda i: (i < index, abs(i - index)), default=None)
        target = None if nearest is None else self._target(nearest)
        others = [run for run in self.runs[index] if run.failed and run is not seen]
        return Failure(self.trials, self.case, self._target(index), target, seen, self._rates.get(index), others)

    def edges(self) -> list[tuple[Target, Target]]:
        """The (bad, good) pairs of stacks between which the state changes, the latest first."""
        return [(self._target(bad), self._target(good)) for bad, good in bisecting.edges(self.states)]

    def index_of(self, target: Target) -> int:
        return [stack.name for stack in self.stacks].index(target.stack.name)

    def first_run(self, target: Target) -> Result:
        return self.runs[self.index_of(target)][0]

    def ranges(self) -> list[Range]:
        runs = [self.runs.get(index, []) for index in range(len(self.stacks))]
        return ranges_of(stops([(stack.name, stack.follows) for stack in self.stacks], self.states, runs))

    def table(self) -> list[Version]:
        states, rows = self.states, []
        inferred = bisecting.inferred(states)
        for index, stack in enumerate(self.stacks):
            row = Version(stack=stack.name, state=states[index] or inferred.get(index), inferred=index in inferred)
            if states[index]:
                row.detail = self._detail(index)
            if self.runs.get(index):
                row.versions, row.fingerprint = self.runs[index][0].versions, self.runs[index][0].fingerprint
            rows.append(row)
        return rows

    @property
    def _built(self) -> list[bool]:
        built = []
        for stack in self.stacks:
            built.append(False)
            with contextlib.suppress(StackError):  # the error is reported if the stack is tried
                built[-1] = is_built(stack, self.bench.folder)
        return built

    @property
    def _worst(self) -> tuple[int, Result] | None:
        failures = [(i, run) for i, runs in self.runs.items() for run in runs if run.failed]
        if self.metric not in (None, "status") or self._regression:
            return None
        return min(
            failures,
            key=lambda failure: (
                self.stacks[failure[0]].name != self.preferred,
                self._never_passed_before(*failure),
                rank(failure[1]),
                -failure[0],
            ),
            default=None,
        )

    def _never_passed_before(self, index: int, failure: Result) -> bool:
        """Whether a script has passed on no earlier stack. An old release may just lack something that it uses."""
        earlier = (runs for other, runs in self.runs.items() if other < index and runs)
        return self._is_program and not any(all(is_good(run, failure) for run in runs) for runs in earlier)

    def _target(self, index: int) -> Target:
        return self.bench.targets[self.stacks[index].name]

    def _history(self, index: int) -> History:
        return self.trials.screening(self.case, self._target(index), DEVICE_TIME)

    def _screen(self, *indices: int) -> None:
        """Runs the case on these stacks and stores the results, for `run`, the report and later triages."""
        targets = self.trials.targets([self.stacks[index] for index in indices])
        screening.screen(self.bench, [self.case], targets)
        histories = {target.stack.name: self.bench.history(self.case, target) for target in targets}
        for index in indices:
            self._note_runs(index, histories.get(self.stacks[index].name))

    def _note_runs(self, index: int, history: History | None) -> None:
        stack = self.stacks[index]
        runs = history.runs or [history.screen] if history else []
        # Ignore a failure in a process that had run other cases: one of those may have caused it.
        self.runs[index] = [run for run in runs if run.fresh or not run.failed]
        if history and history.failures and not any(run.failed for run in self.runs[index]):
            self.notes.append(f"On {stack.name} the case failed after other cases in the same process, but not alone.")
        log.info("%s: %s", stack.name, self._detail(index))

    def _run_again(self, index: int) -> None:
        is_timed = self._worst is not None and self._worst[1].phase == "timing"
        is_plain = self._is_program and self._worst is not None and self._worst[1].phase != "check"
        how = TIMED if is_timed else ONCE if is_plain else CHECKED
        self.runs[index].append(self.trials.run(self.case, self._target(index), how))

    def _bug_has_shown(self) -> bool:
        if self.metric not in (None, "status"):
            return self._look_for_regression(gains=False)
        if not (worst := self._worst):
            return False
        if self._never_passed_before(*worst) and len(self.runs) < len(self.stacks):
            return False
        self._measure_rate(worst[0])
        # Keep looking if the case is only unsupported and a later stack passes: that is seldom the bug in question.
        return worst[1].status != "unsupported" or "good" not in self.states[worst[0] :]

    def _measure_rate(self, index: int) -> None:
        if index in self._rates:
            return
        runs, end = self.runs[index], time.monotonic() + (0 if self._is_program else CHEAP_SECONDS)
        while len(runs) < (CHEAP_RUNS if time.monotonic() < end else STEADY_RUNS) and all(run.failed for run in runs):
            self._run_again(index)
        is_flaky = not all(run.failed for run in runs)
        try:
            while is_flaky and len(runs) < RATE_RUNS:
                self._run_again(index)
        finally:
            self._rates[index] = Rate(failures=sum(run.failed for run in runs), runs=len(runs)) if is_flaky else None

    def _look_for_flaky_failure(self) -> None:
        end = time.monotonic() + HUNT_SECONDS
        for index in [i for i, state in enumerate(self.states) if state == "good"][::-1]:
            while len(self.runs[index]) < CHEAP_RUNS and time.monotonic() < end and not self._worst:
                self._run_again(index)

    def _settle(self) -> None:
        """Confirms the state of each stack that has run, with more runs or rounds where they are needed."""
        while (regression := self._regression) and (due := self._next_to_measure(regression)) is not None:
            self._measured[due] = regression.measured(self.case, self._target(due))
        for index, runs in list(self.runs.items()):
            while (worst := self._worst) and self.states[index] == "good":
                self._measure_rate(worst[0])
                if len(runs) >= attempts_for(self._rates[worst[0]]):
                    break
                self._run_again(index)
        if worst := self._worst:
            self._measure_rate(worst[0])

    def _next_to_measure(self, regression: MetricRegression) -> int | None:
        screened = {i: regression.metric.read(self.runs[i][0]) or 0 for i in self.runs if self._is_comparable(i)}
        infers = self._is_program and not self.options.every_version  # a program's rounds are slow
        seems_bad = {i: infers and value > regression.halfway for i, value in screened.items()}
        return bisecting.next_to_confirm(seems_bad, {i: state == "bad" for i, (state, _) in self._measured.items()})

    def _look_for_regression(self, gains: bool) -> bool:
        """Looks for the largest confirmed regression between neighbours, or gain. Returns whether there is one."""
        histories = {index: self._history(index) for index in self.runs if self._is_comparable(index)}
        waiting = suspects.ranked(self.case, histories, self.metric, gains)
        waiting.sort(key=lambda suspect: self.stacks[suspect.bad].name != self.preferred)
        while waiting and not self._regression:
            good, bad, name = waiting.pop(0)
            if self._confirm(good, bad, name) and (good, bad, MEMORY.name) in waiting:
                stack = self.stacks[bad].name
                self.notes.append(f"It may also take more memory on {stack}. To triage that, add --metric memory.")
        return self._regression is not None

    def _confirm(self, good: int, bad: int, name: MetricName) -> bool:
        metric = of_case(self.case, timed=self.runs[good][0])[name]
        if (good, bad, metric.name) in self._compared:
            return False
        self._compared.add((good, bad, metric.name))
        pair, seen = (self._target(good), self._target(bad)), self._history(bad)
        finding = self.trials.confirmed(self.case, self._history(good), seen, pair, metric)
        if finding.is_worse and finding.change:
            self._regression = MetricRegression(
                self.trials, self.case, pair[1], pair[0], seen.screen, metric, finding.change
            )
            self._measured = {good: ("good", None), bad: ("bad", finding.change)}
        elif finding.verdict == "unclear":
            stacks = f"{pair[0].stack.name} and {pair[1].stack.name}"
            self.notes.append(f"The comparison of {stacks} is unclear: {finding.reason}.")
        return self._regression is not None

    def _is_comparable(self, index: int) -> bool:
        runs = self.runs[index]
        elsewhere = self._regression and runs and runs[0].machine.id != self._regression.bad.machine.id
        is_untimed = any(run.only_tests_failed for run in runs)
        has_ended = bool(runs) and all(is_good(run, None) or run.reached_its_end for run in runs)
        return has_ended and not (elsewhere or is_untimed)

    def _state_by_metric(self, index: int) -> State | None:
        if self._regression and index in self._measured:
            state, change = self._measured[index]
            is_later = index > self.index_of(self._regression.bad) > self.index_of(self._regression.good)
            return "bad" if state == "passed_over" and is_later and change and change.low > 1 else state  # no fix
        return "passed_over" if index in self.runs and not self._is_comparable(index) else None

    def _detail(self, index: int) -> str:
        if not (runs := self.runs[index]):
            return self.bench.absence(self.case, self.stacks[index].name).partition("\n")[0]
        failures = [run for run in runs if run.failed]
        if failures:
            rate = f"{Rate(failures=len(failures), runs=len(runs))}: " if len(failures) < len(runs) else ""
            kinds = {run.status: failure_text(run) for run in reversed(failures)}
            return rate + "; or ".join(reversed(kinds.values()))
        if runs[0].status != "pass":
            return runs[0].message
        if self._worst and runs[0].machine.id != self._worst[1].machine.id:
            return f"pass, but on another machine: {runs[0].machine}"
        metric = self._regression.metric if self._regression else DEVICE_TIME
        value, (_, change) = metric.read(runs[0]), self._measured.get(index, (None, None))
        figure = metric.show(value) if value else None
        if change and self._regression:
            figure = f"{metric.show(change.new)}, {with_interval(change)} of {self._regression.good.stack.name}'s"
        return ", ".join(filter(None, ["pass", figure, runs[0].backend]))
