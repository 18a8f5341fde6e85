"""Finds which stacks of a series have each bug, and makes the bugs' records."""

import contextlib
from collections.abc import Sequence
from functools import partial

from layerlab.cases.layers.case import LayerCase
from layerlab.hunt import known
from layerlab.hunt.confirming import Confirmed
from layerlab.hunt.grouping import Groups
from layerlab.hunt.jobs import Jobs
from layerlab.hunt.record import FoundBug
from layerlab.hunt.suspects import VETTED, run_all
from layerlab.lab.own_errors import OwnErrors
from layerlab.runner.target import Target
from layerlab.stacks import releases
from layerlab.triage.budget import OutOfTime
from layerlab.triage.trials import Trials
from layerlab.util.errors import StackError
from layerlab.verdicts.ranges import Range, State, Stop, ranges_of, state_of

SECONDS_PER_STACK = 120
REPORTING = "reporting a case"


def place_in_series(jobs: Jobs, groups: Groups, targets: Sequence[Target], listed: Sequence[LayerCase]) -> None:
    """Runs each failure on the stacks that it was not confirmed on. A slowdown's range is left to triage."""
    failures = [bug for bug in groups.bugs if bug.smallest.seen.failed and not bug.smallest.case.setting("compile")]

    def job(trials: Trials, target: Target) -> None:
        bugs = {bug.smallest.case: bug for bug in failures if target.stack.name not in bug.smallest.states}

        def place(cases: Sequence[LayerCase]) -> None:
            for case, result in run_all(trials, cases, target, VETTED):
                runs = [trials.run(case, target, VETTED) if result.failed and not result.fresh else result]
                runs += [trials.run(case, target, VETTED) for _ in range(3 * bugs[case].is_flaky)]
                bugs[case].smallest.states[target.stack.name] = state_of(case, runs, bugs[case].signatures, False)

        with contextlib.suppress(OutOfTime, StackError):
            groups.errors.run_batch(trials.bench, list(bugs), place)

    for target in targets if failures and targets[2:] else ():
        while not jobs.can_start:
            jobs.wait()
        jobs.start("series", SECONDS_PER_STACK, partial(job, target=target), lambda _: None)
    while not jobs.is_idle:
        jobs.wait()
    for bug in failures:
        if not any((case.name or case.text) == bug.known and known.is_declared(case, bug, targets) for case in listed):
            bug.known = None
    groups.merge()


def as_records(bugs: Sequence[Confirmed], targets: Sequence[Target], errors: OwnErrors) -> list[FoundBug]:
    records = []
    for bug in bugs:
        with errors.guard(REPORTING, bug.found_as):
            records.append(_record(bug, targets, errors))
    with errors.guard(REPORTING):
        records.sort(key=lambda record: record.rank)
    return records


def _record(bug: Confirmed, targets: Sequence[Target], errors: OwnErrors) -> FoundBug:
    shrunk = bug.smallest
    states: dict[str, State | None] = {target.stack.name: shrunk.states.get(target.stack.name) for target in targets}
    ranges: list[Range] = []
    with errors.guard(REPORTING, shrunk.case):
        pairs = zip([None, *targets], targets, strict=False)
        ranges = ranges_of(
            [Stop(new.stack.name, states[new.stack.name], None, _is_next(old, new)) for old, new in pairs]
        )
    return FoundBug(
        case=shrunk.case.text,
        found_as=bug.found_as.text,
        status=shrunk.status,
        severity=shrunk.seen.severity,
        message=bug.message,
        count=bug.count,
        stacks=[name for name, state in states.items() if state == "bad"],
        good_stacks=[name for name, state in states.items() if state == "good"],
        ranges=ranges,
        is_regression=any(span.last_good for span in ranges),
        is_flaky=bug.is_flaky,
        is_shrunk=bug.is_shrunk,
        ratio=shrunk.ratio or None,
        known=bug.known,
    )


def _is_next(old: Target | None, new: Target) -> bool:
    if old is None or new.stack.follows not in (None, old.stack.name):
        return False
    return not releases.lies_between(old.probe.versions, new.probe.versions)
