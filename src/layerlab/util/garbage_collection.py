"""Python's garbage collector, set for a process that holds a whole store."""

import atexit
import gc

ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000  # at the default of 700, a third of a large report's time goes to it


def collect_seldom() -> None:
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS, 50, 100)
    atexit.register(gc.freeze)  # or it would walk the store once more on the way out
