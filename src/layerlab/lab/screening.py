"""Runs the cases that have no current result, and repeats each failure alone."""

from collections.abc import Callable, Sequence

from layerlab.cases.case import Case
from layerlab.lab.bench import Bench
from layerlab.runner.obstacles import why_not
from layerlab.runner.supervisor import Supervisor, new_result
from layerlab.runner.target import Target
from layerlab.worker.protocol import Status

Watcher = Callable[[str, int, int], None]  # what is being done, and how far it has come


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
            if not (settled := _settled(case, target)):
                work.setdefault(target, []).append(case)
            else:
                bench.store.append(new_result(case, target, bench.store.run, status=settled[0], message=settled[1]))
    for machine in {target.machine.id: target.machine for target in work}.values():
        here = [target for target in work if target.machine.id == machine.id]
        with bench.lease(machine, here, [case for target in here for case in work[target]]) as supervisors:
            for supervisor in supervisors.values():
                with bench.guard(supervisor.target.stack):
                    _screen_on(bench, supervisor, work[supervisor.target], again, watch)


def _screen_on(bench: Bench, supervisor: Supervisor, cases: list[Case], again: bool, watch: Watcher) -> None:
    target = supervisor.target
    new = {case.id: case for case in cases if again or _is_stale(bench, case, target)}
    disturbed = []
    for done, result in enumerate(supervisor.measure(list(new.values()), "screen"), 1):
        bench.store.append(result)
        watch(target.stack.name, done, len(new))
        if result.timing and result.timing.disturbed:
            disturbed.append(new[result.case_id])
    # A passing disturbance is worth one more try. One that lasted is only marked.
    if 2 * len(disturbed) <= len(new):
        for result in supervisor.measure(disturbed, "screen"):
            bench.store.append(result)
    for case in cases:
        while _needs_repeat(bench, case, target):
            for result in supervisor.measure([case], "repeat"):
                bench.store.append(result)


def _settled(case: Case, target: Target) -> tuple[Status, str] | None:
    """The result of a case that is not to be run."""
    if case.problem:
        return "invalid", case.problem.message
    reason = why_not(case, target)
    return ("skipped", reason) if reason else None


def _is_stale(bench: Bench, case: Case, target: Target) -> bool:
    """Without a result, or with one whose obstacle has since gone."""
    history = bench.history(case, target)
    if history is None:
        return True
    result = history.result
    if case.problem or (result.status in ("invalid", "skipped") and result.phase == "set-up"):
        return _settled(case, target) != (result.status, result.message)
    return result.status == "timeout" and (result.time_limit or 0) < bench.options.timeout


def _needs_repeat(bench: Bench, case: Case, target: Target) -> bool:
    history = bench.history(case, target)
    return history is not None and history.needs_repeat
