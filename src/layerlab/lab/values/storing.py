"""Stores a comparison of values as a result of the newer stack, which names the older one's screening."""

import contextlib
from functools import partial

from layerlab.cases.interface import Case, ProgramCase
from layerlab.lab import packages
from layerlab.lab.baselines.stack import BaselineStack
from layerlab.lab.bench import Bench
from layerlab.lab.values.comparing import Reference, Runner, compare_values
from layerlab.results.program import Program
from layerlab.results.values import ValueComparison
from layerlab.runner.supervisor import new_result
from layerlab.runner.target import Target
from layerlab.runner.tracing import Trace, recording_folder
from layerlab.worker.tracing.records import TraceOptions


class _Refused(Exception):
    """A stack can no longer be used. The comparison is then not stored, and so is still due."""


def compare_pair(bench: Bench, case: Case, old: Target, new: Target) -> None:
    """Call this within `Bench.reserve`."""
    assert isinstance(case, ProgramCase)

    def run(target: Target, options: TraceOptions) -> Trace:
        with bench.guard(target.stack):
            if isinstance(target.stack, BaselineStack):
                return target.stack.trace_of(case, options)
            return bench.fresh_worker(target).trace(case, options)
        raise _Refused

    with recording_folder(bench.folder) as recording, contextlib.suppress(_Refused):
        compare_with(bench, case, Reference(partial(run, old), recording), partial(run, new), (old, new))


def compare_with(
    bench: Bench, case: Case, reference: Reference, run_new: Runner, pair: tuple[Target, Target]
) -> ValueComparison:
    """Both stacks must have screened the program. A comparison of those two screenings is made only once."""
    old, new = (bench.history(case, target) for target in pair)
    assert old and new
    if (values := new.values_against(old)) is None:
        values = compare_values(reference, run_new, old.screen.identity)
        values.packages = packages.changed(bench, case, *pair, new.screen.program or Program())
        fields = {"status": "pass", "phase": "check", "purpose": "round", "values": values}
        bench.store.append(new_result(case, pair[1], bench.store.run, **fields))
    return values
