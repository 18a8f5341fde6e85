"""Leaves out of a triage the tests that fail on the oldest stack too, so that it follows one that broke."""

import logging
from collections.abc import Sequence
from pathlib import Path

from layerlab.cases.interface import Case, ProgramCase
from layerlab.cases.typed import Typed
from layerlab.lab import screening
from layerlab.lab.bench import Bench
from layerlab.stacks.model import Stack
from layerlab.verdicts import tests

log = logging.getLogger(__name__)


def without_them(bench: Bench, case: Case, stacks: Sequence[Stack]) -> Case:
    """If every test fails on both the oldest and the newest stack, the case stays as it is."""
    if not isinstance(case, ProgramCase) or case.problem or not case.may_run_tests or len(stacks) < 2:
        return case
    runs = []
    for stack in (stacks[-1], stacks[0]):
        screening.screen(bench, [case], bench.prepare([stack]))
        history = bench.case_series(case, [stack]).sides[0].history
        if history is None or history.result.program is None or not history.result.program.failed_tests:
            return case
        runs.append(history.runs)
    failing = tests.changes(runs[1], runs[0]).still_failing
    if not failing or not any("passed" in run.program.tests.values() for run in runs[1] if run.program):
        return case
    log.info("Leaving out what fails on %s too: %s", stacks[0].name, tests.listed(failing))
    return case.with_keys([Typed("deselect", "", None, tuple(failing))], Path())
