"""The bug of a program that computes other values on one stack than on another."""

from dataclasses import dataclass
from functools import partial

from layerlab.cases.interface import Case
from layerlab.lab.values.comparing import Reference, compare_values
from layerlab.results.records import Result
from layerlab.results.values import Difference, ValueComparison
from layerlab.runner.supervisor import Experiment
from layerlab.runner.target import Target
from layerlab.runner.tracing import recording_folder
from layerlab.triage.bugs import Bug
from layerlab.verdicts.values.finding import in_words


@dataclass
class ValueChange(Bug):
    """A variant, such as the program without torch.compile, runs on both stacks, so that its addresses agree."""

    good: Target
    values: ValueComparison
    difference: Difference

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

    def _agrees(self, case: Case, target: Target, variables: dict[str, str] | None = None) -> bool:
        run_good, run_other = (
            partial(self.trials.trace, case, side, variables=variables) for side in (self.good, target)
        )
        with recording_folder(self.trials.bench.folder) as recording:
            return compare_values(Reference(run_good, recording), run_other, "").agreement not in (
                "changed",
                "undecided",
            )
