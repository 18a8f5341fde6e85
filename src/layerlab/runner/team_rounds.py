"""Runs several rounds of a comparison at once: fresh workers make their first calls together, and time in turns."""

import logging
import math
import random
import secrets
from collections.abc import Generator, Iterator, Sequence

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.runner import members
from layerlab.runner.members import Fields, Member, Room, TeamParents
from layerlab.runner.supervisor import Supervisor, new_result

log = logging.getLogger(__name__)

CASES_PER_PAIR = 50


def pair_count(room: Room) -> int:
    """The two stacks' workers share their cores, so that neither has faster ones."""
    return min(len(room.cores), room.most_processes // 2)


def rounds(
    sides: Sequence[Supervisor],
    cases: Sequence[Case],
    count: int,
    room: Room,
    parents: TeamParents,
    cold: bool,
    by_profiler: bool,
) -> Generator[Result]:
    """Yields up to `count` rounds of each case. A round that the other workers may have spoilt is left out."""
    parts = max(math.ceil(len(cases) / CASES_PER_PAIR), min(len(cases), pair_count(room) // count))
    orders = [random.sample(cases, len(cases)) for _ in range(count)]
    batches = [order[start::parts] for order in orders for start in range(parts)]
    cores = room.cores[: min(len(batches), pair_count(room))]
    with members.started(sides, cores, parents) as (team, pool):
        pairs = list(zip(team[::2], team[1::2], strict=True))
        for start in range(0, len(batches), len(pairs)):
            list(pool.map(Member.dismiss, team))
            work = list(zip(pairs, batches[start:], strict=False))
            futures = {one: pool.submit(one.prepare, batch, False, cold) for pair, batch in work for one in pair}
            prepared = {member: future.result() for member, future in futures.items()}
            for turn, (pair, batch) in enumerate(work, start):
                # The order alternates between the rounds of a case, so that drift favours neither stack.
                in_order = pair[:: -1 if turn // parts % 2 else 1]
                yield from _timed({one: prepared[one] for one in in_order}, batch, cold, by_profiler)


def _timed(pair: dict[Member, list[Fields]], batch: list[Case], cold: bool, by_profiler: bool) -> Iterator[Result]:
    round = secrets.token_hex(6)

    def result(member: Member, case: Case, fields: Fields) -> Result:
        side = member.supervisor
        stamp = {"round": round, "cold": cold, "time_limit": side.timeout, "workers": len(member.team)}
        return new_result(case, side.target, side.run, purpose="round", **stamp, **fields)

    is_ready = all(member.has_worker for member in pair)
    timed = {member: member.time(batch, by_profiler) if is_ready else [] for member in pair}
    for index, case in enumerate(batch):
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
