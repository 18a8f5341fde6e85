"""Runs a program on two stacks at once. The two take turns, so only one of them computes at a time."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from layerlab.cases.interface import Case, ProgramCase
from layerlab.results.records import Result
from layerlab.runner import machine, protection
from layerlab.runner.supervisor import Supervisor
from layerlab.runner.target import Target
from layerlab.worker.protocol import TakingTurns


def is_possible(cases: Sequence[Case], targets: Sequence[Target]) -> bool:
    """A program that has begun to use a GPU keeps the turn until it ends; see inside/pausing.py."""
    is_program = len(cases) == 1 and isinstance(cases[0], ProgramCase)
    return is_program and not any(target.is_baseline for target in targets)


def in_turns(
    workers: Sequence[Supervisor], measure: Callable[[Supervisor], Iterator[Result]]
) -> list[Iterator[Result]]:
    """Returns each worker's results. A worker's error is raised as they are read."""
    with protection.scratch_folder(workers[0].parent.folder) as folder, ThreadPoolExecutor(len(workers)) as threads:
        pair = _Pair(TakingTurns(folder=folder, memory=machine.memory_limit()))
        futures = [threads.submit(pair.run, measure(replace(worker, taking_turns=pair.at_work))) for worker in workers]
        try:
            wait(futures)
        except BaseException:  # Ctrl-C
            for worker in workers:
                worker.parent.interrupt()
            raise
    return list(map(_results, futures))


class _Pair:
    """Keeps the lab's own work, such as adding packages or trying a culprit, from disturbing either stack's run."""

    def __init__(self, turns: TakingTurns) -> None:
        self._turns, self._lab, self._meeting = turns, threading.Lock(), threading.Barrier(2)

    def run(self, results: Iterator[Result]) -> list[Result]:
        try:
            with self._lab:
                return list(results)
        finally:
            self._meeting.abort()  # the other need not wait for this one again

    @contextlib.contextmanager
    def at_work(self) -> Iterator[TakingTurns]:
        self._lab.release()
        try:
            self._meet()
            yield self._turns
        finally:
            self._meet()
            self._lab.acquire()

    def _meet(self) -> None:
        with contextlib.suppress(threading.BrokenBarrierError):
            self._meeting.wait()


def _results(future: Future[list[Result]]) -> Iterator[Result]:
    yield from future.result()
