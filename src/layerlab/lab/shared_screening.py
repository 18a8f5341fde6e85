"""Screens cases in several warm workers. They check at once, and then take turns to time what they have checked."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.runner.pool import WorkerPool
from layerlab.runner.supervisor import MAX_CASES_PER_WORKER
from layerlab.runner.target import Target
from layerlab.runner.warm_worker import WarmWorker, with_timing

CHECKING_SECONDS = 20  # then the checked cases are timed and stored, so Ctrl-C loses at most this much checking


def screen_shared(
    pool: WorkerPool, cases: Mapping[Target, Sequence[Case]], values_only: bool, finish: Callable[[Result], None]
) -> None:
    """Calls `finish` with each result. A case gets none if it does not fit, or if its timing cannot be trusted."""
    plans = {target: pool.capacity.plan(its_cases, len(cases)) for target, its_cases in cases.items()}
    if (slots := max(slots for slots, _ in plans.values())) < 2:
        return
    with pool.warm_workers(list(cases), slots) as workers:
        by_target = {target: deque(fitting) for target, (_, fitting) in plans.items()}
        queues = {worker: by_target[worker.target] for worker in workers}
        while any(queues.values()):
            pool.end_processes([worker for worker in workers if len(worker.case_ids) >= MAX_CASES_PER_WORKER])
            for worker, passed in _check(pool, queues, values_only, finish).items():
                for checked, timed in zip(passed.values(), pool.time_alone(worker, list(passed)), strict=False):
                    if result := with_timing(checked, timed) if timed.status == "pass" else timed:
                        finish(result)


def _check(
    pool: WorkerPool, queues: Mapping[WarmWorker, deque[Case]], values_only: bool, finish: Callable[[Result], None]
) -> dict[WarmWorker, dict[Case, Result]]:
    """Keeps the workers busy for CHECKING_SECONDS, and returns the cases that each has yet to time."""
    deadline = time.monotonic() + CHECKING_SECONDS
    to_time: dict[WarmWorker, dict[Case, Result]] = defaultdict(dict)
    running: dict[Future[list[Result]], tuple[WarmWorker, Case]] = {}

    def start_next(worker: WarmWorker) -> None:
        if queues[worker] and len(worker.case_ids) < MAX_CASES_PER_WORKER:
            case = queues[worker].popleft()
            running[pool.submit(partial(worker.prepare, [case], check=True, keep=not values_only))] = worker, case

    for worker in queues:
        start_next(worker)
    while running:
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            worker, case = running.pop(future)
            if time.monotonic() < deadline:
                start_next(worker)
            for result in future.result():
                if result.status == "pass" and not values_only:
                    to_time[worker][case] = result
                else:
                    finish(result.model_copy(update={"untimed": values_only}))
    return to_time
