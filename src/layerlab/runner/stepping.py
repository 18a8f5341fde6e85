"""Runs a program on two stacks at once. The two take turns, so only one of them computes at a time."""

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
    """A GPU goes on with its queue while a program is paused, and has no memory to spare for a second one."""
    is_program = len(cases) == 1 and isinstance(cases[0], ProgramCase)
    return is_program and not any(target.is_baseline or target.machine.gpu for target in targets)


def in_turns(
    workers: Sequence[Supervisor], measure: Callable[[Supervisor], Iterator[Result]]
) -> list[Iterator[Result]]:
    """Returns each worker's results. A worker's error is raised as they are read."""
    with protection.scratch_folder(workers[0].parent.folder) as folder, ThreadPoolExecutor(len(workers)) as threads:
        turns = TakingTurns(folder=folder, memory=machine.memory_limit())
        futures = [threads.submit(list, measure(replace(worker, turns=turns))) for worker in workers]
        try:
            wait(futures)
        except BaseException:  # Ctrl-C
            for worker in workers:
                worker.parent.interrupt()
            raise
    return list(map(_results, futures))


def _results(future: Future[list[Result]]) -> Iterator[Result]:
    yield from future.result()
