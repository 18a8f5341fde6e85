"""Starts fresh workers ahead of need. On a GPU, making a context takes longer than most trials do."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from layerlab.cases.interface import Case
from layerlab.results.records import Result
from layerlab.runner.members import Room, TeamParents, needs_no_quiet
from layerlab.runner.supervisor import Company, Experiment, Supervisor
from layerlab.util.errors import StackError
from layerlab.worker.protocol import Request

PER_STACK = 3


class Spares:
    """For the stacks of `sides`, whose lease must be held until this is closed."""

    def __init__(self, sides: Sequence[Supervisor], room: Room, parents: TeamParents, warm: bool) -> None:
        """With `warm`, a spare also loads the libraries that a check needs, and so takes no trial of a single call."""
        self.parents, self.warm = parents, warm
        self._company = Company(sides[0].lease.gpu.neighbours() if sides[0].lease.gpu else None)
        self._pool = ThreadPoolExecutor(PER_STACK * len(sides))
        self._starting: dict[str, deque[Future[Supervisor]]] = {side.target.stack.name: deque() for side in sides}
        self._used = [
            replace(side, parent=parent, lease=replace(side.lease, cores=cores))
            for side in sides
            for parent, cores in zip(parents.start(side.target.stack, PER_STACK), room.cores[1:], strict=False)
        ]
        self._all = list(self._used)

    @staticmethod
    def fit(room: Room, case: Case) -> bool:
        processes = 2 * PER_STACK + 1
        return len(room.cores) > PER_STACK and room.most_processes >= processes and bool(room.shared([case], processes))

    def try_out(self, alone: Supervisor, cases: Sequence[Case], how: Experiment) -> list[Result]:
        """As `alone.try_out`, which it falls back on."""
        if self._all:
            try:
                return self._try_out(alone, cases, how)
            except StackError:  # such as a card that admits one process at a time
                self.close()
        return alone.try_out(cases, how)

    def close(self) -> None:
        for spare in self._all:
            spare.parent.interrupt()
        self._all = []
        self._pool.shutdown()
        self.parents.release(*self._starting)

    def _try_out(self, alone: Supervisor, cases: Sequence[Case], how: Experiment) -> list[Result]:
        own = self._starting.get(alone.target.stack.name, deque())
        is_plain = all(map(needs_no_quiet, cases))
        needs_quiet = how.timed or how.glance or not is_plain
        if not needs_quiet or not own:
            self._start_used()
        if needs_quiet:
            for starting in (future for futures in self._starting.values() for future in futures):
                starting.result()
        is_usual = is_plain and not (how.cold or how.variables or how.files or (how.once and self.warm))
        has_imported = any(spare.parent.is_ready for spare in self._all)
        company = replace(self._company, own_processes=sum(map(len, self._starting.values())))
        if not (is_usual and own and has_imported):
            return replace(alone, company=replace(company, own_processes=company.own_processes + 1)).try_out(cases, how)
        spare = own.popleft().result()
        results = replace(spare, timeout=alone.timeout, on_lost=None, company=company).try_out(cases, how)
        self._used.append(spare)
        return results

    def _start_used(self) -> None:
        while self._used:
            spare = self._used.pop()
            self._starting[spare.target.stack.name].append(self._pool.submit(self._start, spare))

    def _start(self, spare: Supervisor) -> Supervisor:
        list(spare.in_company([], Request(stays=True, warm=self.warm), self._company))
        return spare
