"""Runs a hunt's jobs in the slots of the worker pool, and counts the time that each kind of job has taken."""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

from layerlab.lab.bench import Bench
from layerlab.triage.budget import Budget
from layerlab.triage.trials import Trials
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

POLL_SECONDS = 0.5
JobKind = Literal["drawn", "compiled", "failure", "slowdown", "series"]
Outcome = TypeVar("Outcome")


@dataclass
class _Job:
    trials: Trials
    kind: JobKind
    started: float
    finish: Callable[[Any], None]


class Jobs:
    """Jobs run in the pool's threads. What they return is handled in the caller's thread, by `wait`."""

    def __init__(self, bench: Bench, slots: int, shares_gpu: bool) -> None:
        self.slots, self.shares_gpu, self._pool = slots, shares_gpu, bench.pool
        self._idle = [Trials(bench.in_slot(slot), Budget(0)) for slot in reversed(range(slots))]
        self._running: dict[Future[Any], _Job] = {}
        self._seconds: dict[JobKind, list[float]] = defaultdict(list)  # of each finished job

    @property
    def can_start(self) -> bool:
        return self.is_idle or (bool(self._idle) and not self._pool.runs_alone)

    @property
    def is_idle(self) -> bool:
        return not self._running

    def spent(self, kind: JobKind) -> float:
        """The seconds that jobs of this kind have taken so far, as a mean over the slots."""
        running = sum(time.monotonic() - job.started for job in self._running.values() if job.kind == kind)
        return (sum(self._seconds[kind]) + running) / self.slots

    def longest_recent(self, kind: JobKind) -> float:
        return max(self._seconds[kind][-self.slots :], default=0)

    def start(
        self,
        kind: JobKind,
        seconds: float,
        job: Callable[[Trials], Outcome],
        finish: Callable[[Outcome], None],
        compiles: bool = False,
        alone: bool = False,
    ) -> None:
        trials = self._idle.pop()
        trials.budget = Budget(seconds)
        trials.timeout = max(trials.bench.options.timeout, DEFAULT_TIMEOUT_SECONDS if compiles else 0)
        self._running[self._pool.submit(partial(job, trials), alone)] = _Job(trials, kind, time.monotonic(), finish)

    def wait(self) -> None:
        """Finishes the jobs that end within POLL_SECONDS."""
        for future in wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done:
            job = self._running.pop(future)
            self._idle.append(job.trials)
            self._seconds[job.kind].append(time.monotonic() - job.started)
            job.finish(future.result())

    def stop(self) -> None:
        """Cuts the running jobs short, and finishes them with what they have."""
        while self._running:
            for job in self._running.values():
                job.trials.budget.end_now()
            self._pool.interrupt()
            self.wait()
