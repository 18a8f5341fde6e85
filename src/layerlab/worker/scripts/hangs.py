"""Asks each Python process of a program that has run out of time where it is."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import re
import signal
import time
from typing import NamedTuple

from ..process import descendants

DUMP_SIGNAL = signal.SIGRTMIN + 9  # one that no program is likely to use
DUMP_SECONDS, POLL_SECONDS = 2, 0.1
_FRAME = re.compile(r'  File "(.*)", line (\d+) in (.*)')


class Frame(NamedTuple):
    path: str
    line: int
    function: str


def allow_dumps(folder: str) -> None:
    """Called in each process. faulthandler answers even while the process waits in C++, as in a collective."""

    def register() -> None:
        with contextlib.suppress(OSError):
            faulthandler.register(DUMP_SIGNAL, os.open(_file(folder, os.getpid()), os.O_WRONLY | os.O_CREAT, 0o600))

    register()
    os.register_at_fork(after_in_child=register)


def dump_stacks(folder: str) -> dict[int, str]:
    """Returns the stacks of all threads, by process. Only this process's descendants are sent the signal."""
    pids = [pid for pid in descendants.every() if os.path.exists(_file(folder, pid))]
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, DUMP_SIGNAL)
    dumps, deadline = dict[int, str](), time.monotonic() + DUMP_SECONDS
    while time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
        earlier, dumps = dumps, {pid: _read(_file(folder, pid)) for pid in pids}
        if dumps == earlier and all(dumps.values()):
            break
    return {pid: dump for pid, dump in dumps.items() if dump}


def main_thread(dump: str) -> list[Frame]:
    """The innermost frame comes first. faulthandler writes the main thread last."""
    frames = _FRAME.findall(dump.rpartition("(most recent call first)")[2])
    return [Frame(path, int(line), function) for path, line, function in frames]


def _file(folder: str, pid: int) -> str:
    return os.path.join(folder, f"{pid}.stack")


def _read(path: str) -> str:
    with open(path, errors="replace") as file:
        return file.read()
