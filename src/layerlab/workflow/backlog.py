"""The workflow's triage: the new findings of a series, the most severe first, within one budget."""

import logging
from collections.abc import Sequence

from layerlab.lab.bench import Bench
from layerlab.triage.budget import Budget
from layerlab.triage.matching import last_try
from layerlab.triage.outcome import Outcome, stored
from layerlab.verdicts.findings import by_severity
from layerlab.verdicts.model import Finding
from layerlab.workflow.config import Series
from layerlab.workflow.steps import TRIAGE_MARKER, Steps

log = logging.getLogger(__name__)

LEAST_SECONDS = 10  # with less of the budget left, the next finding waits for the next run


def waiting(bench: Bench, series: Series, outcomes: Sequence[Outcome]) -> list[Finding]:
    """The regressions still to triage. One that ran out of time is retried until it has had the whole budget."""
    if not series.triage_budget:
        return []
    findings = (finding for case in series.cases for finding in bench.case_series(case, series.stacks).findings)
    found: dict[tuple[str, str, str], Finding] = {}
    for finding in by_severity(finding for finding in findings if finding.is_regression):
        outcome = last_try(finding, outcomes)
        if outcome is None or outcome.interrupted or (outcome.left and outcome.budget < series.triage_budget):
            found.setdefault((finding.case.id, finding.metric, finding.new.stack), finding)
    return list(found.values())


def remove_stale_markers(steps: Steps) -> bool:
    """Removes the triage marker of each series with findings to triage, and returns whether there was any."""
    outcomes, is_stale = stored(steps.folder), False
    for series in steps.series.values():
        bench = Bench(steps.folder, series.options, steps.store)
        for stack in series.stacks:
            bench.recall(stack)
        if waiting(bench, series, outcomes):
            (steps.folder.root / TRIAGE_MARKER.format(series=series.name)).unlink(missing_ok=True)
            is_stale = True
    return is_stale


def work_off(bench: Bench, series: Series) -> None:
    from layerlab.triage.programs import triage
    from layerlab.triage.stages import TriageOptions  # imported late, to keep Snakemake's start fast

    bench.prepare(series.stacks)
    budget = Budget(series.triage_budget)
    for number, finding in enumerate(waiting(bench, series, stored(bench.folder))):
        if number and budget.left < LEAST_SECONDS:
            return
        log.info("Triage of %s", finding.case.name or finding.case.text)
        seconds = budget.left if number else budget.seconds
        options = TriageOptions(budget=seconds, metric=finding.metric, preferred=finding.new.stack)
        if triage(bench, finding.case, series.stacks, options).interrupted:
            raise KeyboardInterrupt
