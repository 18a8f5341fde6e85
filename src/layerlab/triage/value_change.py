"""The bug of a program that computes other values on one stack than on another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from layerlab.cases.interface import Case
from layerlab.lab.values.comparing import Reference, Runner, compare_values
from layerlab.results.records import Result
from layerlab.results.values import Difference, ValueComparison
from layerlab.runner.supervisor import Experiment
from layerlab.runner.target import Target
from layerlab.runner.tracing import Trace, recording_folder
from layerlab.triage.bugs import Bug, Sighting
from layerlab.triage.trials import Trials
from layerlab.verdicts.values import overview, replays, traces
from layerlab.verdicts.values.finding import in_words
from layerlab.verdicts.values.noise import Noise
from layerlab.worker.tracing.records import TraceOptions


class TracedRun(NamedTuple):
    options: TraceOptions
    trace: Trace


@dataclass
class ValueChange(Bug):
    """A variant, such as the program without torch.compile, runs on both stacks, so that its addresses agree."""

    good: Target
    values: ValueComparison
    difference: Difference
    reference: Reference  # the runs and the recording that `values` were found against
    runs: Sequence[TracedRun]  # the bad stack's side of that comparison

    @property
    def symptom(self) -> str:
        return f"changed values: {in_words(self.difference, self.values)}"

    @property
    def may_be_a_kernel(self) -> bool:
        is_computed = self.difference.kind in ("output", "gradient") and not self.difference.settings
        return is_computed and self.good.probe.versions != self.bad.probe.versions

    def appears(self, variant: Case, target: Target) -> Result | None:
        return None if self._agrees(variant, target) else self.seen

    def holds(self, candidate: Case) -> bool:
        return not self._agrees(candidate, self.bad)

    def spares_good(self, candidate: Case) -> bool:
        return True  # the good stack is what the others are compared with

    def is_cured(self, first: Result, variant: Case, target: Target, how: Experiment) -> bool:
        return self._agrees(variant, target, how.variables)

    def state_on(self, target: Target) -> Sighting:
        """One run decides if it shows a difference that is confirmed already, or none in the whole program."""
        run, runs = partial(self.trials.trace, self.case, target), list[TracedRun]()
        if self._replay:
            judged = self._judge(replayed := run(self._replay))
            if self._is_among(judged):
                return Sighting("bad")
            if replayed.failure and (failed := Sighting.of_another_failure(replayed.failure)).state == "unknown":
                return failed
            is_unaligned = overview.why_unaligned(self.reference.trace("record"), replayed)
            if not (replayed.failure or judged.differences or judged.doubts or is_unaligned):
                return Sighting("good")
        elif self.runs:
            first = self.runs[0]
            runs.append(TracedRun(first.options, run(first.options)))
            if _are_identical(first.trace, runs[0].trace):
                return Sighting("bad")
        values = compare_values(self.reference, resuming(runs, run), "")
        if values.agreement == "undecided":
            return Sighting.of_another_failure(values.reason)
        changes = [difference for difference in values.differences if not difference.is_repair]
        return Sighting("bad", in_words(changes[0], values)) if changes else Sighting("good")

    @cached_property
    def _replay(self) -> TraceOptions | None:
        """The options of the bad stack's replay, if that covers the whole program and shows the bug."""
        replay = next((run for run in self.runs if run.options["mode"] == "replay"), None)
        is_enough = replay and self.reference.trace("record").is_whole and self._is_among(self._judge(replay.trace))
        return replay.options if replay and is_enough else None

    def _judge(self, replayed: Trace) -> replays.Findings:
        return replays.judge(self.reference.trace("record"), replayed, Noise([self.reference.trace("replay", 1)]))

    def _is_among(self, judged: replays.Findings) -> bool:
        confirmed = {difference.address for difference in self.values.differences if not difference.is_repair}
        return any(difference.address in confirmed for difference in judged.differences)

    def _agrees(self, case: Case, target: Target, variables: dict[str, str] | None = None) -> bool:
        return compared(self.trials, case, (self.good, target), variables).agreement not in ("changed", "undecided")


def compared(
    trials: Trials, case: Case, pair: tuple[Target, Target], variables: dict[str, str] | None = None
) -> ValueComparison:
    run_old, run_new = (partial(trials.trace, case, side, variables=variables) for side in pair)
    with recording_folder(trials.bench.folder) as recording:
        return compare_values(Reference(run_old, recording), run_new, "")


def resuming(runs: list[TracedRun], run: Runner) -> Runner:
    """Answers with the `runs` for as long as it is asked for the same ones again, and adds any others to them."""
    waiting = list(runs)

    def resume(options: TraceOptions) -> Trace:
        if waiting and waiting[0].options == options:
            return waiting.pop(0).trace
        runs.append(TracedRun(options, run(options)))
        return runs[-1].trace

    return resume


def _are_identical(old: Trace, new: Trace) -> bool:
    is_aligned = not new.failure and old.by_key.keys() == new.by_key.keys()
    return is_aligned and all(traces.is_identical(*pair) for pair in traces.pairs(old, new))
