"""Runs the cases that have no current result, and repeats each failure alone."""

import contextlib
from collections.abc import Callable, Sequence
from itertools import zip_longest

from layerlab.cases.interface import Case
from layerlab.lab.bench import Bench
from layerlab.results.records import CHECK
from layerlab.runner.obstacles import why_not
from layerlab.runner.supervisor import Supervisor, new_result
from layerlab.runner.target import Target
from layerlab.runner.team import LEAST_CASES_EACH, Team
from layerlab.stacks.model import Stack
from layerlab.worker.protocol import HARMLESS, Status

Watcher = Callable[[str, int, int], None]  # progress callback: (what is being done, done, total)
FIRST_CHECK_WITH_STARTUP = 2  # older results do not say what the stack's start-up code was


def unwatched(what: str, done: int, total: int) -> None:
    pass


def missing(bench: Bench, cases: Sequence[Case], target: Target) -> list[Case]:
    return [case for case in cases if _is_stale(bench, case, target) or _needs_repeat(bench, case, target)]


def screen(
    bench: Bench,
    cases: Sequence[Case],
    targets: Sequence[Target],
    again: bool = False,
    watch: Watcher = unwatched,
) -> None:
    work: dict[Target, list[Case]] = {}
    for target in targets:
        for case in cases if again else missing(bench, cases, target):
            if not_run := _status_without_running(case, target):
                bench.store.append(new_result(case, target, bench.store.run, status=not_run[0], message=not_run[1]))
                continue
            work.setdefault(target, []).append(case)
            if again or _is_stale(bench, case, target):
                bench.awaited.add((case.id, target.stack.name))
    for machine in {target.machine.id: target.machine for target in work}.values():
        here = [target for target in work if target.machine.id == machine.id]
        every = [case for target in here for case in work[target]]
        with bench.lease(machine, here, every, for_a_team=len(every) >= 2 * LEAST_CASES_EACH, teams=1) as supervisors:
            stacks = [supervisor.target.stack for supervisor in supervisors.values()]
            for supervisor, following in zip_longest(supervisors.values(), stacks[1:]):
                with bench.guard(supervisor.target.stack):
                    _screen_on(bench, supervisor, work[supervisor.target], again, watch, following)


def _screen_on(
    bench: Bench, supervisor: Supervisor, cases: list[Case], again: bool, watch: Watcher, following: Stack | None
) -> None:
    target, name = supervisor.target, supervisor.target.stack.name
    new = {case.id: case for case in cases if again or _is_stale(bench, case, target)}
    bench.awaited -= {(case.id, name) for case in cases if case.id not in new}  # another job has run them meanwhile
    disturbed = []

    def repeat(case: Case) -> None:
        while _needs_repeat(bench, case, target) and (case.id, name) not in bench.lost:
            for result in supervisor.measure([case], "repeat"):
                bench.store.append(result)

    team = Team(supervisor, bench.room(supervisor.lease, target.machine), bench.team_parents, bench.options.values_only)
    with contextlib.closing(team.screen(list(new.values()), following)) as results:
        for done, result in enumerate(results, 1):
            bench.store.append(result)
            bench.awaited.discard((result.case_id, name))
            if result.status not in HARMLESS and result.workers == 1:  # otherwise the others are still at work
                repeat(new[result.case_id])
            if result.timing and result.timing.disturbed:
                disturbed.append(new[result.case_id])
            watch(name, done, len(new))
    # Retake disturbed timings once. If most were disturbed, the cause is lasting, so they just stay marked.
    if 2 * len(disturbed) <= len(new):
        for result in supervisor.measure(disturbed, "screen"):
            bench.store.append(result)
    for case in cases:
        repeat(case)


def _status_without_running(case: Case, target: Target) -> tuple[Status, str] | None:
    """The status and message of a case that is invalid or must be skipped, or None if it can run."""
    if problem := case.problem or case.problem_on(target.machine.device):
        return "invalid", problem.message
    reason = why_not(case, target)
    return ("skipped", reason) if reason else None


def _is_stale(bench: Bench, case: Case, target: Target) -> bool:
    """Whether the case must be screened on this target.

    It must if it has no result or lacks a time, if the reason for not running it has changed, if a corrected check may
    overturn its result, if the stack's start-up code or a script's files have changed, or if it timed out under a
    shorter limit.
    """
    history = bench.history(case, target)
    if history is None:
        return True
    result = history.result
    if case.problem or (result.status in ("invalid", "skipped") and result.phase == "set-up"):
        return _status_without_running(case, target) != (result.status, result.message)
    if history.screen.untimed and history.screen.status == "pass" and not bench.options.values_only:
        return True
    if history.screen.program and case.has_changed(history.screen.program.sources):
        return True
    if history.screen.check < CHECK:
        is_doubtful = result.status in ("error", "timeout") or result.severity == "imprecise"
        if result.notes or is_doubtful or result.lost_its_check:
            return True
    if history.screen.check >= FIRST_CHECK_WITH_STARTUP and history.screen.own_startup != target.probe.own_startup:
        return True
    ran_out_of_time = result.status == "timeout" or result.lost_its_check
    return ran_out_of_time and (result.time_limit or 0) < bench.options.timeout


def _needs_repeat(bench: Bench, case: Case, target: Target) -> bool:
    history = bench.history(case, target)
    return history is not None and history.needs_repeat
