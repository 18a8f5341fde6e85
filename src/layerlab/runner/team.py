"""Screens cases in several workers. They check at once, and then take turns to time what they have checked."""

import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.runner import members
from layerlab.runner.members import Fields, Member, Room, TeamParents
from layerlab.runner.supervisor import Supervisor, new_result
from layerlab.util.errors import StackError

log = logging.getLogger(__name__)

CHECKING_SECONDS = 20  # between two spells of timing; Ctrl-C loses the checks that were not yet timed
LEAST_CASES_EACH = 4  # for fewer, importing torch again costs more than it saves

Queues = dict[Member, deque[Case]]  # several members draw from one


class Team:
    def __init__(self, sides: Sequence[Supervisor], room: Room, parents: TeamParents, values_only: bool) -> None:
        """`sides` has a supervisor for each stack. Their workers share the cores of the room."""
        self.sides, self.room, self.parents, self.values_only = sides, room, parents, values_only
        self.members: list[Member] = []
        self.untimed: dict[Member, list[tuple[Case, Fields]]] = defaultdict(list)
        self.doubts: dict[tuple[str, str], str] = {}  # by (case id, stack): a failure that others may have caused

    def screen(self, cases: Mapping[str, Sequence[Case]]) -> Generator[Result]:
        """Yields a result for each stack's cases, but for those that must run alone. Workers are busy meanwhile."""
        plans = {name: plan(self.room, own, len(self.sides)) for name, own in cases.items()}
        if (size := max(size for size, _ in plans.values())) < 2:
            return
        try:
            with members.started(self.sides, self.room.cores[:size], self.parents) as (self.members, pool):
                waiting: Queues = {}
                for name, (_, shared) in plans.items():
                    waiting |= _queues([one for one in self.members if one.stack == name], shared)
                yield from self._together(waiting, pool)
        except StackError as error:  # such as a card that admits one process at a time
            log.warning("%s. Going on with one worker", error)

    def _together(self, waiting: Queues, pool: ThreadPoolExecutor) -> Iterator[Result]:
        while any(waiting.values()):
            yield from self._check_at_once(waiting, pool)
            for member in self.members:
                yield from self._time(member)

    def _check_at_once(self, waiting: Queues, pool: ThreadPoolExecutor) -> Iterator[Result]:
        """Every worker is idle when this ends."""
        deadline = time.monotonic() + CHECKING_SECONDS
        busy: dict[Future[list[Fields]], tuple[Member, Case]] = {}
        idle = list(self.members)
        while True:
            while idle and time.monotonic() < deadline:
                if waiting[member := idle.pop()]:
                    case = waiting[member].popleft()
                    busy[pool.submit(member.prepare, [case], check=True, keep=not self.values_only)] = member, case
            if not busy:
                return
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                member, case = busy.pop(future)
                idle.append(member)
                for fields in future.result():
                    if fields["status"] == "pass" and not self.values_only:
                        self.untimed[member].append((case, fields))
                    else:
                        yield from self._if_sure(member, case, fields)

    def _time(self, member: Member) -> Iterator[Result]:
        cases = self.untimed.pop(member, [])
        for (case, checked), timed in zip(cases, member.time([case for case, _ in cases]), strict=False):
            if fields := members.with_timing(checked, timed) if timed["status"] == "pass" else timed:
                yield from self._if_sure(member, case, fields)

    def _if_sure(self, member: Member, case: Case, fields: Fields) -> Iterator[Result]:
        """Yields the result, unless the other workers may have caused it."""
        side = member.supervisor
        if members.is_its_own(fields, on_gpu=side.lease.gpu is not None):
            stamp = {"time_limit": side.timeout, "untimed": self.values_only, "workers": len(self.members)}
            yield new_result(case, side.target, side.run, **stamp, **fields)
        elif doubt := members.doubt(fields):
            self.doubts[case.id, member.stack] = doubt


def stacks_at_once(room: Room, on_gpu: bool) -> int:
    """Checking keeps only one of a GPU worker's two cores busy, so two stacks can share them if memory allows."""
    has_idle_cores = on_gpu and len(room.cores) > 1 and len(room.cores[0]) > 1
    return 2 if has_idle_cores and room.most_processes >= 2 * len(room.cores) else 1


def plan(room: Room, cases: Sequence[Case], stacks: int = 1) -> tuple[int, list[Case]]:
    """How many workers of a stack the cores, memory and cases allow, and the cases that they share."""
    size = min(len(room.cores), room.most_processes, len(cases) // LEAST_CASES_EACH)
    shared = room.shared(cases, size * stacks, deterministic_too=True) if size > 1 else []
    return min(size, len(shared) // LEAST_CASES_EACH), shared


def _queues(team: Sequence[Member], cases: Sequence[Case]) -> Queues:
    """Deterministic cases cannot share a process with others, so they get their share of the workers."""
    strict, usual = (deque(case for case in cases if case.setting("deterministic") == own) for own in (True, False))
    count = min(math.ceil(len(team) * len(strict) / max(len(cases), 1)), len(team) - bool(usual))
    return {member: strict if number < count else usual for number, member in enumerate(team)}
