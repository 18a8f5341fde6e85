"""Leads from a script's bug to the one call that is at fault, and proves that call's workarounds on the script."""

import logging
from dataclasses import replace

from layerlab.cases.interface import Case, ProgramCase, ShrinkableCase
from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake
from layerlab.results.program import Culprit
from layerlab.runner.supervisor import Experiment
from layerlab.triage.bugs import Bug, MetricRegression, is_good
from layerlab.triage.outcome import Workaround
from layerlab.triage.versions.survey import Survey, SurveyOptions
from layerlab.triage.workarounds import errata
from layerlab.verdicts.metrics import DEVICE_TIME, MEMORY

log = logging.getLogger(__name__)

MAX_TRIED = 3  # culprits


def locate(bug: Bug) -> tuple[list[Culprit], str]:
    """The calls that account for the bug and, for time and memory, where the rest of the change lies.

    A call that is also at fault on the good stack has another bug.
    """
    bench = bug.trials.bench
    if isinstance(bug, MetricRegression):
        if bug.metric.name not in (DEVICE_TIME.name, MEMORY.name):
            return [], ""
        old, new = (bug.trials.screening(bug.case, side, bug.metric) for side in (bug.good, bug.bad))
        finding = bug.trials.confirmed(bug.case, old, new, (bug.good, bug.bad), bug.metric, is_enough=lambda _: False)
        return list(finding.culprits), finding.reason if finding.is_worse else ""
    good = bug.good and bench.history(bug.case, bug.good)
    old_faults = {(culprit.op, culprit.where) for culprit in good.result.culprits} if good else set()
    return [culprit for culprit in bug.seen.culprits if (culprit.op, culprit.where) not in old_faults], ""


def follow(bug: Bug, culprits: list[Culprit], whole: Survey) -> Survey | None:
    """Returns the survey of the first culprit whose case has a bug on the bad stack, among the stacks at the edges."""
    wanted = {target.stack.name for edge in [*whole.edges(), [bug.bad]] for target in edge}
    stacks = [stack for stack in whole.stacks if stack.name in wanted]
    options = SurveyOptions(metric="status", every_version=True, preferred=bug.bad.stack.name)
    if isinstance(bug, MetricRegression):
        stacks, options = [bug.good.stack, bug.bad.stack], replace(options, metric=bug.metric.name)
    for culprit in culprits[:MAX_TRIED]:
        if (case := _case_of(culprit)) is None:
            continue
        log.info("The culprit is %s, at %s", case.text, culprit.where)
        survey = Survey(bug.trials, case, stacks, options)
        survey.explore()
        if (found := survey.bug()) and found.bad is bug.bad:
            return survey
    return None


def prove(workaround: Workaround, program: ProgramCase, bug: Bug, whole: Survey) -> bool | None:
    """Whether a culprit's workaround cures the whole script, or None if applying it would need an edit."""
    if workaround.kind == "version":
        return whole.states[[stack.name for stack in whole.stacks].index(workaround.change)] == "good"
    name, _, value = workaround.change.partition("=")
    variables = {name: value} if workaround.kind == "variable" else {}
    variant = program.with_switch(workaround.change) if workaround.kind == "setting" else program
    if variant is None or workaround.kind in ("split", "pad"):
        return None
    how = errata.with_errata(Experiment(timed=True, variables=variables), workaround.files.get(errata.FILE_NAME))
    how = replace(how, check=bug.seen.failed and bug.seen.phase == "check")
    result = bug.trials.run(variant, bug.bad, how)
    return is_good(result, bug.seen if bug.seen.failed else None) and bug.is_cured(result, variant, bug.bad, how)


def _case_of(culprit: Culprit) -> Case | None:
    try:
        case = parse_case(culprit.case)
    except Mistake:
        return None
    return case if isinstance(case, ShrinkableCase) and not case.problem and culprit.reproduces is not False else None
