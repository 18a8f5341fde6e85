"""Times some fixed work on every core, to tell how fast and how busy the machine is just now."""

import hashlib
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from layerlab.results.records import Result

BLOCK_BYTES, BLOCKS = 2**20, 64  # about a tenth of a second


def around(results: Iterator[Result]) -> Iterator[Result]:
    """Gives each result the slower of two times: from before its run, and from after it."""
    before = _seconds()
    for result in results:
        result.yardstick = max(before, before := _seconds())
        yield result


def _seconds() -> float:
    block, cores = bytes(BLOCK_BYTES), len(os.sched_getaffinity(0))

    def work(_: int) -> None:
        for _ in range(BLOCKS):
            hashlib.blake2b(block)  # it releases the interpreter's lock

    start = time.perf_counter()
    with ThreadPoolExecutor(cores) as threads:
        list(threads.map(work, range(cores)))
    return time.perf_counter() - start
