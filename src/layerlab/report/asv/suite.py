"""The YAML suites as benchmarks for `asv run`, which measures them on one stack and keeps them out of the history."""

import importlib.util
import json
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from asv_runner.benchmarks.mark import SkipNotImplemented

from layerlab.cases.interface import Case
from layerlab.lab import screening
from layerlab.lab.bench import Bench, Options
from layerlab.report.asv.export import VERSION
from layerlab.report.asv.names import FAILS, MEMORY, TIME, Kind
from layerlab.results.history import History
from layerlab.results.store import Store
from layerlab.stacks.catalog import Catalog
from layerlab.stacks.model import Stack
from layerlab.util.errors import LabError
from layerlab.util.folder import Folder
from layerlab.verdicts.findings import failure_text
from layerlab.workflow.config import read_config

SESSION_VARIABLE = "LAYERLAB_ASV_SESSION"  # asv runs benchmarks in a temporary folder
TIMEOUT_PHASES = 20  # asv's timeout in multiples of --timeout: enough for every phase, and for repeats if a case fails


def scratch(folder: Folder) -> Path:
    return folder.build / "asv-run"


def begin(folder: Folder, environments: Sequence[str]) -> Stack:
    """Prepares the stack that asv's `-E` names, and passes it to the benchmark processes in SESSION_VARIABLE."""
    named = [
        name for spec in environments if (name := spec.removeprefix("existing").removeprefix(":")) not in ("", "same")
    ]
    if not named and importlib.util.find_spec("torch"):
        named = [sys.executable]
    series = [configured for configured in read_config(folder) if configured.runs_here]
    if not series:
        raise LabError(f"no series in {folder.config.name} is meant for this machine")
    stack, *others = Catalog(folder).resolve_all(named) or series[0].stacks[-1:]
    if others:
        raise LabError(f"asv runs on one stack at a time. Name one, as in -E existing:{stack.name}")
    shutil.rmtree(scratch(folder), ignore_errors=True)
    with Bench(folder, series[0].options, Store(scratch(folder))) as bench:
        if not bench.prepare([stack]):
            raise LabError(bench.refused[stack.name], stack.name)
    os.environ[SESSION_VARIABLE] = json.dumps([str(folder.root), named[:1], stack.name])
    return stack


def benchmarks() -> dict[str, Callable[[], float | None]]:
    """Three benchmarks for each case of each series that runs here: device time, peak memory and pass/fail."""
    root, named, name = json.loads(os.environ[SESSION_VARIABLE])
    folder = Folder(Path(root))
    series = [configured for configured in read_config(folder) if configured.runs_here]
    stack = next(stack for stack in Catalog(folder).resolve_all(named) or series[0].stacks if stack.name == name)
    options = {case: configured.options for configured in series for case in configured.cases if not case.problem}
    made = [_benchmark(kind, case, stack, options[case], folder) for case in options for kind in (TIME, MEMORY, FAILS)]
    return {f"track_{number}": benchmark for number, benchmark in enumerate(made)}


def _benchmark(kind: Kind, case: Case, stack: Stack, options: Options, folder: Folder) -> Callable[[], float | None]:
    def measure() -> float | None:
        history = _history(case, stack, options, folder)
        if not history.runs or not kind.applies(history):
            raise SkipNotImplemented(history.result.message)
        if history.failures and kind is not FAILS:
            raise RuntimeError(failure_text(history.result))
        return kind.read(history)

    # Only under the prefix track_ does asv record the returned value, instead of measuring the function itself.
    tracked = replace(kind, prefix=f"track_{kind.prefix.removeprefix('track_')}")
    vars(measure).update(
        benchmark_name=tracked.name(case),
        pretty_name=kind.pretty_name(case),
        pretty_source=case.text,
        unit=kind.unit,
        version=VERSION,
        timeout=TIMEOUT_PHASES * options.timeout,
    )
    return measure


def _history(case: Case, stack: Stack, options: Options, folder: Folder) -> History:
    """A case's first benchmark runs it, and the others read that result."""
    with Bench(folder, options, Store(scratch(folder))) as bench:
        screening.screen(bench, [case], bench.prepare([stack]))
        (side,) = bench.case_series(case, [stack]).sides
    if side.history is None:
        raise LabError(side.absence, stack.name)
    return side.history
