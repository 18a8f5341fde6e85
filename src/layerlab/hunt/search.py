"""The hunt's loop: it shares the budget between drawing cases and examining suspects."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from layerlab.cases.layers.case import LayerCase
from layerlab.hunt import confirming, known, record, reporting
from layerlab.hunt.confirming import CONFIRMING, Confirmed
from layerlab.hunt.grouping import GROUPING, Groups
from layerlab.hunt.jobs import JobKind, Jobs
from layerlab.hunt.record import Hunt
from layerlab.hunt.steering import DRAWING, Batch, Steering, has_run, kernels_of
from layerlab.hunt.suspects import Results, Suspect, screen, suspects, timed_again_alone
from layerlab.lab.bench import Bench
from layerlab.lab.own_errors import OwnErrors
from layerlab.runner.target import Target
from layerlab.triage.budget import Budget, OutOfTime
from layerlab.triage.trials import Trials
from layerlab.util.errors import StackError

# Batch N is steered only by the batches up to N - LAG, so that the cases do not depend on which job ends first.
LAG = 16
FULL_EVERY = 3  # of two stacks, the older checks every case in one batch of this many, which finds what was fixed
BATCHES_PER_PAIR = 40  # in a series, the newest stack is compared with each older one in turn
# While there is time to draw cases, each kind of job may take at most this share of the time so far.
SHARES = {"failure": 0.3, "slowdown": 0.15, "compiled": 0.1}
LAST_SHARE = 0.1  # of the budget: in this last part, suspects come first
# Where jobs share a GPU, this last part goes to the suspects that need it to themselves, if there are any.
ALONE_SHARE = 0.2
ALONE_SHRINK_SECONDS = 3.0
FIRST_COMPILE_SECONDS = 30
MAX_SHRINK_SECONDS = {"cpu": 8.0, "cuda": 20.0}
CONFIRM_SECONDS = 30  # a suspect that is being confirmed may take this long, even past the budget
OVERTIME_SHARE = 0.05  # past the budget, failures are still confirmed for this share of it,
LEAST_OVERTIME = 3  # or for this many seconds
SECONDS_PER_STACK = 12  # kept for running the bugs on the other stacks of a series
SAVE_SECONDS = 30
MAX_LISTED = 100  # cases that were not confirmed

Watcher = Callable[[Hunt], None]
NoBug = Literal["undecided", "not_repeated", "too_long", "own_error"]


class Search:
    def __init__(
        self,
        bench: Bench,
        jobs: Jobs,
        targets: Sequence[Target],
        steering: Steering,
        listed: Sequence[LayerCase],
        outcome: Hunt,
        errors: OwnErrors,
        watch: Watcher,
    ) -> None:
        self.bench, self.jobs, self.targets, self.steering = bench, jobs, targets, steering
        self.listed, self.outcome, self.errors, self.watch = listed, outcome, errors, watch
        self.whole = Budget(outcome.budget)
        self.budget = Budget(
            max(outcome.budget / 2, outcome.budget - SECONDS_PER_STACK * len(targets[2:]) / jobs.slots)
        )
        self.groups = Groups(errors)
        self._drawn = self._learned = 0  # batches
        self._screened: dict[int, tuple[Batch, dict[LayerCase, Results]]] = {}
        self._ops_tried: set[str] = set()
        self._kernels: set[str] = set()  # the steering learns of them later
        self._saved = 0.0

    def run(self) -> Hunt:
        try:
            while self._start_jobs():
                with self.errors.guard("finishing a job"):
                    self.jobs.wait()
                self._report()
            with self.errors.guard(reporting.REPORTING):
                reporting.place_in_series(self.jobs, self.groups, self.targets, self.listed)
            self.outcome.is_finished = True
        except KeyboardInterrupt:
            self.outcome.interrupted = True
        finally:
            self.jobs.stop()
            self._learn(self._drawn)
            self._saved = -SAVE_SECONDS
            self._report()
        return self.outcome

    def _start_jobs(self) -> bool:
        """Gives each free slot a job, and returns whether any is running."""
        newest = self.targets[-1].stack.name
        with self.errors.guard("choosing what to run"):
            while self.jobs.can_start and newest not in self.bench.refused and self._start_job():
                pass
        return not self.jobs.is_idle

    def _start_job(self) -> bool:
        left, seconds = self.budget.left, self.budget.seconds
        may_draw = left > 0 and self._learn(self._drawn - LAG + 1)

        def has_time_for(kind: JobKind, cost: float = 0) -> bool:
            return self.jobs.spent(kind) + cost / self.jobs.slots <= SHARES[kind] * (seconds - left)

        is_late = not may_draw or left < LAST_SHARE * seconds
        may_confirm = left > -max(LEAST_OVERTIME, OVERTIME_SHARE * seconds)
        if (
            may_confirm
            and (is_late or has_time_for("failure"))
            and (suspect := self.groups.take(self._can_confirm_now))
        ):
            return self._examine("failure", suspect)
        if self.jobs.shares_gpu:
            is_closing = left < ALONE_SHARE * seconds + self.jobs.longest_recent("drawn")
            if is_closing and any(waiting.needs_device_alone for waiting in self.groups.waiting):
                return self.jobs.is_idle and self._start_alone(left, may_confirm)
        elif (
            left > 0
            and (is_late or has_time_for("slowdown"))
            and (suspect := self.groups.take(lambda waiting: waiting.ratio > 0))
        ):
            return self._examine("slowdown", suspect)
        cost = FIRST_COMPILE_SECONDS * len(self._pair())
        if left > 2 * cost and has_time_for("compiled", cost) and (batch := self.steering.compiled()):
            job = partial(self._screen, cases=[batch[0][1]], targets=self._pair())
            self.jobs.start("compiled", left, job, partial(self._find_suspects, self._pair()), compiles=True)
            return True
        if may_draw:
            self._draw()
        return may_draw

    def _start_alone(self, left: float, may_confirm: bool) -> bool:
        if left > 0 and (
            roughly_timed := [waiting for waiting in self.groups.waiting if waiting.ratio and not waiting.was_alone]
        ):

            def job(trials: Trials) -> list[Suspect]:
                try:
                    with self.errors.guard(CONFIRMING, bench=trials.bench):
                        return timed_again_alone(trials, roughly_timed)
                except (OutOfTime, StackError):
                    return roughly_timed
                return [
                    replace(waiting, was_alone=True) for waiting in roughly_timed
                ]  # each is then confirmed by itself

            self.jobs.start("slowdown", left, job, partial(self.groups.exchange, roughly_timed), alone=True)
            return True
        suspect = self.groups.take(lambda waiting: left > 0 or (may_confirm and not waiting.ratio))
        return bool(suspect and self._examine("slowdown", suspect, alone=True))

    def _can_confirm_now(self, suspect: Suspect) -> bool:
        return not (suspect.needs_device_alone if self.jobs.shares_gpu else suspect.ratio)

    def _pair(self) -> list[Target]:
        *older, newest = [target for target in self.targets if target.stack.name not in self.bench.refused]
        return (
            [older[-1 - (self.outcome.seed + self._drawn // BATCHES_PER_PAIR) % len(older)], newest]
            if older
            else [newest]
        )

    def _draw(self) -> None:
        number, batch, pair = self._drawn, self.steering.batch(), self._pair()
        self._drawn += 1

        def finish(found: dict[LayerCase, Results]) -> None:
            self._screened[number] = batch, found
            self._find_suspects(pair, found)

        cases = [case for _, case in batch]
        compiles = any(case.setting("compile") for case in cases)
        in_full = bool(self.targets[2:]) or not number % FULL_EVERY
        job = partial(self._screen, cases=cases, targets=pair, in_full=in_full)
        self.jobs.start("drawn", self.budget.left, job, finish, compiles)

    def _screen(
        self, trials: Trials, cases: Sequence[LayerCase], targets: Sequence[Target], in_full: bool = True
    ) -> dict[LayerCase, Results]:
        found: dict[LayerCase, Results] = {}
        self.errors.run_batch(trials.bench, cases, lambda batch: found.update(screen(trials, batch, targets, in_full)))
        return found

    def _learn(self, count: int) -> bool:
        """Tells the steering of the first `count` batches, in order. Returns whether all of them have ended."""
        while self._learned < count and self._learned in self._screened:
            batch, found = self._screened.pop(self._learned)
            self._learned += 1
            for op, case in batch:
                with self.errors.guard(DRAWING, case):
                    if result := found.get(case, {}).get(self.targets[-1]):
                        self.steering.learn(op, case, result)
        return self._learned >= count

    def _find_suspects(self, pair: Sequence[Target], found: dict[LayerCase, Results]) -> None:
        for case, results in found.items():
            with self.errors.guard(GROUPING, case):
                for suspect in suspects(case, results, pair):
                    self.groups.add(suspect)
                if results:
                    self._count(case, results, pair[-1])

    def _count(self, case: LayerCase, results: Results, newest: Target) -> None:
        ran = [result for result in results.values() if has_run(result)]
        self.outcome.tried += bool(ran)
        self.outcome.rejected += not ran
        self.outcome.partly_checked += bool(ran) and all(
            result.checked != "full" and not result.failed for result in ran
        )
        self._kernels |= kernels_of(case, results[newest]) if newest in results else set()
        self._ops_tried.update(case.ops if ran else ())

    def _examine(self, kind: JobKind, suspect: Suspect, alone: bool = False) -> bool:
        pair = [target for target in self.targets if target.stack.name in suspect.states]
        fair = self.budget.left * self.jobs.slots / (self.groups.waiting_groups + 1)
        seconds = min(MAX_SHRINK_SECONDS[suspect.bad.machine.device], fair, self.budget.left)
        seconds = min(seconds, ALONE_SHRINK_SECONDS) if alone else seconds
        slowness = 4 if suspect.case.setting("compile") else 1

        def job(trials: Trials) -> Confirmed | NoBug:
            found = None
            with self.errors.guard(CONFIRMING, suspect.case, trials.bench):
                try:
                    shrink_seconds = min(seconds * slowness, self.budget.left)
                    if found := confirming.confirm(trials, suspect, pair, shrink_seconds, self.errors):
                        found.known = known.name_of(trials, found, pair, self.listed)
                except confirming.OnlyLong:
                    return "too_long"
                except (OutOfTime, StackError):
                    return found or "undecided"
                return found or "not_repeated"
            return found or "own_error"

        self.jobs.start(
            kind,
            (max(0, seconds) + CONFIRM_SECONDS) * slowness,
            job,
            partial(self._finish_suspect, suspect),
            slowness > 1,
            alone,
        )
        return True

    def _finish_suspect(self, suspect: Suspect, found: Confirmed | NoBug) -> None:
        before = len(self.groups.bugs)
        if found == "undecided":
            self.groups.give_back(suspect)
            return
        self.groups.settle(suspect, found if isinstance(found, Confirmed) else None)
        listed = self.outcome.too_long if found == "too_long" else self.outcome.not_repeated
        if found in ("too_long", "not_repeated") and suspect.seen.failed and len(listed) < MAX_LISTED:
            listed.append(suspect.case.text)
        if len(self.groups.bugs) > before:
            self._saved = -SAVE_SECONDS

    def _report(self) -> None:
        """Brings the outcome up to date. It is stored now and then, so that even a kill loses little."""
        outcome, waiting = self.outcome, sorted(self.groups.waiting, key=lambda suspect: bool(suspect.ratio))
        outcome.seconds = round(self.whole.seconds - self.whole.left, 1)
        outcome.bugs = reporting.as_records(self.groups.bugs, self.targets, self.errors)
        outcome.kernels, outcome.ops_tried = sorted(self._kernels), len(self._ops_tried)
        with self.errors.guard(reporting.REPORTING):
            outcome.unconfirmed = [suspect.case.text for suspect in waiting[:MAX_LISTED]]
        outcome.unconfirmed_failures = sum(not suspect.ratio for suspect in waiting)
        outcome.refused = dict(self.bench.refused)
        outcome.own_errors = {message: list(cases) for message, cases in self.errors.cases.copy().items()}
        if outcome.seconds - self._saved >= SAVE_SECONDS:
            self._saved = outcome.seconds
            record.save(outcome, self.bench.folder)
        self.watch(outcome)
