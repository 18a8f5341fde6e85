"""Chooses which rounds of a confirmation several workers take at once, and keeps those workers between decisions."""

import contextlib
import logging
from functools import cached_property

from layerlab.cases.interface import Case
from layerlab.lab.bench import Bench
from layerlab.runner import team_rounds
from layerlab.runner.members import Room
from layerlab.runner.supervisor import Supervisor
from layerlab.runner.team_rounds import Pairs, Round
from layerlab.util.errors import StackError
from layerlab.verdicts.findings import Need
from layerlab.verdicts.statistics import LATE_LOOK, LOOKS

log = logging.getLogger(__name__)

EVERY_LOOK = (*LOOKS, LATE_LOOK)


class RoundsInCompany:
    def __init__(self, bench: Bench, supervisors: dict[str, Supervisor]) -> None:
        self.bench, self.supervisors = bench, supervisors
        self._started: dict[tuple[str, str], Pairs] = {}  # for one pair of stacks at most
        self._held = contextlib.ExitStack()

    def store(self, stacks: tuple[str, str], needs: dict[Need, list[Case]], turn: int) -> bool:
        """Stores the rounds up to the next decision, of the cases that may run in company. Returns whether any did."""
        sides, has_stored = [self.supervisors[name] for name in stacks], False
        if stacks not in self._started:
            self.close()
        if (count := team_rounds.pair_count(self._room)) < 2 or turn >= len(EVERY_LOOK):
            return False
        wanted = {
            Round(case, need.cold, need.by_profiler, self._first_call_seconds(case, sides)): missing
            for need, cases in needs.items()
            for case in self._room.shared(cases, 2 * count)
            if need.purpose == "round" and (missing := self._missing_rounds(case, need.cold, sides))
        }
        if not wanted:
            return False
        try:
            with self._held as held:  # after any error, this ends the workers
                if stacks not in self._started:
                    starting = team_rounds.started(sides, self._room, self.bench.team_parents)
                    self._started[stacks] = held.enter_context(starting)
                    held.callback(self._started.clear)
                for result in self._started[stacks].run(wanted):
                    self.bench.store.append(result)
                    has_stored = True
                self._held = held.pop_all()
        except StackError as error:
            log.warning("%s. Going on with one worker", error)
        return has_stored

    def close(self) -> None:
        """Ends the workers, so that a case can have the device to itself. They start again when they are needed."""
        try:
            self._held.close()
        except StackError as error:
            log.warning("%s", error)

    @cached_property
    def _room(self) -> Room:
        """As it is before these workers take any memory."""
        side = next(iter(self.supervisors.values()))
        return self.bench.room(side.lease, side.target.machine)

    def _missing_rounds(self, case: Case, cold: bool, sides: list[Supervisor]) -> int:
        """Up to the next decision. First calls in company are only hints, and one set of hints is enough."""
        old, new = (self.bench.history(case, side.target) for side in sides)
        taken = old.rounds_with(new) if old and new else []
        if cold:
            return 0 if any(one.cold for one, _ in taken) else LOOKS[0]
        return next((look - len(taken) for look in EVERY_LOOK if look > len(taken)), 0)

    def _first_call_seconds(self, case: Case, sides: list[Supervisor]) -> float:
        histories = filter(None, (self.bench.history(case, side.target) for side in sides))
        return max((one.screen.first_call_time or 0.0 for one in histories), default=0.0)
