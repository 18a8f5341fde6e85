"""Makes a case smaller while it keeps the bug on the bad stack and stays free of it on the good one.

Each shrink pass only proposes candidates, and `_passes_gate` accepts or rejects them. Every candidate has fewer layers,
fewer or plainer keys or a smaller size, so shrinking ends. It can be stopped at any time: `best` always has the bug.
A candidate that meets an error of layerlab's own, in being made or in being run, is left out.
"""

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from layerlab.cases.interface import Key, ShrinkableCase
from layerlab.cases.sizes import Axis, Sizes
from layerlab.lab.own_errors import OwnErrors
from layerlab.triage.bugs import Bug
from layerlab.triage.shrink.search import lowest_with, round_values
from layerlab.triage.trials import Trials

log = logging.getLogger(__name__)

MAX_GROWTH = 2.5  # factor by which removing a key may grow a case's memory; a wider dtype doubles it
FREE_BYTES = 2**26  # a case that needs less memory than this may grow by any factor
SHRINKING = "shrinking a case"


@dataclass(frozen=True)
class Step:
    """One small change to the minimal case that makes the bug go away."""

    case: ShrinkableCase
    what: str
    axis: Axis | None = None


class Shrinker:
    def __init__(self, bug: Bug, is_quiet: bool = False, errors: OwnErrors | None = None) -> None:
        assert isinstance(bug.case, ShrinkableCase)
        self.bug, self.best = bug, bug.case
        self.shares_workers, self.is_quiet = True, is_quiet
        self.errors = errors or OwnErrors()
        self.has_left_out = False  # a candidate was lost to an error, so `best` may not be the smallest case
        self._holds: dict[ShrinkableCase, bool | None] = {}  # None: an error kept it from being tried
        self._spares: dict[ShrinkableCase, bool] = {}

    def resume_from(self, earlier: ShrinkableCase) -> None:
        self._take_first([earlier])

    def run(self) -> None:
        passes = (self._fewer_parts, self._fewer_keys, self._plainer, self._lowest_sizes, self._bisect)
        while sum(shrink_pass() for shrink_pass in passes) or self._other_sizes():
            pass

    def run_again_alone(self) -> None:
        """Shrinks again with a fresh process for each candidate, for a bug that hides after another case has run."""
        self.shares_workers = False
        self._holds = {case: True for case, holds in self._holds.items() if holds}
        self.run()

    def steps(self) -> list[Step]:
        """The smallest changes to `best` that make the bug go away: first the sizes, then the keys."""
        sizes = [
            Step(case, f"{axis} = {axis.value} (gone at {axis.below})", axis)
            for axis in self._sizes().axes
            if axis.below and (case := axis.at(axis.below))
        ]
        keys = [Step(case, f"{self.best.label(key)}={self.best.keys[key]}") for key, case in self._without_keys()]
        steps, named = [], set[object]()
        for step in [*sizes, *keys]:
            slots = set(step.axis.slots) if step.axis else set()
            is_gone = self._holds.get(step.case) is False and step.case not in self.bug.rejected
            if is_gone and not (slots and slots <= named):
                steps.append(step)
                named |= slots
        return steps

    def _fewer_parts(self) -> bool:
        return self._take_first(self._each_made(self.best.without_parts()))

    def _fewer_keys(self) -> bool:
        return self._take_each(lambda: dict(self._without_keys()))

    def _plainer(self) -> bool:
        return self._take_first(self._each_made(self.best.plainer_forms()))

    def _without_keys(self) -> Iterator[tuple[Key, ShrinkableCase]]:
        return ((key, case) for key in reversed(self.best.keys) if (case := self._made(partial(self._without, key))))

    def _without(self, key: Key) -> ShrinkableCase | None:
        case = self.best.without_key(key)
        return case if case and case.bytes_needed <= max(FREE_BYTES, MAX_GROWTH * self.best.bytes_needed) else None

    def _lowest_sizes(self) -> bool:
        return self._take_each(lambda: {axis.slots: axis.at(axis.lowest or 0) for axis in self._sizes().axes})

    def _bisect(self) -> bool:
        """Bisects each axis on which the next smaller value keeps the bug. Returns whether the case shrank."""
        start, done = self.best, set[object]()
        while True:
            waiting = [axis for axis in self._sizes().axes if axis.slots not in done]
            steps = {case: axis for axis in reversed(waiting) if (case := axis.at(axis.below or 0))}
            if not (step := self._first(reversed(steps))):
                return self.best != start
            axis = steps[step]
            done |= {tried.slots for tried in waiting[: waiting.index(axis) + 1]}
            # Check only the final size on the good stack. If that is rejected, bisect again and check every step.
            if not self._take_first([lowest_with(axis, self._first)]) and self._passes_gate(step):
                self._take_first([lowest_with(axis, lambda cases: next(filter(self._passes_gate, cases), None))])

    def _other_sizes(self) -> bool:
        """Tries round and proportional sizes, for a bug that depends on an alignment or a ratio of sizes."""
        sizes = self._sizes()
        ladders = [axis.at(value) for axis in sizes.axes for value in round_values(axis.value)]
        return self._take_first([*sizes.in_proportion(), *sizes.without_first_sequences(), *ladders])

    def _take_each(self, propose: Callable[[], Mapping[Any, ShrinkableCase | None]]) -> bool:
        """Tries each proposal once, rebuilding the rest whenever one is accepted. Returns whether the case shrank."""
        start, done = self.best, set[object]()
        while waiting := {name: case for name, case in propose().items() if name not in done}:
            if not self._take_first(waiting.values()):
                break
            for name, case in waiting.items():
                done.add(name)
                if case == self.best:
                    break
        return self.best != start

    def _take_first(self, candidates: Iterable[ShrinkableCase | None]) -> bool:
        waiting = [case for case in candidates if case and case != self.best]
        while found := self._first(waiting):
            if self._passes_gate(found):
                self.best = found
                log.log(logging.DEBUG if self.is_quiet else logging.INFO, "Smaller: %s", found.text)
                return True
            waiting = [case for case in waiting if case != found]
        return False

    def _first(self, candidates: Iterable[ShrinkableCase]) -> ShrinkableCase | None:
        """The first candidate that shows the bug in a fresh process."""
        waiting, shares_workers = list(dict.fromkeys(candidates)), self.shares_workers
        while waiting := [case for case in waiting if self._holds.get(case, True)]:
            if self._holds.get(waiting[0]) or not shares_workers:
                suspect = waiting[0]
            else:
                unknown = [case for case in waiting if case not in self._holds]
                if not (answer := self._cleared_together(unknown)):
                    shares_workers = False  # one by one, only the candidate that meets the error is left out
                    continue
                cleared, is_sure = answer
                self._holds |= dict.fromkeys(unknown[:cleared], False)
                if cleared == len(unknown):
                    continue
                suspect = unknown[cleared]
                self._holds |= {suspect: True} if is_sure else {}
            if self._has_bug(suspect):
                return suspect
        return None

    def _cleared_together(self, cases: list[ShrinkableCase]) -> tuple[int, bool] | None:
        with self._guard(self.bug.trials):
            return self.bug.cleared_together(cases)
        return None

    def _has_bug(self, case: ShrinkableCase) -> bool:
        if case not in self._holds:
            self._holds[case] = self._answer(self.bug.holds, case)
        return bool(self._holds[case])

    def _passes_gate(self, case: ShrinkableCase) -> bool:
        if self._has_bug(case) and case not in self._spares:
            self._spares[case] = bool(self._answer(self.bug.spares_good, case))
        return self._spares.get(case, False)

    def _answer(self, trial: Callable[[ShrinkableCase], bool], case: ShrinkableCase) -> bool | None:
        with self._guard(self.bug.trials):
            return trial(case)
        return None

    def _sizes(self) -> Sizes:
        return Sizes(self.best, lambda case, sizes: self._made(partial(case.resized, sizes)))

    def _made(self, make: Callable[[], ShrinkableCase | None]) -> ShrinkableCase | None:
        with self._guard():
            return _with_id_and_text(make())
        return None

    def _each_made(self, cases: Iterable[ShrinkableCase | None]) -> list[ShrinkableCase | None]:
        made, rest = list[ShrinkableCase | None](), map(_with_id_and_text, cases)
        while True:  # after an error, `rest` goes on with the next candidate
            with self._guard():
                made.extend(rest)
                return made

    @contextlib.contextmanager
    def _guard(self, trials: Trials | None = None) -> Iterator[None]:
        with self.errors.guard(SHRINKING, self.bug.case, trials.bench if trials else None):
            yield
            return
        self.has_left_out = True


def _with_id_and_text(case: ShrinkableCase | None) -> ShrinkableCase | None:
    """Computes the candidate's id and text now, while an error in them costs only this candidate."""
    return case if case and case.id and case.text else None
