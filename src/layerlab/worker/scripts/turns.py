"""Lets two stacks' runs of a program take turns between steps, so that a busy machine slows both alike.

Each stack's worker holds a lock while its program may run. The program offers the turn through a pipe; see
inside/pausing.py. It is stopped while it waits, since OpenMP's idle threads would otherwise keep the cores busy.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator

from ..protocol import GO_PIPE, OFFER_PIPE

POLL_SECONDS = 0.1
SETTLING_SECONDS = 0.02
_ALONE, _BESIDE_IMPORTS, _BESIDE_ANYTHING = b"alone\n", b"beside imports\n", b"beside anything\n"
_LOCKS = {_ALONE: fcntl.LOCK_EX, _BESIDE_IMPORTS: fcntl.LOCK_SH, _BESIDE_ANYTHING: fcntl.LOCK_UN}


class Turns:
    """It has the turn until its worker ends, apart from the times when its program offers it."""

    def __init__(self, shared: str, scratch: str) -> None:
        """`shared` is a folder of the two workers, and `scratch` is this one's."""
        self._turn, self._queue = (
            os.open(os.path.join(shared, name), os.O_RDWR | os.O_CREAT, 0o600) for name in ("turn", "queue")
        )
        self._offers, self._go = (_pipe(os.path.join(scratch, name)) for name in (OFFER_PIPE, GO_PIPE))
        self._has_turn, self._waited, self._stopped_at = threading.Event(), 0.0, 0.0
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def wait(self, on_poll: Callable[[], None]) -> None:
        while not self._has_turn.wait(POLL_SECONDS):
            if not self._thread.is_alive():
                raise RuntimeError("the lock of the two stacks' turns could not be taken")
            on_poll()

    @contextlib.contextmanager
    def aside(self, is_timed: bool, on_poll: Callable[[], None]) -> Iterator[None]:
        """For a preloader's imports. They may go on beside the other's, and beside a run that is not timed."""
        self._ask(_BESIDE_IMPORTS if is_timed else _BESIDE_ANYTHING, on_poll)
        try:
            yield
        finally:
            self._ask(_ALONE, on_poll)

    def _ask(self, how: bytes, on_poll: Callable[[], None]) -> None:
        self.wait(on_poll)
        self._has_turn.clear()
        os.write(self._offers, how)
        self.wait(on_poll)

    def clock(self) -> float:
        """It stands still during the other's turns."""
        return self._stopped_at or time.monotonic() - self._waited

    def _serve(self) -> None:
        """Each line of the pipe is a request of `_ask`, or the id of a process that offers its turn."""
        self._take(fcntl.LOCK_EX)
        for line in os.fdopen(self._offers, "rb"):
            if line in _LOCKS:
                self._take(_LOCKS[line])
                continue
            if self._is_other_waiting():
                _send(int(line), signal.SIGSTOP)
                self._take(fcntl.LOCK_EX)
                if not self._is_other_waiting():  # it has just ended, and its parent is still cleaning up
                    time.sleep(SETTLING_SECONDS)
                _send(int(line), signal.SIGCONT)
            os.write(self._go, b"1")

    def _take(self, lock: int) -> None:
        """Whoever waits holds the queue, so that the other cannot take the turn straight back."""
        self._has_turn.clear()
        self._stopped_at = self.clock()
        fcntl.flock(self._turn, fcntl.LOCK_UN)
        if lock != fcntl.LOCK_UN:
            fcntl.flock(self._queue, fcntl.LOCK_EX)
            fcntl.flock(self._turn, lock)
            fcntl.flock(self._queue, fcntl.LOCK_UN)
        self._waited, self._stopped_at = time.monotonic() - self._stopped_at, 0.0
        self._has_turn.set()

    def _is_other_waiting(self) -> bool:
        try:
            fcntl.flock(self._queue, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(self._queue, fcntl.LOCK_UN)
        return False


def _pipe(path: str) -> int:
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR)


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, number)
