"""What the commands do, as functions. They return records, raise LabError for bad input, and never exit.

Give cases as text, as a suite's path or name, or as Case objects. Give stacks as on the command line: a stack's or
series' name, a stack file, or the path of a Python interpreter. `folder` is the lab folder, by default the current one.
`command` is a program to run in their place, as a list of words or as a line: `command=["pytest", "tests"]`.
A program takes `args`, `packages`, `steps`, `measure` and `gpus`: the options `-- ARGS`, `--with`, `--steps` and so on.
Its changes to files are thrown away, unless `in_place` is set.
Progress and warnings go to the logger "layerlab", and progress also to `watch(what, done, total)`.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from layerlab.cases.interface import Case, PlannedCase, ProgramCase
from layerlab.cases.suite import DEFAULT_SUITE, Reading, read_cases
from layerlab.cases.text import command_text
from layerlab.cases.typed import Typed
from layerlab.hunt.options import HuntOptions
from layerlab.hunt.record import Hunt
from layerlab.lab import confirming, screening
from layerlab.lab.baselines import saving
from layerlab.lab.baselines.stack import CatalogWithBaselines, require_first
from layerlab.lab.bench import Bench, Options
from layerlab.lab.screening import Watcher, unwatched
from layerlab.lab.streaming import InOrder
from layerlab.report.answers import CaseResult, Comparison, Results
from layerlab.stacks import swaps
from layerlab.stacks.catalog import Catalog
from layerlab.triage.budget import DEFAULT_SECONDS, HUNT_SECONDS, HUNT_TIMEOUT_SECONDS
from layerlab.triage.outcome import Outcome
from layerlab.util import own_errors
from layerlab.util.errors import LabError, suggest
from layerlab.util.folder import Folder
from layerlab.util.yamlnode import names
from layerlab.verdicts import accepted
from layerlab.verdicts.metrics import MetricName, compares_values, with_thresholds
from layerlab.verdicts.model import Finding
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS, MAX_SECONDS, Device

Name = str | os.PathLike[str]
Cases = Name | Case | Iterable[Name | Case]
Stacks = Name | Iterable[Name]
DEFAULT_STACK = "python"  # the one on the PATH


def run(
    cases: Cases | None = None,
    stacks: Stacks = DEFAULT_STACK,
    *,
    again: bool = False,
    anyway: bool = False,
    device: Device | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    folder: Name | None = None,
    watch: Watcher = unwatched,
    on_result: Callable[[CaseResult], object] | None = None,
    command: str | Sequence[str] | None = None,
    args: Sequence[str] | None = None,
    packages: str | Sequence[str] = (),
    steps: int | None = None,
    measure: str | None = None,
    gpus: int | None = None,
    values_only: bool = False,
    workers: int | None = None,
    in_place: bool = False,
    min_coverage: float | None = None,
    save_baseline: Name | None = None,
) -> Results:
    """Runs each case on each stack, and returns the results ordered by case and then by stack.

    `on_result` is called with each result, in that order, as soon as it and all earlier ones are final.
    `save_baseline` is a file to save one program's run in. It then stands for the stack in `compare` and `triage`.
    """
    place = _folder(folder)
    wanted = _read(cases, place, _keys(args, packages, steps, measure, gpus), command).checked()
    if not (chosen := CatalogWithBaselines(place, wanted).resolve_all(_names(stacks))):
        raise LabError("name at least one stack to run on")
    require_first(chosen)
    baseline = None if save_baseline is None else saving.Destination(place, os.fspath(save_baseline), wanted, chosen)
    if anyway:
        wanted = [case.anyway() if isinstance(case, PlannedCase) else case for case in wanted]
    options = _options(device, timeout, values_only=values_only, workers=workers, in_place=in_place)
    with Bench(place, replace(options, compares_values=False)).for_cases(wanted) as bench:
        targets = bench.prepare(chosen) if any(not case.problem for case in wanted) else []
        send = own_errors.user_callback()(lambda *fields: on_result and on_result(CaseResult(*fields)))
        told, watch = InOrder(bench, wanted if on_result else [], chosen, send), own_errors.user_callback()(watch)

        def advance(what: str, done: int, total: int) -> None:
            watch(what, done, total)
            told.send_ready()

        timed = [case for case in wanted if any((h := bench.history(case, t)) and h.rounds for t in targets)] * again
        try:
            screening.screen(bench, wanted, targets, again, advance)
            confirming.confirm(bench, wanted, chosen, timing=False, watch=advance)
            confirming.confirm(
                bench, timed, chosen, watch=advance
            )  # --again must not leave a once confirmed finding unclear
        except KeyboardInterrupt:
            told.send_rest(only_finished=True)
            raise
        told.send_rest()
        saved = baseline.save(bench, watch) if baseline else None
    return Results([bench.case_series(case, chosen) for case in wanted], min_coverage, saved)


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
    command: str | Sequence[str] | None = None,
    args: Sequence[str] | None = None,
    packages: str | Sequence[str] = (),
    steps: int | None = None,
    measure: str | None = None,
    gpus: int | None = None,
    values_only: bool = False,
    budget: float | None = None,
    workers: int | None = None,
    in_place: bool = False,
    min_coverage: float | None = None,
) -> Comparison:
    """Runs the cases on both stacks, and returns what changed. `thresholds` looks like {"device_time": "20%"}.

    `budget` is the most seconds to spend on confirming. What is left then is unclear, and the comparison incomplete.
    """
    if budget is not None and not 0 < budget <= MAX_SECONDS:
        raise LabError(f"budget must be above 0 and at most {MAX_SECONDS:,.0f} seconds")
    place = _folder(folder)
    cases = DEFAULT_SUITE if cases is None and command is None else cases
    reading = _read(cases, place, _keys(args, packages, steps, measure, gpus), command)
    catalog = CatalogWithBaselines(place, wanted := reading.checked())
    require_first(stacks := [catalog.resolve_one(name) for name in _names([old, new])])
    catalog.resolve_all(_names([old, new]))  # refuses two different stacks of one name
    entries = accepted.read_accepted(place.path(accept)) if accept else []
    words = [f"{name}={size}" for name, size in thresholds.items()] if isinstance(thresholds, Mapping) else thresholds
    scripts = (case for case in wanted if isinstance(case, ProgramCase))
    unexcused = frozenset(case for case in scripts if not any(entry.is_about(case) for entry in entries))
    options = replace(_options(device, timeout, words, values_only, workers, in_place), stopping_at_a_break=unexcused)
    with Bench(place, options).for_cases(wanted) as bench:
        targets, watch = bench.prepare(stacks), own_errors.user_callback()(watch)
        screening.screen(bench, wanted, targets, again, watch)
        screening.screen(bench, confirming.undecided(bench, wanted, stacks), targets, again=True, watch=watch)
        if budget is None:
            confirming.confirm(bench, wanted, stacks, watch=watch)
        else:
            confirming.confirm_within(bench, wanted, stacks, budget, watch)

    def explained(finding: Finding) -> Finding:
        is_cut_short = budget and finding.need and not bench.refused and not bench.lost
        reasons = filter(None, [finding.reason, f"the budget of {budget or 0:g} s ran out"])
        return replace(finding, reason="; ".join(reasons)) if is_cut_short else finding

    def judged(selected: Iterable[Case]) -> tuple[list[Finding], list[accepted.Accepted]]:
        found = (finding for case in selected for finding in bench.case_series(case, stacks).findings)
        return accepted.accept(list(map(explained, found)), entries)

    findings, unused = judged(wanted)
    suites = {name: judged(of_suite)[0] for name, of_suite in reading.suites.items()} if reading.arguments > 1 else {}
    return Comparison(stacks[0].name, stacks[1].name, findings, suites, unused, min_coverage)


def triage(
    case: Name | Case | None = None,
    stacks: Stacks = (),
    *,
    budget: float = DEFAULT_SECONDS,
    metric: MetricName | None = None,
    every_version: bool = False,
    try_cudnn: bool = False,
    device: Device | None = None,
    timeout: float = DEFAULT_TIMEOUT_SECONDS,
    folder: Name | None = None,
    command: str | Sequence[str] | None = None,
    args: Sequence[str] | None = None,
    packages: str | Sequence[str] = (),
    steps: int | None = None,
    measure: str | None = None,
    gpus: int | None = None,
    in_place: bool = False,
) -> Outcome:
    """Finds what is to blame for a case's bug, which versions have it, a minimal case and workarounds.

    Give the stacks oldest first. On Ctrl-C, it returns what it has found so far.
    """
    from layerlab.triage import (
        always_failing,
        programs,
        stages,
    )  # imported late, so that `run` and `compare` start faster

    place = _folder(folder)
    wanted, *others = _read(case, place, _keys(args, packages, steps, measure, gpus), command).checked()
    if others:
        advice = f"Triage takes a single case. Give it in its text form, such as '{wanted.text}'"
        raise LabError(f"the suite holds {len(others) + 1:,} cases. {advice}", str(case))
    named = _names(stacks) or ([DEFAULT_STACK] if isinstance(wanted, ProgramCase) else [])
    require_first(chosen := CatalogWithBaselines(place, [wanted]).resolve_all(named))
    if not chosen and not wanted.problem:
        raise LabError("the case is valid, so triage must run it. Name a stack, a series or your Python with -s")
    if try_cudnn and len(chosen) > 1:
        raise LabError(f"--try-cudnn takes one stack, not {len(chosen)}")
    if metric not in (None, *get_args(MetricName)):
        raise LabError(f"unknown metric '{metric}'. {suggest(str(metric), get_args(MetricName))}")
    if metric == "values" and not isinstance(wanted, ProgramCase):
        raise LabError("the metric 'values' is for scripts. Wrong values of any other case are a failure: use 'status'")
    with Bench(place, _options(device, timeout, in_place=in_place)).for_cases([wanted]) as bench:
        users_stack = chosen[0].name if try_cudnn and not wanted.problem else None
        if users_stack and (targets := bench.prepare(chosen)):
            chosen = swaps.with_cudnn_releases(chosen[0], targets[0].probe, place)
        options = stages.TriageOptions(budget=budget, metric=metric, every_version=every_version, preferred=users_stack)
        wanted = always_failing.without_them(bench, wanted, chosen, options.plain_runs)
        return programs.triage(bench, wanted, chosen, options)


def hunt(
    stacks: Stacks = DEFAULT_STACK,
    *,
    budget: float = HUNT_SECONDS,
    seed: int | None = None,
    near: Cases = (),
    ops: str | Iterable[str] = (),
    output: Name | None = None,
    device: Device | None = None,
    timeout: float = HUNT_TIMEOUT_SECONDS,
    folder: Name | None = None,
    watch: Callable[[Hunt], None] = lambda hunt: None,
) -> Hunt:
    """Runs random cases for `budget` seconds, and returns the distinct bugs. `output` is a suite file to write them to.

    Give the stacks oldest first. `watch` is called with what has been found so far; on Ctrl-C, that is returned.
    """
    from layerlab.hunt import start, suite

    place = _folder(folder)
    if not 0 < budget <= MAX_SECONDS:
        raise LabError(f"budget must be above 0 and at most {MAX_SECONDS:,.0f} seconds")
    if output:
        suite.require_writable(place.path(output))
    words = [word for text in ([ops] if isinstance(ops, str) else ops) for word in names(text)]
    options = HuntOptions(budget, seed, words, _read(near, place, []).checked() if near else ())
    if not (chosen := Catalog(place).resolve_all(_names(stacks))):
        raise LabError("name at least one stack to hunt on")
    with Bench(place, _options(device, timeout)) as bench:
        outcome = start.hunt(bench, chosen, options, watch)
    if output and outcome.bugs:
        suite.write(outcome, place.path(output))
    return outcome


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


def _keys(
    args: Sequence[str] | None, packages: str | Sequence[str], steps: int | None, measure: str | None, gpus: int | None
) -> list[Typed]:
    """A script's keys, from the options that stand for them."""
    keys = [Typed("with", package, "--with") for package in ([packages] if isinstance(packages, str) else packages)]
    keys += [
        Typed(key, str(value), f"--{key}")
        for key, value in (("steps", steps), ("measure", measure), ("gpus", gpus))
        if value is not None
    ]
    if isinstance(args, str):
        return [*keys, Typed("args", args, "-- ARGS")]
    return [*keys, Typed("args", " ".join(map(str, args)), "-- ARGS", tuple(map(str, args)))] if args else keys


def _read(
    cases: Cases | None, folder: Folder, keys: Sequence[Typed], command: str | Sequence[str] | None = None
) -> Reading:
    listed = [cases] if isinstance(cases, str | os.PathLike | Case) else list(cases or ())
    if command is not None:
        if listed:
            raise LabError("give either cases or a command, not both")
        listed = [command_text([command] if isinstance(command, str) else list(map(str, command)))]
    if not listed:
        raise LabError("name at least one case or suite, or a command")
    reading = read_cases([item if isinstance(item, Case) else os.fspath(item) for item in listed], folder)
    if keys:
        reading.set_script_keys(keys, folder.path(""))
    return reading


def _options(
    device: Device | None,
    timeout: float,
    thresholds: Iterable[str] = (),
    values_only: bool = False,
    workers: int | None = None,
    in_place: bool = False,
) -> Options:
    if device not in (None, "cpu", "cuda"):
        raise LabError(f"device must be 'cpu' or 'cuda', not {device!r}")
    if not 0 < timeout <= MAX_SECONDS:
        raise LabError(f"timeout must be above 0 and at most {MAX_SECONDS:,.0f} seconds")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise LabError(f"workers must be a whole number of at least 1, not {workers!r}")
    texts = [thresholds] if isinstance(thresholds, str) else list(thresholds)
    metrics = with_thresholds(texts)
    return Options(
        device, timeout, {} if values_only else metrics, values_only, workers, in_place, compares_values(texts)
    )
