"""Runs a batch of random cases on one or two stacks, and says which of them may show a bug."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from layerlab.cases.interface import Case, CaseKind
from layerlab.cases.layers.case import LayerCase
from layerlab.hunt.record import BugStatus
from layerlab.hunt.steering import has_run
from layerlab.results.records import Result
from layerlab.runner.supervisor import Experiment, process_state
from layerlab.runner.target import Target
from layerlab.triage.budget import OutOfTime
from layerlab.triage.trials import Trials
from layerlab.util.errors import StackError
from layerlab.verdicts.findings import changed_values
from layerlab.verdicts.metrics import DEVICE_TIME, MEMORY, Metric
from layerlab.verdicts.ranges import State, state_of
from layerlab.verdicts.signature import Signature, rank, signatures
from layerlab.worker.protocol import STARVED, Device

VETTED = Experiment(vetted=True)
GLANCE = Experiment(vetted=True, glance=True, check=False)
METRICS: dict[BugStatus, Metric] = {"slower": DEVICE_TIME, "more_memory": MEMORY}
LEAST_FACTOR = 20  # a hunt takes only changes of this many times the least amount that `compare` reports
# An operator's schema does not give all its rules, so any other exception may be torch turning down a bad call.
_INTERNAL = re.compile(
    r"INTERNAL ASSERT|report a bug|_STATUS_|CUDA error|could not (create|execute|construct)|InductorError"
    r"|BackendCompilerFailed|CppCompileError",
)

Results = dict[Target, Result]


@dataclass
class Suspect:
    case: LayerCase
    status: BugStatus
    bad: Target
    seen: Result
    good: Target | None
    states: dict[str, State]  # by stack
    ratio: float = 0.0  # of time or memory
    was_alone: bool = False  # no other job was on the GPU while that was measured

    @property
    def needs_device_alone(self) -> bool:
        """Whether other work on the same GPU could be its cause."""
        return bool(self.ratio) or self.status in STARVED

    @property
    def signature(self) -> Signature:
        return signatures(self.case, self.seen)[0] if self.seen.failed else Signature(self.status)


def screen(
    trials: Trials, cases: Sequence[LayerCase], targets: Sequence[Target], in_full: bool = True
) -> dict[LayerCase, Results]:
    """Returns what it has when time runs out. `targets` are one stack, or an older and a newer one.

    Unless `in_full`, the older one runs only what could show that a case has regressed.
    """
    found: dict[LayerCase, Results] = {case: {} for case in cases}
    how = Experiment(vetted=True, glance=len(targets) > 1, variables={"ONEDNN_VERBOSE": "1"})
    with contextlib.suppress(OutOfTime, StackError):
        for case, result in run_all(trials, list(found), targets[-1], how):
            found[case][targets[-1]] = result
        new = {case: results[targets[-1]] for case, results in found.items()}
        checked = [case for case, result in new.items() if in_full or result.failed or result.sketches]
        glanced = [case for case, result in new.items() if case not in checked and _may_have_grown(result)]
        for old in targets[:-1]:
            for batch, experiment in ((checked, how), (glanced, GLANCE)):
                for case, result in run_all(trials, batch, old, experiment):
                    found[case][old] = result
        # A timing of a few calls is often wrong, so a case that seems slower is timed once more.
        again = [case for case in found if any(suspect.ratio for suspect in suspects(case, found[case], targets))]
        for target in targets:
            for case, result in run_all(trials, again, target, GLANCE):
                if result.timing:
                    found[case][target].timing = result.timing
    return found


def timed_again_alone(trials: Trials, timed: Sequence[Suspect]) -> list[Suspect]:
    """Times the suspects again, and returns those that still show. On a shared GPU, long kernels seem slower."""
    found: list[Suspect] = []
    for pair in dict.fromkeys((suspect.good, suspect.bad) for suspect in timed):
        targets = [target for target in pair if target]
        cases = list(dict.fromkeys(suspect.case for suspect in timed if (suspect.good, suspect.bad) == pair))
        seen = {target: dict(run_all(trials, cases, target, GLANCE)) for target in targets}
        for case in cases:
            found += suspects(case, {target: seen[target][case] for target in targets}, targets)
    return [replace(suspect, was_alone=True) for suspect in found if suspect.ratio]


def run_all(
    trials: Trials, cases: Sequence[CaseKind], target: Target, how: Experiment
) -> Iterator[tuple[CaseKind, Result]]:
    """Runs the cases in as few workers as will take them."""
    waiting = sorted(cases, key=process_state)
    while waiting:
        results = trials.run_together(waiting, target, how)
        yield from zip(waiting, results, strict=False)
        waiting = waiting[len(results) :]


def suspects(case: LayerCase, results: Results, targets: Sequence[Target]) -> Iterator[Suspect]:
    if not (targets := [target for target in targets if target in results]):
        return
    old, new = results[targets[0]], results[targets[-1]]
    failing = [target for target in reversed(targets) if _counts(case, results[target], old, target is targets[-1])]
    if failing:
        bad = min(failing, key=lambda target: rank(results[target]))
        seen = results[bad]
        states = states_of(case, {t.stack.name: [result] for t, result in results.items()}, signatures(case, seen)[:1])
        good = next((target for target in targets if states[target.stack.name] == "good"), None)
        yield Suspect(case, seen.status, bad, seen, good, states)
    elif len(targets) > 1 and old.status == new.status == "pass":
        states = {targets[0].stack.name: "good", targets[1].stack.name: "bad"}
        if changed_values(old, new):
            yield Suspect(case, "changed", targets[1], new, targets[0], states)
        for status, metric in METRICS.items():
            if ratio := growth(metric, old, new, least_ratio(metric, new.machine.device)):
                yield Suspect(case, status, targets[1], new, targets[0], dict(states), ratio)


def states_of(case: Case, runs: Mapping[str, Sequence[Result]], bug: Sequence[Signature]) -> dict[str, State]:
    return {stack: state_of(case, own, bug, is_steady=False) for stack, own in runs.items()}


def least_ratio(metric: Metric, device: Device) -> float:
    """The square of `compare`'s threshold. Among thousands of random cases, many change by less."""
    return metric.factor[device] ** 2


def growth(metric: Metric, old: Result, new: Result, least: float) -> float:
    """The ratio of the new value to the old one if it is at least `least` and is no tiny amount, or else 0."""
    before, now = metric.read(old), metric.read(new)
    return now / before if before and now and now >= max(least * before, before + _least_amount(metric, new)) else 0.0


def _least_amount(metric: Metric, result: Result) -> float:
    return metric.least[result.machine.device] * (LEAST_FACTOR if metric is DEVICE_TIME else 1)


def _may_have_grown(result: Result) -> bool:
    return any((metric.read(result) or 0) >= _least_amount(metric, result) for metric in METRICS.values())


def _counts(case: LayerCase, result: Result, old: Result, is_newest: bool) -> bool:
    """Whether a failure is a sign of a bug. One that may be a documented limit counts only as a regression."""
    if result.status == "timeout" and result.phase in ("set-up", "timing"):  # the lab's own work on a large case
        return False
    if not result.failed or (is_newest and old is not result and has_run(old) and not old.failed):
        return result.failed
    if "device-side assert" in result.message and not case.has_all_rules:  # how a kernel turns down a bad value
        return False
    if result.status == "error":
        return case.has_all_rules or bool(_INTERNAL.search(result.message)) or result.phase == "backward"
    return result.status in ("wrong", "crash", "timeout")
