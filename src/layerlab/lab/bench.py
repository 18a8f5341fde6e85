"""Prepares the stacks of a run, and gives access to its stored results and its pool of workers."""

import contextlib
import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from layerlab.cases.interface import Case, ProgramCase
from layerlab.lab.baselines.stack import BaselineStack
from layerlab.results.history import History
from layerlab.results.records import Machine, StackRecord
from layerlab.results.store import Store
from layerlab.runner import gpus, leases, obstacles, probing
from layerlab.runner.parent import Parent, process_error
from layerlab.runner.pool import MAX_SHARING_STACKS, WorkerPool
from layerlab.runner.supervisor import Supervisor
from layerlab.runner.target import Target, make_target
from layerlab.stacks import build
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.util.errors import LabError, StackError
from layerlab.util.folder import Folder
from layerlab.util.masking import masked
from layerlab.verdicts.metrics import METRICS, Metric, MetricName
from layerlab.verdicts.model import Side
from layerlab.verdicts.series import CaseSeries
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS, Device, Schema

log = logging.getLogger(__name__)

GPU_JOB_CORES = 2  # autograd launches the backward pass from a thread of its own
DEFAULT_MAX_WORKERS = 8


@dataclass(frozen=True)
class Options:
    device: Device | None = None
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    metrics: Mapping[MetricName, Metric] = field(default_factory=METRICS.copy, hash=False)  # with their thresholds
    values_only: bool = False  # time nothing
    workers: int | None = None  # the most that may check at once; None: chosen from the machine
    in_place: bool = False  # programs work on the user's real files
    compares_values: bool = True  # of programs
    stopping_at_a_break: frozenset[Case] = frozenset()  # see `Side`


class Bench:
    """The stacks and the store of one run. A stack that cannot be used is noted in `refused`, and the others go on."""

    def __init__(self, folder: Folder, options: Options | None = None, store: Store | None = None) -> None:
        self.folder, self.options = folder, options or Options()
        self.store = store or Store(folder.results)
        self.targets: dict[str, Target] = {}
        self.refused: dict[str, str] = {}
        self.awaited: set[tuple[str, str]] = set()  # (case id, stack) pairs that are waiting to be screened
        self.lost: dict[tuple[str, str], str] = {}  # by (case id, stack): why a run gave no result
        self.pool = WorkerPool(folder, self._supervisor)
        self._slot: int | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: object = None, *_: object) -> None:
        if raised is KeyboardInterrupt:
            log.info("Interrupted. Every finished result is stored; run again to resume")
        self.pool.close()

    def for_cases(self, cases: Sequence[Case]) -> Self:
        """Says which cases are to come, so that a stack imports no more in advance than they need."""
        self.pool.is_lean = all(isinstance(case, ProgramCase) for case in cases)
        return self

    def in_slot(self, slot: int) -> "Bench":
        """A view of this bench for a job that runs in one of the pool's threads. It uses only that slot's workers."""
        view = copy.copy(self)
        view._slot = slot
        return view

    def prepare(self, stacks: Sequence[Stack]) -> list[Target]:
        """Builds and probes the stacks that need it, and returns targets for the stacks that can be used."""
        self.targets |= {s.name: s.target for s in self._unprepared(stacks) if isinstance(s, BaselineStack)}
        probes: dict[str, Probe] = {}
        for stack in self._unprepared(stacks):
            with self.guard(stack):
                obstacles.refuse_unfit(stack, self.folder, self.options.device)
                build.build(stack, self.folder)
                if probe := probing.recall(stack, self.folder):
                    probes[stack.name] = probe
                else:
                    self.start_importing(stack)
        for stack in self._unprepared(stacks):
            with self.guard(stack):
                target = make_target(stack, probes.get(stack.name) or self.probe(stack), self.options.device)
                self._record(StackRecord(stack=stack.name, probe=target.probe, machine=target.machine))
                self.targets[stack.name] = target
        return [self.targets[stack.name] for stack in stacks if stack.name in self.targets]

    def recall(self, stack: Stack) -> bool:
        """Prepares a stack only if it is already built, probed and recorded. Returns whether the stack is ready."""
        if isinstance(stack, BaselineStack):
            return bool(self.prepare([stack]))
        with contextlib.suppress(StackError):
            if build.is_built(stack, self.folder) and (probe := probing.recall(stack, self.folder)):
                target = make_target(stack, probe, self.options.device)
                if self._is_recorded(StackRecord(stack=stack.name, probe=probe, machine=target.machine)):
                    self.targets[stack.name] = target
        return stack.name in self.targets

    def start_importing(self, stack: Stack) -> None:
        self.pool.parent(stack, self._slot)

    def probe(self, stack: Stack, afresh: bool = False) -> Probe:
        remembered = None if afresh else probing.recall(stack, self.folder)
        return remembered or probing.ask(self.pool.parent(stack, self._slot), self.folder)

    def operators(self, target: Target) -> list[Schema]:
        parent = self.pool.parent(target.stack, self._slot)
        *replies, last = parent.ask({"do": "list_operators", "timeout": probing.PROBE_SECONDS})
        if not replies:
            ended = last["ended"]
            raise process_error(target.stack, "it failed to list its operators", ended["code"], ended["log"])
        return list(replies[0]["operators"])

    def history(self, case: Case, target: Target) -> History | None:
        if isinstance(target.stack, BaselineStack):
            return target.stack.history_of(case)
        return self.store.history_on(case, target.probe, target.machine)

    def case_series(self, case: Case, stacks: Sequence[Stack]) -> CaseSeries:
        return CaseSeries(case, [self._side(case, stack) for stack in stacks], self.options.metrics)

    @contextlib.contextmanager
    def reserve(self, targets: Sequence[Target], cases: Sequence[Case], shared: bool = False) -> Iterator[None]:
        """Reserves cores and any GPU for these targets, and waits until each has imported torch or is refused.

        With `shared`, it also takes the free cores that several workers could use.
        """
        if not (targets := [target for target in targets if not target.is_baseline]):
            yield
            return
        machine = targets[0].machine
        per_worker = cores_per_worker(machine)
        # A program gets the cores that it would have without layerlab.
        gpu_count = max((case.gpus for case in cases if isinstance(case, ProgramCase)), default=0)
        cores = max([per_worker, _cores_per_device(machine) * gpu_count, *(case.setting("threads") for case in cases)])
        max_workers = self._max_workers(machine) if shared else 1
        with self.pool.reserve(_common_gpus(targets), cores, per_worker, max_workers, self._slot, max(1, gpu_count)):
            self.store.refresh()
            for target in targets:
                with self.guard(target.stack):
                    self.start_importing(target.stack)
            if shared and (slots := self.pool.capacity.plan(list(dict.fromkeys(cases)))[0]) > 1:
                self.pool.start_parents(self.usable(targets)[:MAX_SHARING_STACKS], slots)
            for target in self.usable(targets):
                with self.guard(target.stack):
                    self.pool.parent(target.stack, self._slot).wait_until_ready()
            yield

    def reserve_for_jobs(self, targets: Sequence[Target]) -> contextlib.AbstractContextManager[None]:
        """Reserves a device for jobs to share. Each job starts the stacks that it needs, through `in_slot`."""
        cores = cores_per_worker(machine := targets[0].machine)
        return self.pool.reserve(_common_gpus(targets), cores, cores, self._max_workers(machine))

    def usable(self, targets: Sequence[Target]) -> list[Target]:
        return [target for target in targets if target.stack.name not in self.refused]

    def fresh_worker(self, target: Target) -> Supervisor:
        """Call this within `reserve`. A case whose worker is killed from outside is noted in `lost`."""
        assert not target.is_baseline
        return self.pool.fresh_worker(target, self._slot)

    @contextlib.contextmanager
    def guard(self, stack: Stack) -> Iterator[None]:
        """Ends the block at a StackError, and refuses the stack for the rest of the run."""
        try:
            yield
        except StackError as error:
            if self.pool.is_interrupted:
                raise
            log.error("%s", error)
            self.refused[stack.name] = masked(str(error).removeprefix(f"{stack.name}: "))
            self._record(StackRecord(stack=stack.name, refused=self.refused[stack.name]))
            self.release(stack.name)

    def lose_everywhere(self, case: Case, why: str) -> None:
        """Marks a case as lost on every stack. Its stored results were due to be replaced, so they are ignored."""
        self.lost |= {(case.id, name): why for name in self.targets}
        self.awaited |= {(case.id, name) for name in self.targets}

    def release(self, name: str) -> None:
        """Stops a stack's warm parent, which holds hundreds of megabytes. It is restarted when it is needed."""
        self.pool.release(name, self._slot)

    def absence(self, case: Case, stack: str) -> str:
        """Why a case has no result on a stack."""
        return self.refused.get(stack) or self.lost.get((case.id, stack)) or Side.absence

    def _max_workers(self, machine: Machine) -> int:
        """On a CPU the timed calls are most of the work, and they must take turns, so more workers would not help."""
        if self.options.workers or not (machine.gpu or self.options.values_only):
            return self.options.workers or 1
        return max(1, min(DEFAULT_MAX_WORKERS, _cores_per_device(machine) // cores_per_worker(machine)))

    def _side(self, case: Case, stack: Stack) -> Side:
        """What is known of a case on a stack. An old result is ignored if it was due to be replaced and was not."""
        target = self.targets.get(stack.name)
        history = self.history(case, target) if target and (case.id, stack.name) not in self.awaited else None
        is_stored = history is not None and self.store.is_from_earlier(history.screen) and not history.screen.saved_on
        wants_values = self.options.compares_values and not is_stored
        return Side(
            stack.name,
            history,
            self.absence(case, stack.name),
            stack.follows,
            is_stored=is_stored,
            wants_values=wants_values,
            stops_at_a_break=case in self.options.stopping_at_a_break,
        )

    def _supervisor(self, target: Target, parent: Parent, lease: leases.Lease) -> Supervisor:
        timeout, on_lost = self.options.timeout, partial(self._lose, target)
        worker = Supervisor(target, parent, lease, self.store.run, timeout, on_lost, in_place=self.options.in_place)
        return replace(worker, timed_model=partial(self._timed_model, target))

    def _timed_model(self, running: Target, case: Case) -> str | None:
        """The first screening chooses the model whose calls are a program's steps, for the runs that follow it."""
        is_screening = (case.id, running.stack.name) in self.awaited
        sides = (self._side(case, target.stack) for target in list(self.targets.values()))
        programs = (
            side.history.screen.program for side in sides if side.history and not (is_screening and side.is_stored)
        )
        return next((program.timed_model for program in programs if program and program.timed_model), None)

    def _lose(self, target: Target, case: Case, error: StackError) -> None:
        self.lost[case.id, target.stack.name] = str(error).removeprefix(f"{target.stack.name}: ")
        log.warning("%s (while running %s)", error, case.text)

    def _unprepared(self, stacks: Sequence[Stack]) -> list[Stack]:
        return [stack for stack in stacks if stack.name not in self.targets.keys() | self.refused.keys()]

    def _record(self, record: StackRecord) -> None:
        if not self._is_recorded(record):
            self.store.append(record)

    def _is_recorded(self, record: StackRecord) -> bool:
        last = next((known for known in reversed(self.store.stacks) if known.stack == record.stack), None)
        return last is not None and last.model_dump(exclude={"recorded"}) == record.model_dump(exclude={"recorded"})


def _common_gpus(targets: Sequence[Target]) -> list[gpus.Gpu]:
    """The GPUs that every target may use, since both stacks of a comparison must run on the same GPU."""
    uuids = set.intersection(*({gpu.uuid for gpu in target.cards} for target in targets))
    if targets[0].machine.gpu and not uuids:
        names = " and ".join(target.stack.name for target in targets)
        raise LabError(f"{names} must share a GPU to be compared, but their CUDA_VISIBLE_DEVICES have none in common")
    return [gpu for gpu in targets[0].cards if gpu.uuid in uuids]


def cores_per_worker(machine: Machine) -> int:
    """One, or GPU_JOB_CORES on a GPU, unless that many for each job would leave a GPU idle."""
    return GPU_JOB_CORES if machine.gpu and _cores_per_device(machine) >= GPU_JOB_CORES else 1


def _cores_per_device(machine: Machine) -> int:
    return len(leases.physical_cores()) // (max(1, len(gpus.visible())) if machine.gpu else 1)
