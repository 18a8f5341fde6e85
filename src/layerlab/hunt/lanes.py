"""Runs jobs side by side. Each lane has its own warm parents, and leases a core or a GPU for each trial.

A case spends most of its time on the host, so several lanes can also share one GPU.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from layerlab.lab.bench import Bench
from layerlab.runner.members import Room
from layerlab.runner.supervisor import Company
from layerlab.triage.budget import Budget
from layerlab.triage.trials import Trials
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS

POLL_SECONDS = 0.5
Outcome = TypeVar("Outcome")


@dataclass
class _Running:
    trials: Trials
    kind: str
    started: float
    finish: Callable[[Any], None]
    is_alone: bool


class Lanes:
    """Jobs run in threads. What they return is handled in the caller's thread, by `wait`."""

    def __init__(self, bench: Bench, count: int) -> None:
        self.count, self.share_a_card = count, False
        self._all = [Trials(bench if not number else bench.beside(), Budget(0)) for number in range(count)]
        self._running: dict[Future[Any], _Running] = {}
        self._took: dict[str, list[float]] = defaultdict(list)  # by kind: the seconds of each finished job
        self._pool = ThreadPoolExecutor(count)

    @classmethod
    def on_one_card(cls, bench: Bench, room: Room) -> "Lanes":
        """`bench` must be holding the card."""
        held, lanes = bench.held, cls(bench, max(1, min(len(room.cores), room.most_processes)))
        assert held and held.gpu
        lanes.share_a_card, company = lanes.count > 1, Company(held.gpu.neighbours(), lanes.count)
        for trials, cores in zip(lanes._all, room.cores if lanes.share_a_card else (), strict=False):
            trials.bench.held, trials.bench.company = replace(held, cores=cores, spare_cores=[]), company
        return lanes

    @property
    def has_room(self) -> bool:
        return len(self._running) < self.count and not any(job.is_alone for job in self._running.values())

    @property
    def is_idle(self) -> bool:
        return not self._running

    def spent(self, kind: str) -> float:
        """The seconds that jobs of this kind have taken so far, as a mean over the lanes."""
        running = sum(time.monotonic() - job.started for job in self._running.values() if job.kind == kind)
        return (sum(self._took[kind]) + running) / self.count

    def longest_lately(self, kind: str) -> float:
        return max(self._took[kind][-self.count :], default=0)

    def start(
        self,
        kind: str,
        seconds: float,
        job: Callable[[Trials], Outcome],
        finish: Callable[[Outcome], None],
        compiles: bool = False,
        alone: bool = False,
    ) -> None:
        """No other job starts beside one that is `alone`."""
        trials = next(one for one in self._all if all(one is not job.trials for job in self._running.values()))
        if self.share_a_card and trials.bench.company:
            trials.bench.company = replace(trials.bench.company, own_processes=1 if alone else self.count)
        trials.budget = Budget(seconds)
        trials.timeout = max(trials.bench.options.timeout, DEFAULT_TIMEOUT_SECONDS * compiles)
        self._running[self._pool.submit(job, trials)] = _Running(trials, kind, time.monotonic(), finish, alone)

    def wait(self) -> None:
        """Finishes the jobs that end within a moment."""
        for future in wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done:
            job = self._running.pop(future)
            self._took[job.kind].append(time.monotonic() - job.started)
            job.finish(future.result())

    def stop(self) -> None:
        """Cuts the running jobs short, and finishes them with what they have."""
        while self._running:
            for job in self._running.values():
                job.trials.budget.end_now()
                job.trials.bench.interrupt()
            self.wait()

    def close(self) -> None:
        self.stop()
        self._pool.shutdown()
        self._all[0].bench.company = None
        for trials in self._all[1:]:
            trials.bench.__exit__()
