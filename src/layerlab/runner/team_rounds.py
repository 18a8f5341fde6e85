"""Runs several rounds of a comparison at once: workers make their first calls together, and time in turns.

Each round of a case has a pair of workers that has never run that case. Starting a pair takes seconds on a GPU, so a
pair stays for as long as there are such cases for it.
"""

import contextlib
import logging
import random
import secrets
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.runner import members
from layerlab.runner.members import Fields, Member, Room, TeamParents
from layerlab.runner.supervisor import MAX_CASES_PER_WORKER, Supervisor, new_result

log = logging.getLogger(__name__)

CASES_PER_PAIR = 100  # between two spells of timing
COLD_PAIRS = 3  # that take cold rounds while the others take warm ones


def pair_count(room: Room) -> int:
    """The two stacks' workers share their cores, so that neither has faster ones."""
    return min(len(room.cores), room.most_processes // 2)


@dataclass(frozen=True)
class Round:
    case: Case
    cold: bool
    by_profiler: bool
    first_call_seconds: float = 0.0  # as it was screened


@dataclass(eq=False)
class _Pair:
    members: tuple[Member, ...]  # in the order in which they time
    has_run: set[str] = field(default_factory=set)  # the ids of the cases that its present workers were given
    batch: list[Round] = field(default_factory=list)

    def takes(self, round: Round) -> bool:
        return len(self.batch) < CASES_PER_PAIR and round.case.id not in self.has_run

    @property
    def load(self) -> tuple[float, int]:
        """No pair is timed before the slowest has made its first calls."""
        return sum(one.first_call_seconds for one in self.batch), len(self.batch)

    @property
    def is_spent(self) -> bool:
        """A cold worker caches no kernels, and one that replaces a dead worker would be fresher than its partner."""
        is_full = len(self.has_run) + CASES_PER_PAIR >= MAX_CASES_PER_WORKER
        return is_full or any(one.cold for one in self.batch) or not all(one.has_worker for one in self.members)


class Pairs:
    def __init__(self, team: list[Member], pool: ThreadPoolExecutor) -> None:
        # The order alternates between pairs, and so between a case's rounds, so that drift favours neither stack.
        both = zip(team[::2], team[1::2], strict=True)
        self._pairs = [_Pair(pair[:: -1 if number % 2 else 1]) for number, pair in enumerate(both)]
        self._pool = pool

    def run(self, wanted: dict[Round, int]) -> Generator[Result]:
        """Yields up to that many rounds of each. A round that the other workers may have spoilt is left out."""
        owed = dict(random.sample(list(wanted.items()), len(wanted)))
        while owed := {round: count for round, count in owed.items() if count}:
            busy = self._deal(owed)
            futures = {
                member: self._pool.submit(member.prepare, [one.case for one in pair.batch], False, pair.batch[0].cold)
                for pair in busy
                for member in pair.members
            }
            prepared = {member: future.result() for member, future in futures.items()}
            for pair in busy:
                yield from _timed({member: prepared[member] for member in pair.members}, pair.batch)

    def _deal(self, owed: dict[Round, int]) -> list[_Pair]:
        """Gives the pairs their next batches, and takes those rounds from `owed`. Returns the pairs that got any."""
        cold_pairs = self._cold_pairs(owed)
        cold, warm = self._pairs[:cold_pairs], self._pairs[cold_pairs:]
        self._dismiss([pair for pair in self._pairs if pair in cold or pair.is_spent])
        if any(sum(one.case.id not in pair.has_run for pair in warm) < owed[one] for one in owed if not one.cold):
            self._dismiss(warm)
        for pair in self._pairs:
            pair.batch = []
        for round in sorted(owed, key=lambda one: -one.first_call_seconds):
            free = [pair for pair in (cold if round.cold else warm) if pair.takes(round)]
            for pair in sorted(free, key=lambda pair: pair.load)[: owed[round]]:
                pair.batch.append(round)
                pair.has_run.add(round.case.id)
                owed[round] -= 1
        for pair in self._pairs:
            random.shuffle(pair.batch)
        return [pair for pair in self._pairs if pair.batch]

    def _cold_pairs(self, owed: dict[Round, int]) -> int:
        """How many pairs take cold rounds now. Where there are too few for both kinds, the warm ones go first."""
        if all(one.cold for one in owed):
            return len(self._pairs)
        return COLD_PAIRS if any(one.cold for one in owed) and len(self._pairs) >= 2 * COLD_PAIRS else 0

    def _dismiss(self, pairs: list[_Pair]) -> None:
        list(self._pool.map(Member.dismiss, [member for pair in pairs for member in pair.members]))
        for pair in pairs:
            pair.has_run.clear()


@contextlib.contextmanager
def started(sides: Sequence[Supervisor], room: Room, parents: TeamParents) -> Iterator[Pairs]:
    """Nothing else may be timed on the device until this ends."""
    with members.started(sides, room.cores[: pair_count(room)], parents) as (team, pool):
        yield Pairs(team, pool)


def _timed(pair: dict[Member, list[Fields]], batch: list[Round]) -> Iterator[Result]:
    round, cases = secrets.token_hex(6), [one.case for one in batch]

    def result(member: Member, case: Case, fields: Fields) -> Result:
        side = member.supervisor
        stamp = {"round": round, "cold": batch[0].cold, "time_limit": side.timeout, "workers": len(member.team)}
        return new_result(case, side.target, side.run, purpose="round", **stamp, **fields)

    is_ready = all(member.has_worker for member in pair)
    profiled = [one.case for one in batch if one.by_profiler]
    timed = {member: member.time(cases, profiled) if is_ready else [] for member in pair}
    for index, case in enumerate(cases):
        passed = []
        for member in pair:
            passes = [own[index] for own in (pair[member], timed[member]) if index < len(own)]
            if failure := next((fields for fields in passes if fields["status"] != "pass"), None):
                if members.is_its_own(failure, on_gpu=True):
                    yield result(member, case, failure)
                elif doubt := members.doubt(failure):
                    log.warning("%s failed beside other workers: %s", case.text, doubt)
            elif len(passes) == 2 and (fields := members.with_timing(*passes)):
                passed.append(result(member, case, fields))
        yield from passed if len(passed) == len(pair) else ()
