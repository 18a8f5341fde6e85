"""The pool of workers that runs every case: for screening, for confirming rounds, for triage and for the hunt.

A caller reserves cores and a device, and then makes two choices.

The process is fresh or warm. A `fresh_worker` forks a new process for each request. `warm_workers` keep theirs, with
its CUDA context and loaded kernels, because starting a process on a GPU takes longer than most cases do.

The device is shared or held alone. `submit` runs jobs side by side, but never beside one that asks to be alone.
"""

import contextlib
import logging
from collections.abc import Callable, Container, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.runner import leases
from layerlab.runner.capacity import Capacity
from layerlab.runner.gpus import Gpu, Neighbours
from layerlab.runner.parent import Parent
from layerlab.runner.supervisor import Sharing, Supervisor
from layerlab.runner.target import Target
from layerlab.runner.warm_worker import WarmWorker
from layerlab.stacks.model import Stack
from layerlab.util.errors import StackError
from layerlab.util.folder import Folder

log = logging.getLogger(__name__)

MAX_SHARING_STACKS = 2  # a parent holds hundreds of megabytes, so only this many stacks keep one for every slot
MAX_THREADS = 1024  # threads start only as they are needed, one for each running job
Value = TypeVar("Value")


class WorkerPool:
    """A job that runs in one of the pool's threads passes its `slot`. The thread that owns the pool passes None."""

    capacity: Capacity  # of the owner's reservation

    def __init__(self, folder: Folder, supervisor: Callable[[Target, Parent, leases.Lease], Supervisor]) -> None:
        self._folder, self._supervisor = folder, supervisor
        self._parents: dict[tuple[str, int], Parent] = {}  # by stack name and slot
        self._leases: dict[int | None, leases.Lease] = {}  # by slot
        self._neighbours: Neighbours | None = None  # the other processes on a shared GPU, before any worker started
        self._warm: list[WarmWorker] = []
        self._threads = ThreadPoolExecutor(MAX_THREADS)
        self._jobs: list[Future[Any]] = []
        self.runs_alone = False  # whether the job that was submitted last asked for the device alone
        self.is_interrupted = False
        self.is_lean = False  # see LEAN_PARENT

    @contextlib.contextmanager
    def reserve(
        self,
        gpus: Sequence[Gpu],
        cores: int,
        cores_per_slot: int,
        max_slots: int,
        slot: int | None = None,
        gpu_count: int = 1,
    ) -> Iterator[None]:
        """Leases `gpu_count` of `gpus` and `cores` cores, and as many more free cores as `max_slots` can use.

        If the owner has reserved the device, a job leases nothing, and uses its slot's part of that reservation.
        """
        if slot is not None and None in self._leases:
            yield
            return
        spare = max_slots * cores_per_slot - cores
        with leases.lease(cores, gpus, spare, gpu_count) as lease, contextlib.ExitStack() as cleanup:
            self._leases[slot] = lease
            cleanup.callback(self._leases.pop, slot)
            if slot is None:
                self.capacity = Capacity.of(lease, cores_per_slot, max_slots)
                self._neighbours = lease.gpu.neighbours() if lease.gpu and self.capacity.slots() > 1 else None
                cleanup.callback(self._end_warm_workers)
            yield

    def submit(self, job: Callable[[], Value], alone: bool = False) -> Future[Value]:
        """Starts a job in a thread. If this job or a running one needs the device alone, it first waits for those."""
        if alone or self.runs_alone:
            wait(self._jobs)
        self.runs_alone = alone
        future = self._threads.submit(job)
        self._jobs = [*(other for other in self._jobs if not other.done()), future]
        return future

    def fresh_worker(self, target: Target, slot: int | None = None) -> Supervisor:
        """The owner gets the device alone, so any warm workers end first. A job shares it as it asked in `submit`."""
        if slot is None:
            self._end_warm_workers()
        if slot in self._leases:
            return self._supervisor(target, self.parent(target.stack, slot), self._leases[slot])
        slots = self.capacity.slots()
        sharing = Sharing(self._neighbours, 1 if self.runs_alone else slots) if slots > 1 else None
        return replace(self._in_slot(target, slot or 0), sharing=sharing)

    @contextlib.contextmanager
    def warm_workers(self, targets: Sequence[Target], slots: int) -> Iterator[list[WarmWorker]]:
        """Yields a worker for each target in each slot, slot by slot. They stay for the next block that asks for them.

        A StackError ends the block with a warning, since the caller can still run its cases in a fresh worker.
        """
        if [worker.target for worker in self._warm] != [*targets] * slots:
            self._end_warm_workers()
            self.start_parents(targets, slots)
            count = slots * len(targets)
            self._warm = [
                WarmWorker(self._in_slot(target, slot), self._neighbours, count)
                for slot in range(slots)
                for target in targets
            ]
        with self._killing_warm_workers_on_error():
            yield self._warm

    def time_alone(self, worker: WarmWorker, cases: Sequence[Case], by_profiler: Container[Case] = ()) -> list[Result]:
        """Times cases that a warm worker has prepared, while every other worker waits."""
        self._wait_until_quiet()
        processes = sum(other is worker or other.is_alive for other in self._warm)
        return self.submit(partial(worker.time, cases, by_profiler, processes), alone=True).result() if cases else []

    def end_processes(self, workers: Sequence[WarmWorker]) -> None:
        """Each of these workers starts a new process for its next case."""
        for future in [self.submit(worker.end_process) for worker in workers]:
            future.result()

    def parent(self, stack: Stack, slot: int | None = None) -> Parent:
        """The process that forks a stack's workers in a slot. The first call starts it, and it imports torch."""
        key = stack.name, slot or 0
        if key not in self._parents:
            self._parents[key] = Parent(stack, self._folder, self.is_lean)
        return self._parents[key]

    def start_parents(self, targets: Sequence[Target], slots: int) -> None:
        """Has all slots import torch at once, and waits, because an import would disturb a timing."""
        names = [target.stack.name for target in targets]
        others = list(dict.fromkeys(name for name, slot in self._parents if slot and name not in names))
        unused = others[: max(0, len(others) + len(names) - MAX_SHARING_STACKS)]
        self._close_parents(lambda name, slot: slot > 0 and name in unused)
        for parent in [self.parent(target.stack, slot) for target in targets for slot in range(slots)]:
            with contextlib.suppress(StackError):
                parent.wait_until_ready()
        # A parent that failed is started again when it is needed, and its error is reported then.
        self._close_parents(lambda name, slot: name in names and not self._parents[name, slot].is_ready)

    def release(self, stack: str, slot: int | None = None) -> None:
        """Ends a stack's parent in a slot, or in every slot. It starts again when it is needed."""
        self._close_parents(lambda name, its_slot: name == stack and slot in (None, its_slot))

    def interrupt(self) -> None:
        """Ends every worker. The jobs that are waiting for one get a StackError."""
        self.is_interrupted = True
        for parent in list(self._parents.values()):
            parent.interrupt()

    def close(self) -> None:
        self._close_parents(lambda name, slot: True)
        self._threads.shutdown()

    def _in_slot(self, target: Target, slot: int) -> Supervisor:
        lease = replace(self._leases[None], cores=self.capacity.cores[slot])
        return self._supervisor(target, self.parent(target.stack, slot), lease)

    def _wait_until_quiet(self) -> None:
        wait(self._jobs)
        for worker in self._warm:  # if its parent was killed, a new one is importing torch
            worker.supervisor.parent.wait_until_ready()

    def _end_warm_workers(self) -> None:
        with self._killing_warm_workers_on_error():
            self.end_processes(self._warm)
            self._wait_until_quiet()
        self._warm = []

    @contextlib.contextmanager
    def _killing_warm_workers_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            workers, self._warm = self._warm, []
            for worker in workers:  # otherwise a hung case would keep its job from ending
                worker.supervisor.parent.interrupt()
            wait(self._jobs)
            for worker in workers:
                self.release(worker.target.stack.name)
            if not isinstance(error, StackError):
                raise
            log.warning("%s. Going on with one worker", error)  # the GPU may admit only one process at a time

    def _close_parents(self, is_chosen: Callable[[str, int], bool]) -> None:
        parents = [self._parents.pop(key) for key in list(self._parents) if is_chosen(*key)]
        for parent in parents:  # so that they all exit at once
            parent.interrupt()
        for parent in parents:
            parent.close()
