"""Streams results to a callback while a run is in progress."""

from collections import deque
from collections.abc import Callable, Sequence

from layerlab.cases.interface import Case
from layerlab.lab.bench import Bench
from layerlab.stacks.model import Stack
from layerlab.verdicts.model import Side


class InOrder:
    """Sends each case's result on each stack, in the order of the cases, as soon as those before it are final."""

    def __init__(
        self, bench: Bench, cases: Sequence[Case], stacks: Sequence[Stack], send: Callable[[Case, Side], object]
    ) -> None:
        self.bench, self.stacks, self.send = bench, stacks, send
        self.waiting = deque((case, index) for case in cases for index in range(len(stacks)))
        self.sent: dict[tuple[Case, int], str | None] = {}  # the status that each was sent with

    def send_ready(self) -> None:
        while self.waiting and self._is_final(*self.waiting[0]):
            self._send(*self.waiting.popleft())

    def send_rest(self, only_finished: bool = False) -> None:
        """Sends the results still waiting, and resends any whose status has changed since, such as to flaky."""
        for place in self.waiting:
            if not only_finished or self._side(*place).history:
                self._send(*place)
        for place, status in list(self.sent.items()):
            if _status(self._side(*place)) != status:
                self._send(*place)

    def _is_final(self, case: Case, index: int) -> bool:
        side = self._side(case, index)
        if side.history is None:
            return side.stack in self.bench.refused or (case.id, side.stack) in self.bench.lost
        timing = side.history.screen.timing  # a disturbed timing may still be retaken
        return not side.history.needs_repeat and not (timing and timing.disturbed)

    def _side(self, case: Case, index: int) -> Side:
        return self.bench.case_series(case, self.stacks[index : index + 1]).sides[0]

    def _send(self, case: Case, index: int) -> None:
        side = self._side(case, index)
        self.sent[case, index] = _status(side)
        self.send(case, side)


def _status(side: Side) -> str | None:
    return side.history.word if side.history else None
