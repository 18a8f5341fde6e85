"""Spares a program the garbage collections that take about half of the time of importing torch and exiting."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

MANY_OBJECTS = 20_000


@contextlib.contextmanager
def not_collected() -> Iterator[None]:
    """For an import, which leaves little garbage. It moves later collections, so a timed run does without."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        if gc.get_count()[0] > MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # the new objects now count as old, without having been looked at
        if gc.get_threshold()[0] == 0:
            gc.set_threshold(*thresholds)
