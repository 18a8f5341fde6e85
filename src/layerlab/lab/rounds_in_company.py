"""Chooses which rounds of a confirmation several workers take at once, and keeps those workers between decisions."""

import contextlib
import itertools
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
from layerlab.verdicts.statistics import LOOKS

log = logging.getLogger(__name__)

ROUNDS_AT_ONCE = [after - before for before, after in itertools.pairwise((0, *LOOKS))]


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
        if (count := team_rounds.pair_count(self._room)) < 2 or turn >= len(LOOKS):
            return False
        wanted = {
            Round(case, need.cold, need.by_profiler): ROUNDS_AT_ONCE[0 if need.cold else turn]
            for need, cases in needs.items()
            for case in self._room.shared(cases, 2 * count)
            # First calls in company are only hints, and one set of hints is enough.
            if need.purpose == "round" and not (need.cold and self._has_cold_rounds(case, sides))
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

    def _has_cold_rounds(self, case: Case, sides: list[Supervisor]) -> bool:
        old, new = (self.bench.history(case, side.target) for side in sides)
        return bool(old and new and any(one.cold and key in new.rounds for key, one in old.rounds.items()))
