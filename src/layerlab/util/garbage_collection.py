"""Tunes Python's garbage collector for a process that holds a whole result store."""

import atexit
import gc

ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000  # at the default of 700, collecting takes a third of a large report's time


def collect_seldom() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS, 50, 100)
    atexit.register(gc.freeze)  # otherwise the collector walks the whole store again at exit
