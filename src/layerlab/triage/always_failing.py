"""Leaves out of a triage the tests that fail on the oldest stack too, so that it follows one that broke."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

from layerlab.cases.interface import Case, ProgramCase
from layerlab.cases.typed import Typed
from layerlab.lab import screening
from layerlab.lab.bench import Bench
from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.stacks.model import Stack
from layerlab.triage.budget import Budget
from layerlab.triage.trials import PLAIN, Trials
from layerlab.triage.versions.values import starts_unchecked
from layerlab.verdicts import tests

log = logging.getLogger(__name__)


def without_them(bench: Bench, case: Case, stacks: Sequence[Stack], plain_runs: dict[str, Result]) -> Case:
    """If every test fails on both the oldest and the newest stack, the case stays as it is.

    The runs that are not stored are added to `plain_runs`, for the triage to go on from.
    """
    if not isinstance(case, ProgramCase) or case.problem or not case.may_run_tests or len(stacks) < 2:
        return case
    runs, is_unchecked = [], starts_unchecked(bench, case, stacks)
    for stack in (stacks[-1], stacks[0]):
        if is_unchecked:
            plain_runs[stack.name] = Trials(bench, Budget(math.inf)).run(case, bench.targets[stack.name], PLAIN)
            history: History | None = History(plain_runs[stack.name])
        else:
            screening.screen(bench, [case], bench.prepare([stack]))
            history = bench.case_series(case, [stack]).sides[0].history
        if history is None or history.result.program is None or not history.result.program.failed_tests:
            return case
        runs.append(history.runs)
    failing = tests.changes(runs[1], runs[0]).still_failing
    if not failing or not any("passed" in run.program.tests.values() for run in runs[1] if run.program):
        return case
    plain_runs.clear()
    log.info("Leaving out what fails on %s too: %s", stacks[0].name, tests.listed(failing))
    return case.with_keys([Typed("deselect", "", None, tuple(failing))], Path())
