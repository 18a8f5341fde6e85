"""Runs the cases that have no current result, and repeats each failure alone."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

from layerlab.cases.interface import Case
from layerlab.lab.bench import Bench
from layerlab.lab.own_errors import OwnErrors
from layerlab.results.records import CHECK, Result
from layerlab.runner.obstacles import why_not
from layerlab.runner.supervisor import Supervisor, new_result
from layerlab.runner.target import Target
from layerlab.runner.team import LEAST_CASES_EACH, Team, stacks_at_once
from layerlab.worker.protocol import HARMLESS, Status

Watcher = Callable[[str, int, int], None]  # progress callback: (what is being done, done, total)


def unwatched(what: str, done: int, total: int) -> None:
    pass


def missing(bench: Bench, cases: Sequence[Case], target: Target, again: bool = False) -> list[Case]:
    return [case for case in cases if _is_stale(bench, case, target, again) or _needs_repeat(bench, case, target)]


def screen(
    bench: Bench,
    cases: Sequence[Case],
    targets: Sequence[Target],
    again: bool = False,
    watch: Watcher = unwatched,
) -> None:
    """With `again`, no result of an earlier command is used."""
    OwnErrors().run_batch(bench, cases, lambda some: _screen(bench, some, targets, again, watch))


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
        with bench.lease(machine, here, every, for_a_team=len(every) >= 2 * LEAST_CASES_EACH) as supervisors:
            waiting = list(supervisors.values())
            while waiting:
                room = bench.room(waiting[0].lease, machine)
                count = stacks_at_once(room, bool(machine.gpu))
                sides, waiting = waiting[:count], waiting[count:]
                team = Team(sides, room, bench.team_parents, bench.options.values_only)
                _screen_with(team, [_Screening(bench, side, work[side.target], again, watch) for side in sides])


class _Screening:
    """One stack's cases."""

    def __init__(self, bench: Bench, alone: Supervisor, cases: list[Case], again: bool, watch: Watcher) -> None:
        self.bench, self.alone, self.cases, self.watch = bench, alone, cases, watch
        self.stack = alone.target.stack.name
        self.new = {case.id: case for case in cases if _is_stale(bench, case, alone.target, again)}
        # Another job has run the others meanwhile.
        bench.awaited -= {(case.id, self.stack) for case in cases if case.id not in self.new}
        self.left = dict(self.new)

    def store(self, result: Result) -> None:
        self.bench.store.append(result)
        self.bench.awaited.discard((result.case_id, self.stack))
        del self.left[result.case_id]
        if result.status not in HARMLESS and result.workers == 1:  # otherwise the others are still at work
            self._repeat(self.new[result.case_id])
        self.watch(self.stack, len(self.new) - len(self.left), len(self.new))

    def finish_alone(self, doubts: Mapping[tuple[str, str], str]) -> None:
        """Runs what the team has left, and repeats the failures, in one worker that has the device to itself."""
        disturbed = []
        for result in self.alone.measure(list(self.left.values()), "screen", untimed=self.bench.options.values_only):
            if result.status == "pass" and (doubt := doubts.get((result.case_id, self.stack))):
                result.warnings.append(f"{result.case} passed alone, but failed beside other workers: {doubt}")
            self.store(result)
            if result.timing and result.timing.disturbed:
                disturbed.append(self.new[result.case_id])
        # Retake disturbed timings once. If most were disturbed, the cause is lasting, so they just stay marked.
        if 2 * len(disturbed) <= len(self.new):
            for result in self.alone.measure(disturbed, "screen"):
                self.bench.store.append(result)
        for case in self.cases:
            self._repeat(case)

    def _repeat(self, case: Case) -> None:
        while _needs_repeat(self.bench, case, self.alone.target) and (case.id, self.stack) not in self.bench.lost:
            for result in self.alone.measure([case], "repeat"):
                self.bench.store.append(result)


def _screen_with(team: Team, screenings: list[_Screening]) -> None:
    by_stack = {one.stack: one for one in screenings}
    with contextlib.closing(team.screen({one.stack: list(one.new.values()) for one in screenings})) as results:
        for result in results:
            by_stack[result.stack].store(result)
    for one in screenings:
        with one.bench.guard(one.alone.target.stack):
            one.finish_alone(team.doubts)


def _status_without_running(case: Case, target: Target) -> tuple[Status, str] | None:
    """The status and message of a case that is invalid or must be skipped, or None if it can run."""
    if problem := case.problem or case.problem_on(target.machine.device):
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
    if case.is_program or again:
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
