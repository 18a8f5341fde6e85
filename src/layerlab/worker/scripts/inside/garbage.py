"""Spares a program the garbage collections that take about half of the time of importing torch and exiting."""

from __future__ import annotations

import contextlib
import ctypes
import gc
from collections.abc import Iterator

MANY_OBJECTS = 20_000


def exit_quickly() -> None:
    """Called as Python exits. It still flushes and closes files, but torch's C++ objects are not destroyed."""
    gc.freeze()
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)  # a handler gets the exit status, and the one registered last runs first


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
