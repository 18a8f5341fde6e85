"""Runs a triage's experiments, each in a fresh worker, within its budget."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from layerlab.cases.interface import Case, ProgramCase
from layerlab.lab.baselines.stack import BaselineStack
from layerlab.lab.bench import Bench
from layerlab.lab.confirming import take_turns
from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.runner.obstacles import why_not
from layerlab.runner.supervisor import Experiment, Supervisor, new_result
from layerlab.runner.target import Target
from layerlab.runner.tracing import Trace
from layerlab.stacks.model import Stack
from layerlab.triage.budget import Budget, OutOfTime
from layerlab.util.errors import StackError
from layerlab.verdicts.findings import compare
from layerlab.verdicts.metrics import Metric
from layerlab.verdicts.model import Finding, Side
from layerlab.worker.protocol import ShrinkOptions
from layerlab.worker.tracing.records import TraceOptions

MAX_WARM_PARENTS = 4
GRACE_SECONDS = 5  # how long a phase of a trial may run past the end of the budget

CHECKED, TIMED, ONCE = Experiment(), Experiment(timed=True), Experiment(check=False, once=True)
PLAIN = Experiment(check=False, timed=True)  # of a program


class Trials:
    """Raises OutOfTime when the budget is spent, and StackError when a stack can no longer be used."""

    def __init__(self, bench: Bench, budget: Budget) -> None:
        self.bench, self.budget = bench, budget
        self.timeout = bench.options.timeout
        self.needs_every_module = False  # a program fails without one, instead of being skipped
        self._warm: list[str] = []
        self._rounds: dict[tuple[Case, Target, Target], tuple[History, History]] = {}

    def target(self, stack: Stack) -> Target | None:
        return next(iter(self.targets([stack])), None)

    def targets(self, stacks: Sequence[Stack]) -> list[Target]:
        """Prepares stacks, building them if needed. `bench.refused` says why one that is left out cannot be used."""
        self.budget.check()
        for stack in stacks:
            self.keep_warm(stack)
        return self.bench.prepare(stacks)

    def keep_warm(self, stack: Stack) -> None:
        self._warm = [*(name for name in self._warm if name != stack.name), stack.name]
        while len(self._warm) > MAX_WARM_PARENTS:
            self.bench.release(self._warm.pop(0))

    def run(self, case: Case, target: Target, how: Experiment = CHECKED) -> Result:
        return self.judged(self.run_together([case], target, how)[0])

    def judged(self, result: Result) -> Result:
        """With `needs_every_module`, a run that was skipped for a missing module is the error that it was."""
        if not (self.needs_every_module and result.status == "skipped" and result.program):
            return result
        if not (module := result.program.missing_module):
            return result
        message = f"{result.program.exception}: this stack has no module {module}"
        return result.model_copy(update={"status": "error", "phase": "forward", "message": message})

    def run_together(self, cases: Sequence[Case], target: Target, how: Experiment) -> list[Result]:
        """Runs as many of the cases, in order, as one worker can. It stops at a failure that may have corrupted it."""
        if reason := why_not(cases[0], target):
            return [new_result(cases[0], target, self.bench.store.run, status="skipped", message=reason)]
        if isinstance(target.stack, BaselineStack):
            return [target.stack.result_of(cases[0], how, self.bench.store.run)]
        runnable = next((cases[:n] for n, case in enumerate(cases) if why_not(case, target)), cases)
        with self._reserve(runnable, target):
            return self._unless_cut_short(self._fresh_worker(target).try_out(runnable, how))

    def trace(
        self, case: Case, target: Target, options: TraceOptions, variables: dict[str, str] | None = None
    ) -> Trace:
        assert isinstance(case, ProgramCase)
        if isinstance(target.stack, BaselineStack):
            return target.stack.trace_of(case, options)
        with self._reserve([case], target):
            trace = self._fresh_worker(target).trace(case, options, variables)
        if trace.failure:
            self.budget.check()  # the end of the budget may have cut it short
        return trace

    def shrink_graph(self, case: Case, target: Target, options: ShrinkOptions) -> None:
        assert isinstance(case, ProgramCase)
        with self._reserve([case], target):
            self._fresh_worker(target).shrink_graph(case, options)

    def screening(self, case: Case, target: Target, metric: Metric) -> History:
        stored = self.bench.history(case, target)
        return stored or History(self.run(case, target, replace(TIMED, cold=metric.cold)))

    def confirmed(
        self,
        case: Case,
        old: History,
        new: History,
        pair: tuple[Target, Target],
        metric: Metric,
        is_enough: Callable[[Finding], bool] = lambda finding: finding.verdict != "unclear",
    ) -> Finding:
        """The finding for this metric, once it `is_enough` or `compare` would run no more rounds for it.

        A program's rounds are slow, so it goes on from those that it has had between these stacks.
        """
        old, new = self._rounds.get((case, *pair), (old, new))
        while True:
            found = compare(case, Side(pair[0].stack.name, old), Side(pair[1].stack.name, new))
            finding = next((finding for finding in found if finding.metric == metric.name), None)
            if finding is None:
                return replace(found[0], verdict="same", change=None, need=None)
            if finding.need is None or is_enough(finding):
                return finding
            with self._reserve([case], *pair):
                turns = take_turns(self._fresh_worker, pair, [case], finding.need, len(old.later))
                results = {target: self._unless_cut_short(list(measured)) for target, measured in turns}
            old = History(old.screen, [*old.later, *results[pair[0]]])
            new = History(new.screen, [*new.later, *results[pair[1]]])
            if isinstance(case, ProgramCase):
                self._rounds[case, *pair] = old, new

    def _fresh_worker(self, target: Target) -> Supervisor:
        timeout = min(self.timeout, max(0, self.budget.left) + GRACE_SECONDS)
        return replace(self.bench.fresh_worker(target), timeout=timeout, on_lost=None)

    @contextlib.contextmanager
    def _reserve(self, cases: Sequence[Case], *targets: Target) -> Iterator[None]:
        self.budget.check()
        for target in targets:
            self._require_usable(target)
            self.keep_warm(target.stack)
        with self.bench.reserve(targets, cases):
            for target in targets:
                self._require_usable(target)
            try:
                yield
            except StackError:
                for target in targets:  # the warm parent's reply may be half read, so it cannot be reused
                    self.bench.release(target.stack.name)
                raise

    def _require_usable(self, target: Target) -> None:
        if reason := self.bench.refused.get(target.stack.name):
            raise StackError(reason, target.stack.name)

    def _unless_cut_short(self, results: list[Result]) -> list[Result]:
        if any(result.status == "timeout" and (result.time_limit or 0) < self.timeout for result in results):
            raise OutOfTime
        return results
