"""The survey of a program, whose bug may also be that it computes other values than on an older stack."""

import contextlib
import logging
from collections.abc import Sequence
from functools import partial

from layerlab.cases.interface import Case
from layerlab.lab import screening
from layerlab.lab.bench import Bench
from layerlab.lab.values.comparing import Reference, compare_values
from layerlab.lab.values.storing import compare_with
from layerlab.results.values import Difference, ValueComparison
from layerlab.runner.target import Target
from layerlab.runner.tracing import recording_folder
from layerlab.stacks.model import Stack
from layerlab.triage.bugs import Bug
from layerlab.triage.trials import PLAIN, Trials
from layerlab.triage.value_change import TracedRun, ValueChange, resuming
from layerlab.triage.versions import bisecting
from layerlab.triage.versions.survey import Survey, SurveyOptions
from layerlab.verdicts.findings import failure_text
from layerlab.verdicts.ranges import State
from layerlab.verdicts.values.finding import in_words

log = logging.getLogger(__name__)


class ProgramSurvey(Survey):
    """Every stack's values are compared with those of one reference: the oldest on which the program passes."""

    def __init__(self, trials: Trials, case: Case, stacks: Sequence[Stack], options: SurveyOptions) -> None:
        super().__init__(trials, case, stacks, options)
        self.metric = None if options.metric == "values" else options.metric
        self.cleanup = contextlib.ExitStack()  # deletes the recording
        self._asked_for, self._is_about_values = options.metric, False
        self._reference: tuple[int, Reference] | None = None
        self._values: dict[int, ValueComparison] = {}
        self._traces: dict[int, list[TracedRun]] = {}  # by stack: its side of its comparison with the reference
        self._is_stored = True  # runs without a check are not

    def explore(self) -> None:
        if self._shows_without_a_check():
            return None
        if self._asked_for not in (None, "values") or len(self.stacks) < 2:
            return super().explore()
        if self._asked_for is None:
            super().explore()
        elif len(self.stacks) == 2:
            self._screen(0, 1)
        if self._asked_for or not self._worst:
            every_version = self.options.every_version
            self._look_for_change(self._to_compare()[: None if every_version or self._asked_for else 1], every_version)
        return None

    def _shows_without_a_check(self) -> bool:
        self.trials.budget.check()
        is_about_cost = self._asked_for not in (None, "status", "values")
        if is_about_cost or not starts_unchecked(self.bench, self.case, self.stacks):
            return False
        self._is_stored = False
        for index, target in enumerate(self.bench.prepare(self.stacks)):
            run = self.options.plain_runs.get(target.stack.name) or self.trials.run(self.case, target, PLAIN)
            self.runs[index] = [self.trials.judged(run)]
            self.trials.needs_every_module = self._passes(0)  # so the upgrade has taken it away
            log.info("%s: %s", target.stack.name, self._detail(index))
        if self._passes(0) and self._worst and self._asked_for != "values":
            return self._bug_has_shown()
        if self._passes(0) and self._passes(1) and self._asked_for != "status":
            self._look_for_change(self._to_compare(), every_version=False)
        if not self._changed:
            self.runs, self._values, self._is_stored = {}, {}, True
            self.trials.needs_every_module = False
        return bool(self._changed)

    def narrow(self) -> None:
        """A change of values goes before a failure on a later stack, since going back from that would not undo it."""
        super().narrow()
        if self._asked_for is None and self._worst and not self._changed and "good" in self.states[: self._worst[0]]:
            self._look_for_change(self._to_compare()[:1], every_version=False)
            super().narrow()

    def find_time_or_memory_bug(self) -> None:
        """If there is none, the values of the stacks in between are compared too: a change may have been undone."""
        super().find_time_or_memory_bug()
        if self._asked_for is None and not self._regression and not self._worst:
            self._look_for_change(self._to_compare(), every_version=False)

    def _look_for_change(self, indices: list[int], every_version: bool) -> None:
        self._is_about_values = True
        for index in indices:
            if self._compared_with_reference(index) and self._changed and not every_version:
                break
        self._is_about_values = bool(self._differences)
        if self._changed and (worst := self._worst):
            failure = f"{self.stacks[worst[0]].name} ({failure_text(worst[1])})"
            self.notes.append(f"It also fails on {failure}. To triage that, add --metric status.")

    @property
    def may_have_regressed(self) -> bool:
        return self._asked_for != "values" and not self._changed and super().may_have_regressed

    @property
    def states(self) -> list[State | None]:
        return list(map(self._state_by_values, range(len(self.stacks)))) if self._changed else super().states

    @property
    def doubt(self) -> str | None:
        """Why a change of values is not ruled out."""
        undecided = (item for item in self._values.items() if item[1].agreement == "undecided")
        return next((f"on {self.stacks[i].name} its values are undecided: {v.reason}" for i, v in undecided), None)

    def bug(self) -> Bug | None:
        if not self._changed or self._reference is None:
            return None if self._asked_for == "values" else super().bug()
        index = min(self._changed, key=lambda i: (self.stacks[i].name != self.preferred, i))
        good = max(i for i, state in enumerate(self.states[:index]) if state == "good")
        values, targets = self._values[index], (self._target(index), self._target(good))
        seen, reference, runs = self.runs[index][0], self._reference[1], self._traces[index]
        return ValueChange(self.trials, self.case, *targets, seen, values, self._changed[index], reference, runs)

    def keeps_the_values(self, target: Target) -> bool:
        """Whether a stack may be offered in place of the bad one."""
        index = self.index_of(target)
        if self._reference is None and not self._choose_reference():
            return True
        self._compared_with_reference(index)
        if index in self._differences:
            self.notes.append(
                f"{target.stack.name} computes other values than {self._name_of_reference}: {self._detail(index)}."
            )
        elif index in self._values and self._values[index].agreement == "undecided":
            self.notes.append(f"On {target.stack.name} {self._detail(index)}.")
        return index not in self._differences

    @property
    def _name_of_reference(self) -> str:
        return self.stacks[self._reference[0]].name if self._reference else ""

    @property
    def _changed(self) -> dict[int, Difference]:
        """The differences, unless the survey was asked for another kind of bug, or has settled on one."""
        return self._differences if self._is_about_values else {}

    @property
    def _differences(self) -> dict[int, Difference]:
        """The first difference of each stack that has one."""
        firsts = ((i, next((d for d in v.differences if not d.is_repair), None)) for i, v in self._values.items())
        return {index: first for index, first in firsts if first}

    def _to_compare(self) -> list[int]:
        """The newest first. Those after a failure are left out, unless values were asked for."""
        if not (self._reference or self._choose_reference()) or self._reference is None:
            return []
        end = self._worst[0] if self._worst and self._asked_for is None else len(self.stacks)
        later = range(end - 1, self._reference[0], -1)
        chosen = [index for index in later if self._asked_for or (index in self.runs and self._passes(index))]
        return sorted(chosen, key=lambda index: self.stacks[index].name != self.preferred)

    def _choose_reference(self) -> bool:
        """For a finding between two neighbours, the reference is the older of those two."""
        names = [stack.name for stack in self.stacks]
        is_of_a_pair = self._asked_for == "values" and self.preferred in names
        for index in range(names.index(self.preferred or "") - 1, -1, -1) if is_of_a_pair else range(len(names)):
            if index not in self.runs:
                self._screen(index)
            if self._passes(index):
                run = partial(self.trials.trace, self.case, self._target(index))
                self._reference = index, Reference(run, self.cleanup.enter_context(recording_folder(self.bench.folder)))
                return True
        return False

    def _compared_with_reference(self, index: int) -> bool:
        if self._reference is None or index <= self._reference[0] or index in self._values:
            return index in self._values
        if index not in self.runs:
            self._screen(index)
        (first, reference), run = self._reference, self.runs[index]
        if not self._passes(index) or run[0].machine.id != self.runs[first][0].machine.id:
            return False
        pair = self._target(first), self._target(index)
        before, after = (self.bench.history(self.case, target) for target in pair)
        # It may have been traced already, before its calls were checked.
        run_new = resuming(self._traces.setdefault(index, []), partial(self.trials.trace, self.case, pair[1]))
        if not (before and after and self._is_stored):
            self._values[index] = compare_values(reference, run_new, "")
        elif before.screen is not after.screen:
            self._values[index] = compare_with(self.bench, self.case, reference, run_new, pair)
        else:
            return False
        log.info("%s: its values are %s", self.stacks[index].name, self._values[index].agreement)
        return True

    def _passes(self, index: int) -> bool:
        """A wrong call is a bug of its own, unless only values were asked for."""
        runs = self.runs[index]
        return bool(runs) and all(
            run.reached_its_end if self._asked_for == "values" else run.status == "pass" for run in runs
        )

    def _settle(self) -> None:
        if not self._changed:
            return super()._settle()
        while (index := bisecting.next_to_narrow(self.states, self._built)) in self.runs and index is not None:
            if not self._compared_with_reference(index):
                self._values[index] = ValueComparison(
                    against="", agreement="undecided", reason="it is the same environment, or another machine's"
                )
        return None

    def _state_by_values(self, index: int) -> State | None:
        assert self._reference
        if index <= self._reference[0]:
            return "good" if index == self._reference[0] else "passed_over"
        if index in self._values:
            is_open = self._values[index].agreement == "undecided"
            return "bad" if index in self._changed else "passed_over" if is_open else "good"
        return "passed_over" if index in self.runs and not self._passes(index) else None

    def _detail(self, index: int) -> str:
        if index in self._differences:
            return in_words(self._differences[index], self._values[index])
        if index in self._values and self._values[index].agreement == "undecided":
            return f"its values are undecided: {self._values[index].reason}"
        return super()._detail(index) if index in self.runs else ""


def starts_unchecked(bench: Bench, case: Case, stacks: Sequence[Stack]) -> bool:
    """If two stacks have one torch, a kernel is seldom at fault. So the calls are checked only as a last resort."""
    targets = bench.prepare(stacks) if len(stacks) == 2 else []
    if len(targets) < 2 or not screening.missing(bench, [case], targets[1]):
        return False
    old, new = targets
    before, after = old.probe, new.probe
    has_one_torch = all(before.versions.get(name) == after.versions.get(name) for name in ("torch", "cudnn"))
    is_set_alike = (before.variables, before.source) == (after.variables, after.source)
    is_known_alike = is_set_alike or old.is_baseline  # which keeps neither
    return has_one_torch and is_known_alike and before.packages != after.packages and bool(after.import_path)
