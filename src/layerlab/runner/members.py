"""The workers of a team: how many the machine allows, their warm parents, and asking one of them."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from layerlab.cases.interface import Case
from layerlab.runner import machine
from layerlab.runner.gpus import Neighbours
from layerlab.runner.leases import Lease
from layerlab.runner.parent import Parent
from layerlab.runner.supervisor import MAX_CASES_PER_WORKER, Company, Supervisor, WorkerKilled, process_state
from layerlab.stacks.model import Stack
from layerlab.util.errors import StackError
from layerlab.util.folder import Folder
from layerlab.worker.protocol import STARVED, Request, Task

MAX_WARM_STACKS = 2  # those of a comparison
BYTES_EACH = 2**32  # of the host and of the card, for torch, a CUDA context and a reference
BYTES_PER_TENSOR_BYTE = 16  # a reference is in float64, and keeps intermediates

Fields = dict[str, Any]


class TeamParents:
    """One warm parent for each worker of a team. They are kept for the stacks that were used last."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._by_stack: dict[str, list[Parent]] = {}

    def start(self, stack: Stack, count: int) -> list[Parent]:
        own = self._by_stack[stack.name] = self._by_stack.pop(stack.name, [])
        for name in list(self._by_stack)[:-MAX_WARM_STACKS]:
            self.release(name)
        own.extend(Parent(stack, self.folder) for _ in range(count - len(own)))
        return own[:count]

    def wait_until_ready(self) -> None:
        """Nothing may be timed beside an import. One that fails is tried again, and reported, when it is needed."""
        for name, own in list(self._by_stack.items()):
            try:
                for parent in own:
                    parent.wait_until_ready()
            except StackError:
                self.release(name)

    def release(self, *names: str) -> None:
        parents = [parent for name in names for parent in self._by_stack.pop(name, [])]
        for parent in parents:
            parent.interrupt()
        for parent in parents:
            parent.close()

    def close(self) -> None:
        self.release(*self._by_stack)


@dataclass(frozen=True)
class Room:
    """What a lease leaves for workers that run side by side."""

    cores: list[list[int]]  # for each worker
    memory: int  # of the device
    most_processes: int

    @classmethod
    def of(cls, lease: Lease, cores_each: int, most: int) -> "Room":
        cores, host = [*lease.cores, *lease.spare_cores], machine.host_memory()
        memory = (lease.gpu.free_memory() or host) if lease.gpu else host
        shares = [cores[n * cores_each : (n + 1) * cores_each] for n in range(min(most, len(cores) // cores_each))]
        return cls(shares, memory, min(host, memory) // BYTES_EACH)

    def shared(self, cases: Sequence[Case], processes: int, deterministic_too: bool = False) -> list[Case]:
        """The cases that may run beside others. Deterministic ones may only if they get workers of their own."""
        return [
            case
            for case in cases
            if needs_no_quiet(case, deterministic_too)
            and case.setting("threads") <= len(self.cores[0])
            and case.bytes_needed * BYTES_PER_TENSOR_BYTE * processes <= self.memory
        ]


def needs_no_quiet(case: Case, deterministic_too: bool = False) -> bool:
    """A build and cuDNN's benchmarking time things as they go, and some settings need a process of their own."""
    compiled, benchmarks, deterministic, builds = process_state(case)
    is_apart = compiled or benchmarks or builds or (deterministic and not deterministic_too)
    return not is_apart and case.setting("backend") in ("torch", "cudnn") and "layers" in case.job


@dataclass(eq=False)
class Member:
    supervisor: Supervisor
    before: Neighbours | None
    team: list["Member"]  # itself included
    tasks_done: int = 0  # by its present worker; a case is two

    @property
    def stack(self) -> str:
        return self.supervisor.target.stack.name

    @property
    def has_worker(self) -> bool:
        return self.supervisor.parent.has_waiting_worker

    def prepare(self, cases: Sequence[Case], check: bool, cold: bool = False, keep: bool = True) -> list[Fields]:
        """Calls the cases while the others are at work, up to the first that ends the worker."""
        tasks = [Task(job=case.job, check=check, timer=None, keeps=keep) for case in cases]
        return self._ask(tasks, len(self.team), cold)

    def time(self, cases: Sequence[Case], by_profiler: Sequence[Case] = ()) -> list[Fields]:
        """Call this only while the others wait. The worker has already loaded these cases' kernels and plans."""
        tasks = [
            Task(job=case.job, check=False, timer="profiler" if case in by_profiler else "any", was_prepared=True)
            for case in cases
        ]
        return self._ask(tasks, 1 + sum(other.has_worker for other in self.team if other is not self)) if cases else []

    def dismiss(self) -> None:
        """Ends its worker, so that the next task gets a fresh one."""
        if self.has_worker:
            list(self.supervisor.in_company([], Request(stays=False), Company(self.before)))

    def _ask(self, tasks: list[Task], on_card: int, cold: bool = False) -> list[Fields]:
        self.tasks_done = len(tasks) + self.tasks_done * self.has_worker
        more = Request(stays=self.tasks_done < 2 * MAX_CASES_PER_WORKER, cold=cold)
        more |= Request(sharing=len(self.team), wants_room=True)
        replies: list[Fields] = []
        with contextlib.suppress(WorkerKilled):
            replies.extend(self.supervisor.in_company(tasks, more, Company(self.before, on_card)))
        return replies


def is_its_own(fields: Fields, on_gpu: bool) -> bool:
    """Others can take memory and time, and CUDA reports a full or reset card in many ways. They change no values."""
    if fields["status"] in (*STARVED, "skipped"):
        return False
    has_died = "started" not in fields
    return fields["status"] in ("pass", "wrong") or has_died or not on_gpu


def doubt(fields: Fields) -> str | None:
    """What to tell the user of a failure that is not surely the case's own."""
    return None if fields["status"] in ("out_of_memory", "skipped") else fields["message"].partition("\n")[0]


def with_timing(prepared: Fields, timed: Fields) -> Fields | None:
    """One result from a case's two passes, or None if the timing is disturbed or of other kernels."""
    if set(timed["kernels"]) != set(prepared["kernels"]) or timed["timing"]["disturbed"]:
        return None
    seconds = dict(prepared.get("seconds", {}))
    seconds["timing"] = round(seconds.get("timing", 0) + sum(timed.get("seconds", {}).values()), 6)
    figures = {key: timed[key] for key in timed.keys() & {"phase", "timing", "peak_memory", "card"}}
    return prepared | figures | {"seconds": seconds}


@contextlib.contextmanager
def started(
    sides: Sequence[Supervisor], cores: Sequence[list[int]], parents: TeamParents
) -> Iterator[tuple[list[Member], ThreadPoolExecutor]]:
    """Yields a member for each side on each set of cores, and a thread for each. No worker outlives this."""
    gpu, team = sides[0].lease.gpu, list[Member]()
    before = gpu.neighbours() if gpu else None
    own = [parents.start(side.target.stack, len(cores)) for side in sides]
    for index, share in enumerate(cores):
        for side, warm in zip(sides, own, strict=True):
            team.append(Member(replace(side, parent=warm[index], lease=replace(side.lease, cores=share)), before, team))
    with ThreadPoolExecutor(len(team)) as pool:
        try:
            for member in team:
                member.supervisor.parent.wait_until_ready()
            yield team, pool
            list(pool.map(Member.dismiss, team))
        except BaseException:
            for member in team:  # or the pool would wait for a hung case
                member.supervisor.parent.interrupt()
            pool.shutdown()
            parents.release(*(side.target.stack.name for side in sides))
            raise
