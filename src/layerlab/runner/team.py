"""Screens cases in several workers. They check at once, and then take turns to time what they have checked.

A case that the team cannot settle runs afterwards, in one worker that has the device to itself.
"""

import contextlib
import logging
import math
import time
from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.runner import members
from layerlab.runner.members import Fields, Member, Room, TeamParents
from layerlab.runner.supervisor import Supervisor, new_result
from layerlab.stacks.model import Stack
from layerlab.util.errors import StackError

log = logging.getLogger(__name__)

CHECKING_SECONDS = 20  # between two spells of timing; Ctrl-C loses the checks that were not yet timed
LEAST_CASES_EACH = 4  # for fewer, importing torch again costs more than it saves

Queues = dict[Member, deque[Case]]  # several members draw from one


class Team:
    def __init__(self, alone: Supervisor, room: Room, parents: TeamParents, values_only: bool) -> None:
        """`alone` holds the lease, and runs what the team leaves."""
        self.alone, self.room, self.parents, self.values_only = alone, room, parents, values_only
        self.members: list[Member] = []
        self.untimed: dict[Member, list[tuple[Case, Fields]]] = defaultdict(list)
        self.doubts: dict[str, str] = {}  # by case id: a failure that the other workers may have caused

    def screen(self, cases: Sequence[Case], following: Stack | None = None) -> Generator[Result]:
        """Yields a result for each case that is not lost. While `workers` of a result is above 1, others are busy.

        The team of the `following` stack imports torch while this one checks.
        """
        left = {case.id: case for case in cases}
        size, shared = plan(self.room, cases)
        if size > 1:
            try:
                with members.started([self.alone], self.room.cores[:size], self.parents) as (self.members, pool):
                    if following:
                        with contextlib.suppress(StackError):  # it is reported in that stack's turn
                            self.parents.start(following, size)
                    for result in self._together(_queues(self.members, shared), pool):
                        del left[result.case_id]
                        yield result
            except StackError as error:  # such as a card that admits one process at a time
                log.warning("%s. Going on with one worker", error)
        self.parents.wait_until_ready()
        for result in self.alone.measure(list(left.values()), "screen", untimed=self.values_only):
            if result.status == "pass" and (doubt := self.doubts.get(result.case_id)):
                result.warnings.append(f"{result.case} passed alone, but failed beside other workers: {doubt}")
            yield result

    def _together(self, waiting: Queues, pool: ThreadPoolExecutor) -> Iterator[Result]:
        while any(waiting.values()):
            yield from self._check_at_once(waiting, pool)
            self.parents.wait_until_ready()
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
                        yield from self._if_sure(case, fields)

    def _time(self, member: Member) -> Iterator[Result]:
        cases = self.untimed.pop(member, [])
        for (case, checked), timed in zip(cases, member.time([case for case, _ in cases]), strict=False):
            if fields := members.with_timing(checked, timed) if timed["status"] == "pass" else timed:
                yield from self._if_sure(case, fields)

    def _if_sure(self, case: Case, fields: Fields) -> Iterator[Result]:
        """Yields the result, unless the other workers may have caused it."""
        alone = self.alone
        if members.is_its_own(fields, on_gpu=alone.lease.gpu is not None):
            stamp = {"time_limit": alone.timeout, "untimed": self.values_only, "workers": len(self.members)}
            yield new_result(case, alone.target, alone.run, **stamp, **fields)
        elif doubt := members.doubt(fields):
            self.doubts[case.id] = doubt


def plan(room: Room, cases: Sequence[Case]) -> tuple[int, list[Case]]:
    """How many workers the cores, memory and cases allow, and the cases that they share."""
    size = min(len(room.cores), room.most_processes, len(cases) // LEAST_CASES_EACH)
    shared = room.shared(cases, size, deterministic_too=True) if size > 1 else []
    return min(size, len(shared) // LEAST_CASES_EACH), shared


def _queues(team: Sequence[Member], cases: Sequence[Case]) -> Queues:
    """Deterministic cases cannot share a process with others, so they get their share of the workers."""
    strict, usual = (deque(case for case in cases if case.setting("deterministic") == own) for own in (True, False))
    count = min(math.ceil(len(team) * len(strict) / len(cases)), len(team) - bool(usual))
    return {member: strict if number < count else usual for number, member in enumerate(team)}
