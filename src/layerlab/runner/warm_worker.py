"""A worker that keeps its process. It prepares cases while other workers run, and times them later, alone."""

import contextlib
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.runner.gpus import Neighbours
from layerlab.runner.supervisor import Sharing, Supervisor, WorkerKilled
from layerlab.runner.target import Target
from layerlab.worker.protocol import STARVED, Request, Task


@dataclass(eq=False)
class WarmWorker:
    supervisor: Supervisor
    neighbours: Neighbours | None
    pool_size: int  # how many warm workers share the device
    case_ids: set[str] = field(default_factory=set)  # the cases that its current process was given
    is_cold: bool = False  # its current process runs without the driver's cache of compiled kernels

    @property
    def target(self) -> Target:
        return self.supervisor.target

    @property
    def is_alive(self) -> bool:
        return self.supervisor.parent.has_waiting_worker

    def prepare(self, cases: Sequence[Case], check: bool, cold: bool = False, keep: bool = True) -> list[Result]:
        """Makes each case's first call, up to the first that ends the process. With `keep`, it can be timed later."""
        if not self.is_alive:
            self.case_ids, self.is_cold = set(), cold
        self.case_ids.update(case.id for case in cases)
        tasks = [Task(job=case.job, check=check, timer=None, keeps=keep) for case in cases]
        return self._run(cases, tasks, self.pool_size)

    def time(self, cases: Sequence[Case], by_profiler: Container[Case], processes: int) -> list[Result]:
        """Call this through `WorkerPool.time_alone`. `processes` is how many workers hold a context on the GPU."""
        tasks = [
            Task(job=case.job, check=False, timer="profiler" if case in by_profiler else "any", was_prepared=True)
            for case in cases
        ]
        return self._run(cases, tasks, processes)

    def end_process(self) -> None:
        if self.is_alive:
            self._run([], [], self.pool_size, stays=False)
        self.case_ids, self.is_cold = set(), False

    def _run(self, cases: Sequence[Case], tasks: list[Task], processes: int, stays: bool = True) -> list[Result]:
        supervisor = replace(self.supervisor, sharing=Sharing(self.neighbours, processes))
        request = Request(stays=stays, cold=self.is_cold, sharing=self.pool_size, wants_room=True)
        results: list[Result] = []
        with contextlib.suppress(WorkerKilled):  # the cases without a result are run again alone
            results.extend(supervisor.run_tasks(cases, tasks, request, fresh=False, workers=self.pool_size))
        return results


def is_conclusive(result: Result) -> bool:
    """Whether a result from a shared device stands, or the case must be run again alone.

    Other workers can use up memory and time, and CUDA reports a full or reset GPU by many different errors. They cannot
    change a case's values or kill its process.
    """
    if result.status in (*STARVED, "skipped"):
        return False
    has_died = result.started is None
    return result.status in ("pass", "wrong") or has_died or not result.machine.gpu


def failure_to_mention(result: Result) -> str | None:
    """The first line of an inconclusive failure's message. A lack of memory is expected, and is not mentioned."""
    return None if result.status in ("out_of_memory", "skipped") else result.message.partition("\n")[0]


def with_timing(prepared: Result, timed: Result) -> Result | None:
    """Joins a case's two passes, or returns None if the timing was disturbed or ran other kernels."""
    if set(timed.kernels) != set(prepared.kernels) or not timed.timing or timed.timing.disturbed:
        return None
    seconds = prepared.seconds | {"timing": round(prepared.seconds.get("timing", 0) + sum(timed.seconds.values()), 6)}
    measured = {name: getattr(timed, name) for name in ("recorded", "phase", "timing", "peak_memory", "card")}
    return prepared.model_copy(update=measured | {"seconds": seconds})
