"""Prepares stacks, and keeps their warm parents: processes that have imported torch, and fork the workers."""

import contextlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from layerlab.cases.interface import Case
from layerlab.results.history import History
from layerlab.results.records import Machine, StackRecord
from layerlab.results.store import Store
from layerlab.runner import gpus, leases, machine, probing, team
from layerlab.runner.members import MAX_WARM_STACKS, Room, TeamParents
from layerlab.runner.parent import Parent, process_error
from layerlab.runner.supervisor import Company, Supervisor
from layerlab.runner.target import Target, make_target
from layerlab.stacks import build
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.util.errors import LabError, StackError
from layerlab.util.folder import Folder
from layerlab.util.masking import masked
from layerlab.verdicts.findings import Side
from layerlab.verdicts.metrics import METRICS, Metric, MetricName
from layerlab.verdicts.series import CaseSeries
from layerlab.worker.protocol import DEFAULT_TIMEOUT_SECONDS, Device, Schema

log = logging.getLogger(__name__)

GPU_JOB_CORES = 2  # autograd launches the backward pass from a thread of its own
MOST_WORKERS = 8  # unless the user asks for more


@dataclass(frozen=True)
class Options:
    device: Device | None = None
    timeout: float = DEFAULT_TIMEOUT_SECONDS
    metrics: Mapping[MetricName, Metric] = field(default_factory=METRICS.copy, hash=False)  # with their thresholds
    values_only: bool = False  # time nothing
    workers: int | None = None  # the most that may check at once; None: chosen from the machine
    in_place: bool = False  # programs work on the user's real files


class Bench:
    """The stacks and the store of one run. A stack that cannot be used is noted in `refused`, and the others go on."""

    def __init__(self, folder: Folder, options: Options | None = None, store: Store | None = None) -> None:
        self.folder, self.options = folder, options or Options()
        self.store = store or Store(folder.results)
        self.targets: dict[str, Target] = {}
        self.refused: dict[str, str] = {}
        self.awaited: set[tuple[str, str]] = set()  # (case id, stack) pairs that are waiting to be screened
        self.lost: dict[tuple[str, str], str] = {}  # by (case id, stack): why a run gave no result
        self.team_parents = TeamParents(folder)
        self.held: leases.Lease | None = None  # if set, it stands in for every lease that this bench would take
        self.company: Company | None = None
        self._parents: dict[str, Parent] = {}
        self._is_interrupted = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: object = None, *_: object) -> None:
        if raised is KeyboardInterrupt:
            log.info("Interrupted. Every finished result is stored; run again to resume")
        self.team_parents.close()
        while self._parents:
            self._parents.popitem()[1].close()

    def beside(self) -> "Bench":
        """A bench with the same stacks and store, but warm parents of its own, for another thread."""
        other = Bench(self.folder, self.options, self.store)
        other.targets, other.refused = self.targets, self.refused
        return other

    def interrupt(self) -> None:
        """Ends what another thread is running on this bench. No stack is refused for that."""
        self._is_interrupted = True
        for parent in list(self._parents.values()):
            parent.interrupt()

    def prepare(self, stacks: Sequence[Stack]) -> list[Target]:
        """Builds and probes the stacks that need it, and returns targets for the stacks that can be used."""
        for stack in self._unprepared(stacks):
            with self.guard(stack):
                build.build(stack, self.folder)
                if not probing.recall(stack, self.folder):
                    self._parent(stack)
        for stack in self._unprepared(stacks):
            with self.guard(stack):
                target = make_target(stack, self.probe(stack), self.options.device)
                self._record(StackRecord(stack=stack.name, probe=target.probe, machine=target.machine))
                self.targets[stack.name] = target
        return [self.targets[stack.name] for stack in stacks if stack.name in self.targets]

    def recall(self, stack: Stack) -> bool:
        """Prepares a stack only if it is already built, probed and recorded. Returns whether the stack is ready."""
        with contextlib.suppress(StackError):
            if build.is_built(stack, self.folder) and (probe := probing.recall(stack, self.folder)):
                target = make_target(stack, probe, self.options.device)
                if self._is_recorded(StackRecord(stack=stack.name, probe=probe, machine=target.machine)):
                    self.targets[stack.name] = target
        return stack.name in self.targets

    def start_importing(self, stack: Stack) -> None:
        self._parent(stack)

    def probe(self, stack: Stack, afresh: bool = False) -> Probe:
        remembered = None if afresh else probing.recall(stack, self.folder)
        return remembered or probing.ask(self._parent(stack), self.folder)

    def operators(self, target: Target) -> list[Schema]:
        *replies, last = self._parent(target.stack).ask({"do": "list_operators", "timeout": probing.PROBE_SECONDS})
        if not replies:
            ended = last["ended"]
            raise process_error(target.stack, "it failed to list its operators", ended["code"], ended["log"])
        return list(replies[0]["operators"])

    def history(self, case: Case, target: Target) -> History | None:
        return self.store.history_on(case, target.probe, target.machine)

    def course(self, case: Case, stacks: Sequence[Stack]) -> CaseSeries:
        return CaseSeries(case, [self._side(case, stack) for stack in stacks], self.options.metrics)

    @contextlib.contextmanager
    def lease(
        self, on: Machine, targets: Sequence[Target], cases: Sequence[Case], for_a_team: bool = False
    ) -> Iterator[dict[str, Supervisor]]:
        """Reserves cores and any GPU for the targets to share, and yields a ready supervisor for each stack name."""
        cores = max([cores_for_a_worker(on), *(case.setting("threads") for case in cases)])
        if any(case.is_program for case in cases):  # it gets what it would have without layerlab, or its card's share
            cores = max(cores, len(leases.physical_cores()) // (len(gpus.visible()) if on.gpu else 1))
        spare = self._most_workers(on) * cores_for_a_worker(on) - cores if for_a_team else 0
        with self._reserve(cores, _shared_cards(on, targets), spare) as held:
            self.store.refresh()
            size, _ = team.plan(self.room(held, on), list(dict.fromkeys(cases))) if spare > 0 else (1, [])
            for index, target in enumerate(targets):
                with self.guard(target.stack):
                    self._parent(target.stack)
                    if size > 1 and index < MAX_WARM_STACKS:  # so that they all import torch at once
                        self.team_parents.start(target.stack, size)
            if size > 1:
                self.team_parents.wait_until_ready()
            supervisors = {}
            for target in targets:
                if parent := self._parents.get(target.stack.name):
                    with self.guard(target.stack):
                        parent.wait_until_ready()
                        supervisors[target.stack.name] = Supervisor(
                            target,
                            parent,
                            held,
                            self.store.run,
                            self.options.timeout,
                            partial(self._lose, target),
                            self.company,
                            self.options.in_place,
                        )
            yield supervisors

    @contextlib.contextmanager
    def _reserve(self, cores: int, cards: Sequence[gpus.Gpu], spare: int = 0) -> Iterator[leases.Lease]:
        if self.held is None:
            with leases.lease(cores, cards, spare) as held:
                yield held
        elif self.held.gpu and self.held.gpu.uuid in [card.uuid for card in cards]:
            yield self.held
        else:
            with leases.lease(0, cards) as other:
                yield replace(self.held, gpu=other.gpu)

    @contextlib.contextmanager
    def holding(self, targets: Sequence[Target]) -> Iterator[Room]:
        """Keeps a GPU and the cores for several workers, which otherwise are leased for each trial."""
        on = targets[0].machine
        each = cores_for_a_worker(on)
        with leases.lease(each, _shared_cards(on, targets), (self._most_workers(on) - 1) * each) as self.held:
            try:
                yield self.room(self.held, on)
            finally:
                self.held = None

    def room(self, held: leases.Lease, on: Machine) -> Room:
        return Room.of(held, cores_for_a_worker(on), self._most_workers(on))

    @contextlib.contextmanager
    def guard(self, stack: Stack) -> Iterator[None]:
        try:
            yield
        except StackError as error:
            if self._is_interrupted:
                raise
            log.error("%s", error)
            self.refused[stack.name] = masked(str(error).removeprefix(f"{stack.name}: "))
            self._record(StackRecord(stack=stack.name, refused=self.refused[stack.name]))
            self.release(stack.name)

    def lose_everywhere(self, case: Case, why: str) -> None:
        """What is stored of the case no longer counts either, since it was due to be replaced or confirmed."""
        self.lost |= {(case.id, name): why for name in self.targets}
        self.awaited |= {(case.id, name) for name in self.targets}

    def release(self, name: str) -> None:
        """Stops a stack's warm parent, which holds hundreds of megabytes. It is restarted when it is needed."""
        self.team_parents.release(name)
        if parent := self._parents.pop(name, None):
            parent.close()

    def absence(self, case: Case, stack: str) -> str:
        """Why a case has no result on a stack."""
        return self.refused.get(stack) or self.lost.get((case.id, stack)) or Side.absence

    def _most_workers(self, on: Machine) -> int:
        """On a CPU the timed calls are most of the work, and they take turns. Each GPU gets its share of the cores."""
        if self.options.workers or not (on.gpu or self.options.values_only):
            return self.options.workers or 1
        share = len(leases.physical_cores()) // (max(1, len(gpus.visible())) if on.gpu else 1)
        return max(1, min(MOST_WORKERS, share // cores_for_a_worker(on)))

    def _side(self, case: Case, stack: Stack) -> Side:
        """What is known of a case on a stack. An old result is ignored if it was due to be replaced and was not."""
        target = self.targets.get(stack.name)
        history = self.history(case, target) if target and (case.id, stack.name) not in self.awaited else None
        is_stored = history is not None and self.store.is_from_earlier(history.screen)
        return Side(stack.name, history, self.absence(case, stack.name), stack.follows, is_stored=is_stored)

    def _lose(self, target: Target, case: Case, error: StackError) -> None:
        self.lost[case.id, target.stack.name] = str(error).removeprefix(f"{target.stack.name}: ")
        log.warning("%s (while running %s)", error, case.text)

    def _unprepared(self, stacks: Sequence[Stack]) -> list[Stack]:
        return [stack for stack in stacks if stack.name not in self.targets.keys() | self.refused.keys()]

    def _parent(self, stack: Stack) -> Parent:
        if stack.name not in self._parents:
            self._parents[stack.name] = Parent(stack, self.folder)
        return self._parents[stack.name]

    def _record(self, record: StackRecord) -> None:
        if not self._is_recorded(record):
            self.store.append(record)

    def _is_recorded(self, record: StackRecord) -> bool:
        last = next((known for known in reversed(self.store.stacks) if known.stack == record.stack), None)
        return last is not None and last.model_dump(exclude={"recorded"}) == record.model_dump(exclude={"recorded"})


def _shared_cards(on: Machine, targets: Sequence[Target]) -> list[gpus.Gpu]:
    """The GPUs that every target may use, since both stacks of a comparison must run on the same GPU."""
    each = [target.cards for target in targets] or [machine.cards(on)]
    shared = [card for card in each[0] if all(card.uuid in [one.uuid for one in own] for own in each)]
    if on.gpu and not shared:
        names = " and ".join(target.stack.name for target in targets)
        raise LabError(f"{names} must share a GPU to be compared, but their CUDA_VISIBLE_DEVICES have none in common")
    return shared


def cores_for_a_worker(on: Machine) -> int:
    """One, or GPU_JOB_CORES on a GPU, unless that many for each job would leave a GPU idle."""
    return GPU_JOB_CORES if on.gpu and len(leases.physical_cores()) >= GPU_JOB_CORES * len(gpus.visible()) else 1
