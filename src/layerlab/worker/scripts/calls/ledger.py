"""Keeps count of a script's distinct calls: which are due for a check, and how much of their time was checked."""

from __future__ import annotations

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from .describing import id_of
from .stopwatch import Stopwatch

MAX_FLOAT_VARIANTS = 3  # of one call. An optimizer's factors change with every step
# A bug may depend on the values, so small calls are checked more than once, within these limits.
MAX_REPEATS, MAX_REPEATS_OF_ONE, MAX_REPEATED_ELEMENTS = 100, 8, 2**20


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


class Ledger:
    def __init__(self, seconds: float) -> None:
        self.stopwatch, self.checks, self.check_seconds = Stopwatch(), 0, 0.0
        self._entries: dict[Any, Entry] = {}
        self._adding = threading.Lock()
        self._variants: dict[Any, list[Any]] = {}
        self._repeats, self._deadline = 0, time.monotonic() + seconds

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def entry(self, key: Any, floats: Any = ()) -> Entry:
        if floats:
            variants = self._variants.setdefault(key, [])
            if floats not in variants and len(variants) < MAX_FLOAT_VARIANTS:
                variants.append(floats)
            key = key, variants.index(floats) if floats in variants else 0
        if key not in self._entries:
            with self._adding:
                self._entries.setdefault(key, Entry(len(self._entries), id_of(key)))
        return self._entries[key]

    def takes_repeat(self, entry: Entry, elements: int) -> bool:
        is_due = entry.was_compared and entry.count <= MAX_REPEATS_OF_ONE and elements <= MAX_REPEATED_ELEMENTS
        is_due = is_due and self._repeats < MAX_REPEATS
        self._repeats += is_due
        return is_due

    def coverage(self) -> dict[str, Any]:
        entries, seconds = list(self._entries.values()), defaultdict[Any, float](float)
        for number, _, total in self.stopwatch.totals():
            if number is not None and entries[number].is_counted:
                entry = entries[number]
                seconds[entry.missed] += total * (1 - entry.decided_share)
                seconds[None] += total * entry.decided_share
        covered = seconds.pop(None, 0.0)
        return {"covered": covered, "missed": seconds, "checks": self.checks, "check_seconds": self.check_seconds}
