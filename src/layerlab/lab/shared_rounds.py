"""Runs several rounds of a comparison at once: warm workers make their first calls together, and time in turns.

A round is run by a pair of workers, one of each stack, on the same cores. Every process is a little faster or slower
than the next, so no pair is given the same case twice.
"""

import logging
import random
import secrets
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial

from layerlab.cases.interface import Case
from layerlab.lab.bench import Bench
from layerlab.results.records import Result
from layerlab.runner.pool import WorkerPool
from layerlab.runner.supervisor import MAX_CASES_PER_WORKER
from layerlab.runner.target import Target
from layerlab.runner.warm_worker import WarmWorker, failure_to_mention, is_conclusive, with_timing
from layerlab.verdicts.model import Need
from layerlab.verdicts.statistics import LATE_LOOK, LOOKS

log = logging.getLogger(__name__)

EVERY_LOOK = (*LOOKS, LATE_LOOK)
CASES_PER_BATCH = 100  # that a pair prepares before it is timed

Pair = tuple[WarmWorker, ...]  # in the order in which they are timed


def store_shared_rounds(bench: Bench, targets: Sequence[Target], needs: Mapping[Need, Sequence[Case]]) -> bool:
    """Stores the rounds up to the next decision, for the cases that fit on a shared device. Returns whether any ran."""
    capacity, has_stored = bench.pool.capacity, False
    if (slots := capacity.slots(len(targets))) < 2:
        return False
    profiled = {case for need, cases in needs.items() if need.by_profiler for case in cases}
    for cold in (True, False):  # the cold rounds go first, so that the other rounds' processes can stay
        wanted = {
            case: missing
            for need, cases in needs.items()
            if (need.purpose, need.cold) == ("round", cold)
            for case in cases
            if capacity.fits(case, slots * len(targets)) and (missing := _missing_rounds(bench, case, cold, targets))
        }
        if wanted:
            with bench.pool.warm_workers(targets, slots) as workers:
                for result in run_rounds(bench.pool, workers, wanted, cold, profiled):
                    bench.store.append(result)
                    has_stored = True
    return has_stored


def _missing_rounds(bench: Bench, case: Case, cold: bool, targets: Sequence[Target]) -> int:
    """A first call is timed roughly while other workers run. If it still seems slower, it is timed again alone."""
    old, new = (bench.history(case, target) for target in targets)
    taken = old.rounds_with(new) if old and new else []
    if cold:
        return 0 if any(result.cold for result, _ in taken) else LOOKS[0]
    return next((look - len(taken) for look in EVERY_LOOK if look > len(taken)), 0)


def run_rounds(
    pool: WorkerPool, workers: Sequence[WarmWorker], wanted: Mapping[Case, int], cold: bool, profiled: Container[Case]
) -> Iterator[Result]:
    """Yields up to that many rounds of each case. A round that the other workers may have spoiled is left out."""
    # Every other pair times the new stack first, so that a drift in speed favours neither stack.
    in_slots = zip(workers[::2], workers[1::2], strict=True)
    pairs: list[Pair] = [pair[::-1] if slot % 2 else pair for slot, pair in enumerate(in_slots)]
    owed = dict(wanted)
    while owed := {case: count for case, count in owed.items() if count}:
        pool.end_processes([worker for pair in pairs if cold or _is_used_up(pair) for worker in pair])
        if any(len(_new_to(case, pairs)) < count for case, count in owed.items()):
            pool.end_processes(workers)
        batches = _deal(owed, pairs)
        futures = {
            worker: pool.submit(partial(worker.prepare, batch, check=False, cold=cold))
            for pair, batch in batches.items()
            for worker in pair
        }
        prepared = {worker: future.result() for worker, future in futures.items()}
        for pair, batch in batches.items():
            yield from _time(pool, {worker: prepared[worker] for worker in pair}, batch, profiled)


def _deal(owed: dict[Case, int], pairs: list[Pair]) -> dict[Pair, list[Case]]:
    """Spreads the rounds evenly over the pairs, in a random order, and takes those that fit out of `owed`."""
    batches: dict[Pair, list[Case]] = {pair: [] for pair in pairs}
    for case in owed:
        free = [pair for pair in _new_to(case, pairs) if len(batches[pair]) < CASES_PER_BATCH]
        for pair in sorted(free, key=lambda pair: len(batches[pair]))[: owed[case]]:
            batches[pair].append(case)
            owed[case] -= 1
    return {pair: random.sample(batch, len(batch)) for pair, batch in batches.items() if batch}


def _new_to(case: Case, pairs: list[Pair]) -> list[Pair]:
    return [pair for pair in pairs if case.id not in pair[0].case_ids]


def _is_used_up(pair: Pair) -> bool:
    """If one process has died, its replacement would be fresher than its partner, so both are replaced."""
    is_full = len(pair[0].case_ids) + CASES_PER_BATCH >= MAX_CASES_PER_WORKER
    return is_full or any(worker.is_cold or not worker.is_alive for worker in pair)


def _time(
    pool: WorkerPool, prepared: Mapping[WarmWorker, list[Result]], cases: list[Case], profiled: Container[Case]
) -> Iterator[Result]:
    """Yields a case's two timings only if both are sound, and any failure that is surely the case's."""
    both_alive = all(worker.is_alive for worker in prepared)
    timed = {worker: pool.time_alone(worker, cases, profiled) if both_alive else [] for worker in prepared}
    labels = {"purpose": "round", "round": secrets.token_hex(6)}
    for index, case in enumerate(cases):
        passed = []
        for worker in prepared:
            passes = [results[index] for results in (prepared[worker], timed[worker]) if index < len(results)]
            if failure := next((result for result in passes if result.status != "pass"), None):
                if is_conclusive(failure):
                    yield failure.model_copy(update=labels)
                elif message := failure_to_mention(failure):
                    log.warning("%s failed beside other workers: %s", case.text, message)
            elif len(passes) == 2 and (result := with_timing(*passes)):
                passed.append(result.model_copy(update=labels))
        if len(passed) == len(prepared):
            yield from passed
