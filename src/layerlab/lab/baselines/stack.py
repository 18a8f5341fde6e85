"""A baseline in the place of a stack: it answers with the runs that it holds, and can make no others."""

import os
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from layerlab.cases.interface import Case, ProgramCase
from layerlab.lab.baselines import file, sources
from layerlab.lab.baselines.file import Baseline
from layerlab.results.history import History
from layerlab.results.records import Result
from layerlab.runner.supervisor import Experiment, new_result
from layerlab.runner.target import Target
from layerlab.runner.tracing import Trace
from layerlab.stacks.catalog import Catalog
from layerlab.stacks.model import Recipe, Stack
from layerlab.util.digest import digest
from layerlab.util.errors import LabError
from layerlab.util.folder import Folder
from layerlab.worker.tracing.records import TraceOptions

_MACHINE_ID = Path("/etc/machine-id")


@dataclass(frozen=True, kw_only=True)
class BaselineStack(Stack):
    baseline: Baseline = field(compare=False, repr=False)

    @cached_property
    def target(self) -> Target:
        return Target(self, self.baseline.probe, self.baseline.results[0].machine, is_baseline=True)

    def history_of(self, case: Case) -> History | None:
        """None for any case but the baseline's program, with whatever packages added or tests left out."""
        if not isinstance(case, ProgramCase):
            return None
        if sources.text_of(case) == self.baseline.program:
            return self._history
        if sources.text_of(case, without="deselect") != self.baseline.program:
            return None
        screen, *later = (
            _without_tests(run, set(case.deselected)) for run in (self._history.screen, *self._history.later)
        )
        return History(screen, later)

    def result_of(self, case: Case, how: Experiment, run: str) -> Result:
        """An experiment that the baseline does not hold is `skipped`."""
        if history := None if how.variables or how.files else self.history_of(case):
            return history.result
        why = "it is a baseline, so nothing else can be run on it"
        return new_result(case, self.target, run, status="skipped", message=why)

    def trace_of(self, case: ProgramCase, options: TraceOptions) -> Trace:
        """Any variant of the program, such as one with a switch, is to compute what the program itself did."""
        trace, left_out = self.baseline.trace(options), set(case.deselected)
        if not left_out:
            return trace
        return replace(trace, points=[p for p in trace.points if p.scope.partition(", rank ")[0] not in left_out])

    def require(self, cases: Sequence[Case]) -> None:
        """Refuses anything but the program that was saved, as it was then."""
        program = self.baseline.program
        if len(cases) != 1 or not isinstance(case := cases[0], ProgramCase):
            raise LabError(f"this is a baseline of `{program}`, so name that program and nothing else", self.name)
        if why := sources.difference(case, program, self.baseline.sources):
            raise LabError(why, self.name)

    @cached_property
    def _history(self) -> History:
        saved_on = "this machine" if self.baseline.host == this_host() else "another machine"
        screen, *later = (
            r.model_copy(update={"stack": self.name, "saved_on": saved_on}) for r in self.baseline.results
        )
        return History(screen, later)


class CatalogWithBaselines(Catalog):
    def __init__(self, folder: Folder, cases: Sequence[Case]) -> None:
        """A baseline is refused unless it is one of these cases."""
        super().__init__(folder)
        self._cases = cases

    def resolve(self, argument: str) -> list[Stack]:
        path = self.folder.root / os.path.expanduser(argument)
        if not file.is_baseline(path):
            try:
                return super().resolve(argument)
            except LabError:
                if path.suffix.lower() not in (".json", ".baseline"):
                    raise
                why = "this is not a baseline, or its start is damaged" if os.path.exists(path) else "no such baseline"
                raise LabError(f"{why}. `layerlab run PROGRAM --save-baseline FILE` saves one", argument) from None
        stack = BaselineStack(argument, Recipe(python=argument), self.folder.root, baseline=file.read(path, argument))
        stack.require(self._cases)
        return [stack]


def require_first(stacks: Sequence[Stack]) -> None:
    """A baseline holds nothing that a comparison needs of its newer side."""
    for index, stack in enumerate(stacks):
        if isinstance(stack, BaselineStack) and (index or len(stacks) == 1):
            raise LabError(
                "a baseline stands for the old stack, so name it first, and a real stack after it", stack.name
            )


def this_host() -> str:
    """A job with fewer cores counts as another machine, since its times say nothing about this one's."""
    machine_id = _MACHINE_ID.read_text() if os.access(_MACHINE_ID, os.R_OK) else ""
    return digest(["layerlab", machine_id, socket.gethostname(), len(os.sched_getaffinity(0))])


def _without_tests(result: Result, tests: set[str]) -> Result:
    """The result that the run would have had without them."""
    if (program := result.program) is None:
        return result
    outcomes = {test: outcome for test, outcome in program.tests.items() if test not in tests}
    failed = [failed for failed in program.failed_tests if failed.test not in tests]
    fewer = program.model_copy(update={"tests": outcomes, "failed_tests": failed})
    if not program.only_tests_failed or "failed" in outcomes.values():
        return result.model_copy(update={"program": fewer})
    no_failure = dict.fromkeys(["exception", "failed_at", "failed_test", "raised_in"])
    fewer = fewer.model_copy(update={"exit_status": 0, "only_tests_failed": False, **no_failure})
    return result.model_copy(update={"program": fewer, "status": "pass", "message": "", "culprits": []})
