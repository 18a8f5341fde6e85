"""What the commands do, as functions. They return records, raise LabError for bad input, and never exit.

Give cases as text, as a suite's path or name, or as Case objects. Give stacks as on the command line: a stack's or
series' name, a stack file, or the path of a Python interpreter. `folder` is the lab folder, by default the current one.
Progress and warnings go to the logger "layerlab", and progress also to `watch(what, done, total)`.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from layerlab.cases.interface import Case
from layerlab.cases.suite import DEFAULT_SUITE, Reading, read_cases
from layerlab.lab import confirming, screening
from layerlab.lab.bench import Bench, Options
from layerlab.lab.screening import Watcher, unwatched
from layerlab.lab.streaming import InOrder
from layerlab.report.answers import CaseResult, Comparison, Results
from layerlab.stacks import swaps
from layerlab.stacks.catalog import Catalog
from layerlab.triage.budget import DEFAULT_SECONDS
from layerlab.triage.outcome import Outcome
from layerlab.util.errors import LabError, suggest
from layerlab.util.folder import Folder
from layerlab.verdicts import accepted
from layerlab.verdicts.findings import Finding
from layerlab.verdicts.metrics import METRICS, MetricName, with_thresholds
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS, MAX_SECONDS, Device

Name = str | os.PathLike[str]
Cases = Name | Case | Iterable[Name | Case]
Stacks = Name | Iterable[Name]


def run(
    cases: Cases,
    stacks: Stacks,
    *,
    again: bool = False,
    anyway: bool = False,
    device: Device | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    folder: Name | None = None,
    watch: Watcher = unwatched,
    on_result: Callable[[CaseResult], object] | None = None,
) -> Results:
    """Runs each case on each stack, and returns the results ordered by case and then by stack.

    `on_result` is called with each result, in that order, as soon as it and all earlier ones are final.
    """
    place = _folder(folder)
    wanted, chosen = _read(cases, place).checked(), Catalog(place).resolve_all(_names(stacks))
    if not chosen:
        raise LabError("name at least one stack to run on")
    if anyway:
        wanted = [case.anyway() for case in wanted]
    with Bench(place, _options(device, timeout)) as bench:
        targets = bench.prepare(chosen) if any(not case.problem for case in wanted) else []
        told = InOrder(
            bench, wanted if on_result else [], chosen, lambda *one: on_result and on_result(CaseResult(*one))
        )

        def advance(what: str, done: int, total: int) -> None:
            watch(what, done, total)
            told.send_ready()

        try:
            screening.screen(bench, wanted, targets, again, advance)
            confirming.confirm(bench, wanted, chosen, timing=False, watch=advance)
        except KeyboardInterrupt:
            told.send_rest(only_finished=True)
            raise
        told.send_rest()
    return Results([bench.course(case, chosen) for case in wanted])


def compare(
    old: Name,
    new: Name,
    cases: Cases | None = None,
    *,
    again: bool = False,
    thresholds: Mapping[str, str] | Iterable[str] = (),
    accept: Name | None = None,
    device: Device | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    folder: Name | None = None,
    watch: Watcher = unwatched,
) -> Comparison:
    """Runs the cases on both stacks, and returns what changed. `thresholds` looks like {"device_time": "20%"}."""
    place = _folder(folder)
    catalog, reading = Catalog(place), _read(DEFAULT_SUITE if cases is None else cases, place)
    wanted, stacks = reading.checked(), [catalog.resolve_one(name) for name in _names([old, new])]
    catalog.resolve_all(_names([old, new]))  # refuses two different stacks of one name
    entries = accepted.read_accepted(place.path(accept)) if accept else []
    words = [f"{name}={size}" for name, size in thresholds.items()] if isinstance(thresholds, Mapping) else thresholds
    with Bench(place, _options(device, timeout, words)) as bench:
        screening.screen(bench, wanted, bench.prepare(stacks), again, watch)
        confirming.confirm(bench, wanted, stacks, watch=watch)

    def judged(own: Iterable[Case]) -> tuple[list[Finding], list[accepted.Accepted]]:
        return accepted.accept([finding for case in own for finding in bench.course(case, stacks).findings], entries)

    findings, unused = judged(wanted)
    suites = {name: judged(own)[0] for name, own in reading.suites.items()} if reading.arguments > 1 else {}
    return Comparison(stacks[0].name, stacks[1].name, findings, suites, unused)


def triage(
    case: Name | Case,
    stacks: Stacks = (),
    *,
    budget: float = DEFAULT_SECONDS,
    metric: MetricName | None = None,
    every_version: bool = False,
    try_cudnn: bool = False,
    device: Device | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    folder: Name | None = None,
) -> Outcome:
    """Finds what is to blame for a case's bug, which versions have it, a minimal case and workarounds.

    Give the stacks oldest first. On Ctrl-C, it returns what it has found so far.
    """
    from layerlab.triage import stages  # imported late, so that `run` and `compare` start faster

    place = _folder(folder)
    wanted, *others = _read(case, place).checked()
    if others:
        advice = f"Triage takes one. Give one in its text form, such as '{wanted.text}'"
        raise LabError(f"it holds {len(others) + 1:,} cases. {advice}", str(case))
    chosen = Catalog(place).resolve_all(_names(stacks))
    if not chosen and not wanted.problem:
        raise LabError("the case is valid, so triage must run it. Name a stack, a series or your Python with -s")
    if try_cudnn and len(chosen) > 1:
        raise LabError(f"--try-cudnn takes one stack, not {len(chosen)}")
    if metric not in (None, "status", *METRICS):
        raise LabError(f"unknown metric '{metric}'. {suggest(str(metric), ['status', *METRICS])}")
    with Bench(place, _options(device, timeout)) as bench:
        own = chosen[0].name if try_cudnn and not wanted.problem else None
        if own and (targets := bench.prepare(chosen)):
            chosen = swaps.with_releases(chosen[0], targets[0].probe, place)
        return stages.triage(bench, wanted, chosen, stages.TriageOptions(budget, metric, every_version, own))


def workflow_file() -> Path:
    """The Snakemake rules for a Snakefile to include: the lab folder's own workflows/lab.smk, or the shipped one."""
    return Folder().find("workflows/lab.smk")


def _folder(folder: Name | None) -> Folder:
    return Folder() if folder is None else Folder(Path(folder).absolute())


def _names(given: Stacks) -> list[str]:
    """The stack arguments as strings. A bare Path gets a leading ./, so that it is not mistaken for a stack's name."""
    listed = [given] if isinstance(given, str | os.PathLike) else given
    return [
        name if isinstance(name, str) else os.path.join("" if os.sep in str(name) else ".", name) for name in listed
    ]


def _read(cases: Cases, folder: Folder) -> Reading:
    listed = [cases] if isinstance(cases, str | os.PathLike | Case) else list(cases)
    if not listed:
        raise LabError("name at least one case or suite")
    return read_cases([one if isinstance(one, Case) else os.fspath(one) for one in listed], folder)


def _options(device: Device | None, timeout: float, thresholds: Iterable[str] = ()) -> Options:
    if device not in (None, "cpu", "cuda"):
        raise LabError(f"device must be 'cpu' or 'cuda', not {device!r}")
    if not 0 < timeout <= MAX_SECONDS:
        raise LabError(f"timeout must be above 0 and at most {MAX_SECONDS:,.0f} seconds")
    return Options(device, timeout, with_thresholds([thresholds] if isinstance(thresholds, str) else thresholds))
