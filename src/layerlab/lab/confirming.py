"""Runs the repeats and rounds that findings still need, in fresh processes that alternate between the stacks."""

import itertools
import math
import random
import secrets
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from layerlab.cases.interface import Case
from layerlab.lab.baselines import yardstick
from layerlab.lab.bench import Bench
from layerlab.lab.own_errors import OwnErrors
from layerlab.lab.screening import Watcher, unwatched
from layerlab.lab.shared_rounds import EVERY_LOOK, store_shared_rounds
from layerlab.lab.values.storing import compare_pair
from layerlab.results.records import Result
from layerlab.runner import stepping
from layerlab.runner.capacity import MIN_CASES_PER_WORKER
from layerlab.runner.supervisor import Supervisor
from layerlab.runner.target import Target
from layerlab.stacks.model import Stack
from layerlab.verdicts.model import Need

# Starting a process is cheap on a CPU, but on a GPU it takes longer than a case does. So on a GPU, cases share a
# process, in an order that is shuffled for each round and is the same on both stacks.
CASES_PER_PROCESS = {"cpu": 1, "cuda": 50}


@dataclass(frozen=True)
class Wanted:
    need: Need
    stacks: tuple[str, str]


def wanted(
    bench: Bench, cases: Sequence[Case], stacks: Sequence[Stack], timing: bool = True
) -> dict[Wanted, list[Case]]:
    work: dict[Wanted, list[Case]] = defaultdict(list)
    for case in cases:
        needs: dict[tuple[str, str], list[Need]] = defaultdict(list)
        for finding in bench.case_series(case, stacks).findings:
            pair = finding.old.stack, finding.new.stack
            is_stopped = any(name in bench.refused or (case.id, name) in bench.lost for name in pair)
            if finding.need and (timing or finding.metric in ("status", "values")) and not is_stopped:
                needs[pair].append(finding.need)
        for pair, several in needs.items():
            work[Wanted(reduce(Need.joined, several), pair)].append(case)
    return work


def confirm(
    bench: Bench,
    cases: Sequence[Case],
    stacks: Sequence[Stack],
    timing: bool = True,
    watch: Watcher = unwatched,
    deadline: float = math.inf,
) -> None:
    """Runs repeats and rounds until no finding needs more. Without `timing`, time and memory are left out."""
    OwnErrors().run_batch(bench, cases, lambda batch: _confirm(bench, batch, stacks, timing, watch, deadline))


def undecided(bench: Bench, cases: Sequence[Case], stacks: Sequence[Stack]) -> list[Case]:
    """The cases whose time an earlier command could not judge. The machine may be quieter now."""
    findings = (finding for case in cases for finding in bench.case_series(case, stacks).findings)
    stored = (finding for finding in findings if finding.old.is_stored and finding.new.is_stored)
    unclear = (finding for finding in stored if finding.metric != "status" and finding.verdict == "unclear")
    return list(dict.fromkeys(finding.case for finding in unclear if not finding.need))


def _confirm(
    bench: Bench, cases: Sequence[Case], stacks: Sequence[Stack], timing: bool, watch: Watcher, deadline: float
) -> None:
    while time.monotonic() < deadline and (work := wanted(bench, cases, stacks, timing)):
        targets = [bench.targets[name] for name in dict.fromkeys(name for item in work for name in item.stacks)]
        saved = [target for target in targets if target.is_baseline]
        machine, suspects = next(target for target in targets if target not in saved).machine, _cases(work)
        here = [target for target in targets if target.machine.id == machine.id or target in saved]
        shared = bool(machine.gpu) and timing and not saved and len(suspects) >= MIN_CASES_PER_WORKER
        with bench.reserve(here, suspects, shared):
            for turn in itertools.count():
                names = {target.stack.name for target in bench.usable(here)}
                work = wanted(bench, _cases(work), stacks, timing)
                work = {item: listed for item, listed in work.items() if names >= set(item.stacks)}
                watch("confirming", len(suspects) - len(_cases(work)), len(suspects))
                if not work:
                    break
                for pair in dict.fromkeys(item.stacks for item in work):
                    needs = {item.need: listed for item, listed in work.items() if item.stacks == pair}
                    sides = [bench.targets[name] for name in pair]
                    may_share = shared and turn < len(EVERY_LOOK) and time.monotonic() < deadline
                    if may_share and store_shared_rounds(bench, sides, needs):
                        continue  # the cases that must run alone wait, since they would end the warm workers
                    for need, batch in _batches(needs, machine.device):
                        if time.monotonic() >= deadline:
                            return
                        _store_turns(bench, sides, batch, need, turn)


def confirm_within(
    bench: Bench, cases: Sequence[Case], stacks: Sequence[Stack], seconds: float, watch: Watcher
) -> None:
    """Changes of status and of values come first, and then the slowdowns that looked largest at screening."""
    deadline = time.monotonic() + seconds
    confirm(bench, cases, stacks, False, watch, deadline)

    def screened_ratio(case: Case) -> float:
        old, *_, new = (
            side.history and side.history.screen.device_time for side in bench.case_series(case, stacks).sides
        )
        return new / old if old and new else 1.0

    if suspects := sorted(_cases(wanted(bench, cases, stacks)), key=screened_ratio, reverse=True):
        size = CASES_PER_PROCESS[next(iter(bench.targets.values())).machine.device]
        for start in range(0, len(suspects), size):
            watch("confirming", start, len(suspects))
            confirm(bench, suspects[start : start + size], stacks, deadline=deadline)


def _cases(work: dict[Wanted, list[Case]]) -> list[Case]:
    return list(dict.fromkeys(case for listed in work.values() for case in listed))


def _batches(needs: dict[Need, list[Case]], device: str) -> Iterator[tuple[Need, list[Case]]]:
    for need, cases in needs.items():
        size, shuffled = 1 if need.is_alone else CASES_PER_PROCESS[device], random.sample(cases, len(cases))
        yield from ((need, shuffled[start : start + size]) for start in range(0, len(cases), size))


def take_turns(
    fresh_worker: Callable[[Target], Supervisor],
    targets: Sequence[Target],
    cases: Sequence[Case],
    need: Need,
    turn: int,
) -> Iterator[tuple[Target, Iterator[Result]]]:
    """Runs one repeat or round on each stack. The order alternates with `turn`, so that drift favours neither."""
    assert need.purpose != "values"
    purpose, round = need.purpose, secrets.token_hex(6) if need.purpose == "round" else None

    def measure(worker: Supervisor) -> Iterator[Result]:
        results = worker.measure(
            cases, purpose, round, need.by_profiler, need.cold, weighs=need.weighs, checks=need.checks
        )
        has_baseline = any(other.is_baseline for other in targets)
        yield from yardstick.around(results) if has_baseline and round else results

    def measure_alone(target: Target) -> Iterator[Result]:
        if not target.is_baseline:  # which has all of its repeats and rounds already
            yield from measure(fresh_worker(target))

    in_order = targets[:: -1 if turn % 2 else 1]
    # On a GPU no run would pause, so the order would be left to chance for no gain.
    if round and stepping.is_possible(cases, targets) and not targets[0].machine.gpu:
        return zip(in_order, stepping.in_turns(list(map(fresh_worker, in_order)), measure), strict=True)
    return ((target, measure_alone(target)) for target in in_order)


def _store_turns(bench: Bench, targets: list[Target], cases: list[Case], need: Need, turn: int) -> None:
    if need.purpose == "values":
        for case in cases:
            compare_pair(bench, case, *targets)
        return
    for target, results in take_turns(bench.fresh_worker, targets, cases, need, turn):
        if target.stack.name not in bench.refused:
            with bench.guard(target.stack):
                for result in results:
                    bench.store.append(result)
