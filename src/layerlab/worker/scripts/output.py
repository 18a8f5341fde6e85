"""Keeps the end of what a program prints, and the times in it that a pattern matches."""

from __future__ import annotations

import contextlib
import os
import re
import select

MAX_OUTPUT_BYTES = 2**20
MAX_LINE_BYTES = 2**16
MAX_PRINTED_TIMES = 100_000
_WORKER_FRAMES = re.compile(r'  File "[^"\n]*layerlab_worker/.*\n(    .*\n)*')  # in a traceback
_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}


class Output:
    def __init__(self, pipe: int, pattern: str | None) -> None:
        self.pipe, self.pattern, self.times = pipe, pattern and re.compile(pattern), list[float]()
        self.tail, self.line, self.is_open = bytearray(), b"", True

    def read(self, seconds: float) -> bool:
        """Waits at most `seconds` for more output, and returns whether the pipe had any news."""
        pipes, seconds = ([self.pipe], seconds) if self.is_open else ([], seconds / 10)
        if not select.select(pipes, [], [], seconds)[0]:
            return False
        chunk = os.read(self.pipe, 2**20)
        self.tail += chunk
        del self.tail[:-MAX_OUTPUT_BYTES]
        self.is_open = bool(chunk)
        if self.pattern:
            *lines, rest = re.split(rb"[\r\n]", self.line + (chunk or b"\n"))
            self.line = rest[-MAX_LINE_BYTES:]
            for line in lines:
                self.times += _printed_times(self.pattern, line[-MAX_LINE_BYTES:].decode(errors="replace"))
            del self.times[MAX_PRINTED_TIMES:]
        return True

    def rest(self) -> str:
        while self.read(0):
            pass
        return _WORKER_FRAMES.sub("", self.tail.decode(errors="replace"))


def _printed_times(pattern: re.Pattern[str], line: str) -> list[float]:
    """Returns the numbers that the pattern's first group matches. Each is in seconds, unless a unit follows it."""
    times = []
    for found in pattern.finditer(line):
        with contextlib.suppress(TypeError, ValueError):
            unit = re.match(r"\s*([mnuµμ]?s)(ec)?\b", line[found.end(1) :])
            times.append(float(found[1]) * _UNITS[unit[1] if unit else "s"])
    return [seconds for seconds in times if 0 <= seconds < float("inf")]
