"""Runs several rounds of a comparison at once: warm workers make their first calls together, and time in turns.

A round is run by a pair of workers, one of each stack, on the same cores. Every process is a little faster or slower
than the next, so no pair is given the same case twice.
"""

import logging
import random
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from layerlab.cases.interface import Case
from layerlab.lab.bench import Bench
from layerlab.results.records import Result
from layerlab.runner.pool import WorkerPool
from layerlab.runner.supervisor import MAX_CASES_PER_WORKER
from layerlab.runner.target import Target
from layerlab.runner.warm_worker import WarmWorker, failure_to_mention, is_conclusive, with_timing
from layerlab.verdicts.findings import Need
from layerlab.verdicts.statistics import LATE_LOOK, LOOKS

log = logging.getLogger(__name__)

EVERY_LOOK = (*LOOKS, LATE_LOOK)
CASES_PER_BATCH = 100  # that a pair prepares before it is timed
COLD_PAIRS = 3  # that run cold rounds while the other pairs run warm ones

Pair = tuple[WarmWorker, ...]  # in the order in which they are timed


@dataclass(frozen=True)
class Round:
    case: Case
    cold: bool
    by_profiler: bool
    first_call_seconds: float = 0.0  # at screening


def store_shared_rounds(bench: Bench, targets: Sequence[Target], needs: Mapping[Need, Sequence[Case]]) -> bool:
    """Stores the rounds up to the next decision, for the cases that fit on a shared device. Returns whether any ran."""
    capacity, has_stored = bench.pool.capacity, False
    if (slots := capacity.slots(len(targets))) < 2:
        return False
    wanted = dict(
        _missing_rounds(bench, case, need, targets)
        for need, cases in needs.items()
        for case in cases
        if need.purpose == "round" and capacity.fits(case, slots * len(targets)) and not case.setting("deterministic")
    )
    if any(wanted.values()):
        with bench.pool.warm_workers(targets, slots) as workers:
            for result in run_rounds(bench.pool, workers, wanted):
                bench.store.append(result)
                has_stored = True
    return has_stored


def _missing_rounds(bench: Bench, case: Case, need: Need, targets: Sequence[Target]) -> tuple[Round, int]:
    """A first call is timed roughly while other workers run. If it still seems slower, it is timed again alone."""
    old, new = (bench.history(case, target) for target in targets)
    assert old and new
    taken, first_call = old.rounds_with(new), max(old.screen.first_call_time or 0, new.screen.first_call_time or 0)
    if need.cold:
        missing = 0 if any(result.cold for result, _ in taken) else LOOKS[0]
    else:
        missing = next((look - len(taken) for look in EVERY_LOOK if look > len(taken)), 0)
    return Round(case, need.cold, need.by_profiler, first_call), missing


def run_rounds(pool: WorkerPool, workers: Sequence[WarmWorker], wanted: Mapping[Round, int]) -> Iterator[Result]:
    """Yields up to that many rounds of each. A round that the other workers may have spoiled is left out."""
    # Every other pair times the new stack first, so that a drift in speed favours neither stack.
    in_slots = zip(workers[::2], workers[1::2], strict=True)
    pairs: list[Pair] = [pair[::-1] if slot % 2 else pair for slot, pair in enumerate(in_slots)]
    owed = dict(random.sample(list(wanted.items()), len(wanted)))
    while owed := {round: count for round, count in owed.items() if count}:
        batches = _deal(pool, pairs, owed)
        futures = {
            worker: pool.submit(partial(worker.prepare, [round.case for round in batch], False, batch[0].cold))
            for pair, batch in batches.items()
            for worker in pair
        }
        prepared = {worker: future.result() for worker, future in futures.items()}
        for pair, batch in batches.items():
            yield from _time(pool, {worker: prepared[worker] for worker in pair}, batch)


def _deal(pool: WorkerPool, pairs: list[Pair], owed: dict[Round, int]) -> dict[Pair, list[Round]]:
    """Takes a batch of rounds for each pair out of `owed`. A pair that cannot take more gets new processes first."""
    if all(round.cold for round in owed):
        cold_pairs = len(pairs)
    else:  # if there are too few pairs for both kinds, the warm rounds go first
        cold_pairs = COLD_PAIRS if any(round.cold for round in owed) and len(pairs) >= 2 * COLD_PAIRS else 0
    cold, warm = pairs[:cold_pairs], pairs[cold_pairs:]
    pool.end_processes([worker for pair in pairs if pair in cold or _is_used_up(pair) for worker in pair])

    def new_to(round: Round) -> list[Pair]:
        return [pair for pair in (cold if round.cold else warm) if round.case.id not in pair[0].case_ids]

    if any(len(new_to(round)) < count for round, count in owed.items() if not round.cold):
        pool.end_processes([worker for pair in warm for worker in pair])
    # No pair is timed until the slowest has made its first calls, so the slow cases are spread evenly.
    batches: dict[Pair, list[Round]] = {pair: [] for pair in pairs}
    seconds = dict.fromkeys(pairs, 0.0)
    for round in sorted(owed, key=lambda round: -round.first_call_seconds):
        free = [pair for pair in new_to(round) if len(batches[pair]) < CASES_PER_BATCH]
        for pair in sorted(free, key=lambda pair: (seconds[pair], len(batches[pair])))[: owed[round]]:
            batches[pair].append(round)
            seconds[pair] += round.first_call_seconds
            owed[round] -= 1
    return {pair: random.sample(batch, len(batch)) for pair, batch in batches.items() if batch}


def _is_used_up(pair: Pair) -> bool:
    """If one process has died, its replacement would be fresher than its partner, so both are replaced."""
    is_full = len(pair[0].case_ids) + CASES_PER_BATCH >= MAX_CASES_PER_WORKER
    return is_full or any(worker.is_cold or not worker.is_alive for worker in pair)


def _time(pool: WorkerPool, prepared: Mapping[WarmWorker, list[Result]], batch: list[Round]) -> Iterator[Result]:
    """Yields a case's two timings only if both are sound, and any failure that is surely the case's."""
    cases, profiled = [round.case for round in batch], [round.case for round in batch if round.by_profiler]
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
