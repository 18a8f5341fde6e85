"""Keeps count of a script's distinct calls: which are due for a check, and how much of their time was checked."""

from __future__ import annotations

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .describing import id_of
from .stopwatch import Stopwatch

MAX_FLOAT_VARIANTS = 3  # of one call. An optimizer's factors change with every step
# A bug may depend on the values or the step, so calls are checked again. That is bounded by counting work, and not by
# a clock, so that every run checks the same calls. A unit of work is one small call, or this many elements.
ELEMENTS_IN_A_UNIT = {"cpu": 2**15, "cuda": 2**22}
FREE_UNITS, REPEATED_SHARE = 200, 1 / 200  # a check costs some tens of times what its call does
LEAST_STEPS = 8  # a program with as many has every distinct call checked again in its last step
LARGER, SMALLER = 4, 2**-10  # values that are so many times those checked so far are new
Sizes = tuple[float, ...]  # the largest absolute value of a call's first input, and of its outputs


class Outline(NamedTuple):
    """What is needed to tell whether an operator's call is due, so that a repeat need not be read again."""

    first_input: slice  # of its tensors
    outputs: slice  # of its results
    work: float


@dataclass(eq=False)
class Entry:
    number: int
    id: str
    count: int = 0
    missed: str | None = "calls that were never reached by a check"  # None once it has been checked
    tried: set[Any] = field(default_factory=set)  # the kinds of values with which it was checked
    was_compared: bool = False  # though perhaps only in part
    decided_share: float = 0.0  # of its elements, if it was checked only in part
    is_counted: bool = True  # False for a draw of random numbers, which has no one right result
    is_wrong: bool = False
    checked_count: int = 0  # this and the next are of its latest check
    checked_step: int = 0
    smallest: Sizes = (math.inf, math.inf)  # of those that were checked
    largest: Sizes = (0.0, 0.0)
    outline: Outline | None = None

    def has_not_seen(self, sizes: Sizes) -> bool:
        for low, size, high in zip(self.smallest, sizes, self.largest):
            if size > LARGER * high or 0 < size < SMALLER * low:
                return all(map(math.isfinite, sizes))
        return False


class Ledger:
    def __init__(self, seconds: float, steps: int, steps_taken: Callable[[], int]) -> None:
        """`steps` is how many the program will take."""
        self._steps, self._steps_taken = steps, steps_taken
        self.stopwatch, self.checks, self.check_seconds = Stopwatch(), 0, 0.0
        self._entries: dict[Any, Entry] = {}
        self._adding = threading.Lock()
        self._variants: dict[Any, list[Any]] = {}
        self._work, self._repeated, self._deadline = 0.0, 0.0, time.monotonic() + seconds

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def entry(self, key: Any, floats: Any = ()) -> Entry:
        if floats:
            variants = self._variants.setdefault(key, [])
            if floats not in variants and len(variants) < MAX_FLOAT_VARIANTS:
                variants.append(floats)
            key = key, variants.index(floats) if floats in variants else 0
        if entry := self._entries.get(key):
            return entry
        with self._adding:
            return self._entries.setdefault(key, Entry(len(self._entries), id_of(key)))

    def takes_repeat(self, entry: Entry, work: float, sizes: Sizes) -> bool:
        """Whether to check a call again. The less is left of the allowance, the better the reason has to be."""
        self._work += work
        if entry.is_wrong or not entry.was_compared:
            return False
        if self.is_last_chance(entry):
            return True
        spent, growth = self._repeated / (FREE_UNITS + REPEATED_SHARE * self._work), entry.count / entry.checked_count
        is_due = (spent < 0.5 and growth > 9 / 8) or (spent < 1 and growth >= 2)
        is_due = is_due or (spent < 2 and entry.has_not_seen(sizes))
        self._repeated += work * is_due
        return is_due

    def is_last_chance(self, entry: Entry) -> bool:
        return self._steps >= LEAST_STEPS and entry.checked_step < self._steps - 1 <= self._steps_taken()

    def note_check(self, entry: Entry, sizes: Sizes) -> None:
        entry.checked_count, entry.checked_step = entry.count, self._steps_taken()
        if all(map(math.isfinite, sizes)):
            entry.smallest = tuple(map(min, entry.smallest, sizes))
            entry.largest = tuple(map(max, entry.largest, sizes))

    def coverage(self) -> dict[str, Any]:
        entries, seconds = list(self._entries.values()), defaultdict[Any, float](float)
        for number, _, total in self.stopwatch.totals():
            if number is not None and entries[number].is_counted:
                entry = entries[number]
                seconds[entry.missed] += total * (1 - entry.decided_share)
                seconds[None] += total * entry.decided_share
        covered = seconds.pop(None, 0.0)
        return {
            "covered": covered,
            "missed": seconds,
            "calls": sum(entry.count for entry in entries),
            "checks": self.checks,
            "check_seconds": self.check_seconds,
        }


def is_power_of_two(count: int) -> bool:
    return count & (count - 1) == 0
