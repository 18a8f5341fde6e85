"""Runs the cases that have no current result, and repeats each failure alone."""

from collections.abc import Callable, Sequence
from functools import partial

from layerlab.cases.interface import Case, PlannedCase, ProgramCase
from layerlab.lab.bench import Bench
from layerlab.lab.own_errors import OwnErrors
from layerlab.lab.shared_screening import screen_shared
from layerlab.results.records import CHECK, Result
from layerlab.runner import stepping
from layerlab.runner.capacity import MIN_CASES_PER_WORKER, Capacity
from layerlab.runner.obstacles import why_not
from layerlab.runner.supervisor import Supervisor, new_result
from layerlab.runner.target import Target
from layerlab.runner.warm_worker import failure_to_mention, is_conclusive
from layerlab.worker.protocol import HARMLESS, Status

Watcher = Callable[[str, int, int], None]  # progress callback: (what is being done, done, total)


def unwatched(what: str, done: int, total: int) -> None:
    pass


def missing(bench: Bench, cases: Sequence[Case], target: Target, again: bool = False) -> list[Case]:
    if target.is_baseline:
        return []
    return [case for case in cases if _is_stale(bench, case, target, again) or _needs_repeat(bench, case, target)]


def screen(
    bench: Bench,
    cases: Sequence[Case],
    targets: Sequence[Target],
    again: bool = False,
    watch: Watcher = unwatched,
) -> None:
    """With `again`, no result of an earlier command is used."""
    OwnErrors().run_batch(bench, cases, lambda batch: _screen(bench, batch, targets, again, watch))


def _screen(bench: Bench, cases: Sequence[Case], targets: Sequence[Target], again: bool, watch: Watcher) -> None:
    work: dict[Target, list[Case]] = {}
    for target in targets:
        for case in missing(bench, cases, target, again):
            if not_run := _status_without_running(case, target):
                bench.store.append(new_result(case, target, bench.store.run, status=not_run[0], message=not_run[1]))
                continue
            work.setdefault(target, []).append(case)
            if _is_stale(bench, case, target, again):
                bench.awaited.add((case.id, target.stack.name))
    for machine in {target.machine.id: target.machine for target in work}.values():
        here = [target for target in work if target.machine.id == machine.id]
        every = [case for target in here for case in work[target]]
        with bench.reserve(here, every, shared=len(every) >= 2 * MIN_CASES_PER_WORKER):
            usable, count = bench.usable(here), _stacks_at_once(bench.pool.capacity, bool(machine.gpu))
            screenings = [_Screening(bench, target, work[target], again, watch) for target in usable]
            for pair in zip(screenings[::2], screenings[1::2], strict=False):
                _screen_programs(bench, pair)
            for start in range(0, len(screenings), count):
                _screen_together(bench, screenings[start : start + count])


def _stacks_at_once(capacity: Capacity, on_gpu: bool) -> int:
    """Checking keeps only one of a GPU worker's two cores busy, so two stacks share them if both fit in memory."""
    return 2 if on_gpu and capacity.slots(stacks=2) == capacity.slots() > 1 else 1


class _Screening:
    """The progress of one stack's cases."""

    def __init__(self, bench: Bench, target: Target, cases: list[Case], again: bool, watch: Watcher) -> None:
        self.bench, self.target, self.cases, self.watch = bench, target, cases, watch
        self.stack = target.stack.name
        self.new = {case.id: case for case in cases if _is_stale(bench, case, target, again)}
        # Another job ran the other cases while this one waited for its lease.
        bench.awaited -= {(case.id, self.stack) for case in cases if case.id not in self.new}
        self.left = dict(self.new)
        self.shared_failures: dict[str, str] = {}  # by case id: failures that other workers may have caused

    def finish_shared(self, result: Result) -> None:
        if is_conclusive(result):
            self.store(result)
        elif message := failure_to_mention(result):
            self.shared_failures[result.case_id] = message

    def finish_alone(self) -> None:
        """Runs the cases that are left, and repeats the failures, in workers that have the device alone."""
        worker, disturbed = self.bench.fresh_worker(self.target), []
        left = [case for case in self.left.values() if (case.id, self.stack) not in self.bench.lost]
        for result in worker.measure(left, "screen", untimed=self.bench.options.values_only):
            if result.status == "pass" and (message := self.shared_failures.get(result.case_id)):
                result.warnings.append(f"{result.case} passed alone, but failed beside other workers: {message}")
            self.store(result, repeat_in=worker)
            if result.timing and result.timing.disturbed:
                disturbed.append(self.new[result.case_id])
        # Retake disturbed timings once. If most were disturbed, the cause is lasting, so they just stay marked.
        if 2 * len(disturbed) <= len(self.new):
            for result in worker.measure(disturbed, "screen"):
                self.bench.store.append(result)
        for case in self.cases:
            self._repeat(case, worker)

    def store(self, result: Result, repeat_in: Supervisor | None = None) -> None:
        self.bench.store.append(result)
        self.bench.awaited.discard((result.case_id, self.stack))
        del self.left[result.case_id]
        if repeat_in and result.status not in HARMLESS:
            self._repeat(self.new[result.case_id], repeat_in)
        self.watch(self.stack, len(self.new) - len(self.left), len(self.new))

    def _repeat(self, case: Case, worker: Supervisor) -> None:
        while (history := self.bench.history(case, self.target)) and history.needs_repeat:
            if (case.id, self.stack) in self.bench.lost:
                return
            for result in worker.measure([case], "repeat", checks=history.needs_check):
                self.bench.store.append(result)


def _screen_programs(bench: Bench, pair: Sequence[_Screening]) -> None:
    """One stack's libraries are imported while the other stack is at work."""
    targets, untimed = [screening.target for screening in pair], bench.options.values_only
    for case in [case for case in pair[0].left.values() if case.id in pair[1].left]:
        if stepping.is_possible([case], targets) and bench.usable(targets) == targets and not bench.options.in_place:
            measure = partial(Supervisor.measure, cases=[case], purpose="screen", untimed=untimed)
            for screening, results in zip(
                pair, stepping.in_turns(list(map(bench.fresh_worker, targets)), measure), strict=True
            ):
                with bench.guard(screening.target.stack):
                    for result in results:
                        screening.store(result)


def _screen_together(bench: Bench, screenings: list[_Screening]) -> None:
    by_stack = {screening.stack: screening for screening in screenings}
    cases = {screening.target: list(screening.new.values()) for screening in screenings}
    values_only = bench.options.values_only
    screen_shared(bench.pool, cases, values_only, lambda result: by_stack[result.stack].finish_shared(result))
    for screening in screenings:
        if screening.stack not in bench.refused:
            with bench.guard(screening.target.stack):
                screening.finish_alone()


def _status_without_running(case: Case, target: Target) -> tuple[Status, str] | None:
    """The status and message of a case that is invalid or must be skipped, or None if it can run."""
    if problem := case.problem or (isinstance(case, PlannedCase) and case.problem_on(target.machine.device)):
        return "invalid", problem.message
    reason = why_not(case, target)
    return ("skipped", reason) if reason else None


def _is_stale(bench: Bench, case: Case, target: Target, again: bool) -> bool:
    """Whether the case must be screened on this target.

    It must if it has no result or no sound time, if the reason for not running it has changed, if the check has been
    corrected, if the stack's start-up code has changed, or if it timed out under a shorter limit. A program's inputs
    cannot all be known, so each command runs it.
    """
    history = bench.history(case, target)
    if history is None:
        return True
    result, is_stored = history.result, bench.store.is_from_earlier(history.screen)
    if isinstance(case, ProgramCase) or again:
        return is_stored
    if case.problem or (result.status in ("invalid", "skipped") and result.phase == "set-up"):
        return _status_without_running(case, target) != (result.status, result.message)
    lacks_time = history.screen.untimed or (is_stored and history.is_disturbed)
    if lacks_time and history.screen.status == "pass" and not bench.options.values_only:
        return True
    if history.screen.check < CHECK or history.screen.own_startup != target.probe.own_startup:
        return True
    ran_out_of_time = result.status == "timeout" or result.lost_its_check
    return ran_out_of_time and (result.time_limit or 0) < bench.options.timeout


def _needs_repeat(bench: Bench, case: Case, target: Target) -> bool:
    history = bench.history(case, target)
    return history is not None and history.needs_repeat
