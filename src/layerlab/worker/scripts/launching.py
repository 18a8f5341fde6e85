"""Runs a script once, in a new interpreter, as `python script.py` would. Nothing is installed."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from typing import Any

from ..process import descendants
from ..process.parent import PR_SET_PDEATHSIG, oom_kills
from ..process.progress import Progress
from ..protocol import (
    NO_UPLOADS,
    ORDERS_VARIABLE,
    PACKAGES_VARIABLE,
    STOP_FILE,
    Places,
    protected_command,
    take_protection_report,
)
from .journals import Journals

POLL_SECONDS = 0.05
SIGN_OF_LIFE_SECONDS = 0.5  # between the messages that keep the parent's own time limit from running out
MAX_OUTPUT_BYTES = 2**20
MAX_LINE_BYTES = 2**16
MAX_PRINTED_TIMES = 100_000
_OWN_FRAMES = re.compile(r'  File "[^"\n]*layerlab_worker/.*\n(    .*\n)*')  # in a traceback
_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}


@dataclass
class Run:
    code: int = 0  # the exit status, or minus the signal
    timed_out: bool = False
    oom_killed: bool = False
    output: str = ""  # its end
    printed_times: list[float] = field(default_factory=list)  # what `measure` matched, in seconds
    journals: Journals = field(default_factory=Journals)
    pid: int = 0
    was_stopped: bool = False  # by --steps
    unprotected: str | None = None  # why the user's files could not be protected
    copied: dict[str, int] = field(default_factory=dict)  # see `Protected`


def run(keys: dict[str, Any], places: Places, progress: Progress, seconds: float, **orders: Any) -> Run:
    """`orders` go to inside/startup.py. Their `purpose` is plain, check, profile or weigh."""
    folder, found, kills = tempfile.mkdtemp(dir=places["scratch"]), Run(), oom_kills()
    orders |= {"folder": folder, "steps": keys["steps"], "switches": keys["switches"], "saved": places["scratch"]}
    tracer = protected_command(sys.executable, places)
    descendants.adopt_orphans()
    with subprocess.Popen(
        [*tracer, sys.executable, os.path.abspath(keys["path"]), *keys["args"]],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=places["home"],
        env=_environment(places, orders),
        start_new_session=True,
        preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
    ) as process:
        output = _Output(process, keys["measure"], found.printed_times)
        deadline, told, stop = time.monotonic() + seconds, 0.0, os.path.join(folder, STOP_FILE)
        while process.poll() is None and not os.path.exists(stop) and not found.timed_out:
            output.read(POLL_SECONDS)
            found.timed_out = time.monotonic() > deadline
            if time.monotonic() > told + min(SIGN_OF_LIFE_SECONDS, progress.time_limit / 4):
                told = time.monotonic()
                progress.enter(progress.phase)
        if tracer:
            process.terminate()
            while process.poll() is None:  # removing large copies takes a while
                output.read(POLL_SECONDS)
                progress.enter(progress.phase)
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        code = process.wait()
        descendants.end_all()
        found.was_stopped = os.path.exists(stop)
        found.code, found.pid, found.output = 0 if found.was_stopped else code, process.pid, output.rest()
    if report := take_protection_report(places):
        found.pid, found.unprotected, found.copied = report["pid"], report["failure"], report["copied"]
    found.oom_killed = found.code == -signal.SIGKILL and not found.timed_out and oom_kills() > kills
    found.journals.read(folder)
    return found


def _environment(places: Places, orders: dict[str, Any]) -> dict[str, str]:
    path = [places["worker"], places["packages"], os.environ.get("PYTHONPATH")]
    return {
        "OMP_NUM_THREADS": str(len(os.sched_getaffinity(0))),
        **os.environ,
        **(NO_UPLOADS if places["protection"] else {}),
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")]),
        "PYTHONPATH": os.pathsep.join(filter(None, path)),
        "PYTHONUNBUFFERED": "1",  # or a crash would lose the last lines
        "PYTHONFAULTHANDLER": "1",
        PACKAGES_VARIABLE: places["packages"] or "",
        ORDERS_VARIABLE: json.dumps(orders),
    }


class _Output:
    """Keeps the end of what the script prints, and the times in it that `pattern` matches."""

    def __init__(self, process: Any, pattern: str | None, times: list[float]) -> None:
        self.pipe, self.pattern, self.times = process.stdout.fileno(), pattern and re.compile(pattern), times
        self.tail, self.line, self.is_open = bytearray(), b"", True

    def read(self, seconds: float) -> bool:
        if not select.select([self.pipe] * self.is_open, [], [], seconds if self.is_open else seconds / 10)[0]:
            return False
        chunk = os.read(self.pipe, 2**20)
        self.tail += chunk
        del self.tail[:-MAX_OUTPUT_BYTES]
        self.is_open = bool(chunk)
        if self.pattern:
            *lines, rest = re.split(rb"[\r\n]", self.line + (chunk or b"\n"))
            self.line = rest[-MAX_LINE_BYTES:]
            for line in lines:
                self.times += printed_times(self.pattern, line[-MAX_LINE_BYTES:].decode(errors="replace"))
            del self.times[MAX_PRINTED_TIMES:]
        return True

    def rest(self) -> str:
        while self.read(0):
            pass
        return _OWN_FRAMES.sub("", self.tail.decode(errors="replace"))


def printed_times(pattern: re.Pattern[str], line: str) -> list[float]:
    """The numbers that the pattern's first group matches. Each is in seconds, unless another unit follows it."""
    times = []
    for found in pattern.finditer(line):
        with contextlib.suppress(TypeError, ValueError):
            unit = re.match(r"\s*([mnuµμ]?s)(ec)?\b", line[found.end(1) :])
            times.append(float(found[1]) * _UNITS[unit[1] if unit else "s"])
    return [one for one in times if 0 <= one < float("inf")]
