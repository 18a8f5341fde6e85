"""Logs what a running program is doing, twice a second, so that a long run is not silent."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from layerlab.cases.interface import ProgramCase
from layerlab.util.masking import masked

LOGGER = "layerlab.activity"  # at the level DEBUG. An empty message says that the program has ended
log = logging.getLogger(LOGGER)


@contextlib.contextmanager
def showing_activity(stack: str, case: ProgramCase) -> Iterator[Callable[[str], None]]:
    began = time.monotonic()

    def show(activity: str) -> None:
        if log.isEnabledFor(logging.DEBUG):
            seconds = time.monotonic() - began
            log.debug("%s on %s: %s (%.0f s)", case.short_name, stack, masked(activity, case.secrets), seconds)

    try:
        yield show
    finally:
        log.debug("")
