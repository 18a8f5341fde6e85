"""Starts and talks to a stack's warm parent: the process that imports torch once and forks the workers."""

import contextlib
import json
import signal
import subprocess
import threading
from collections.abc import Iterator
from typing import IO, Any, TypedDict, cast

from layerlab.stacks import launch
from layerlab.stacks.model import Stack
from layerlab.util.errors import StackError
from layerlab.util.folder import Folder
from layerlab.util.printable import printable
from layerlab.util.worker_source import worker_files
from layerlab.worker.protocol import LEAN_PARENT, Ended, Request, Schema

START_SECONDS = 600  # a launcher may have an image to pull
EXIT_SECONDS = 10
LOG_TAIL_BYTES = 2000
_SENT_BY_SOMEONE = {signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT}


class Reply(TypedDict, total=False):
    """One line from the parent. It has one of these keys, and `log` unless that key is `ended`."""

    probe: dict[str, Any]  # validated as a `Probe`
    operators: list[Schema]
    no_device: str  # why the worker cannot use the GPU
    build: dict[str, Any]  # these three are validated as parts of a `Result`
    resolved: list[dict[str, Any]]
    outcome: dict[str, Any]
    activity: str  # the stage and the step that a program has reached
    waiting: bool  # the worker has finished the request, and stays for the next
    ended: Ended
    log: str  # what the worker has printed since the last reply


class Parent:
    """Starts at once and imports torch in the background, so that several can warm up together."""

    def __init__(self, stack: Stack, folder: Folder, is_lean: bool = False) -> None:
        self.stack, self.folder, self._options = stack, folder, [LEAN_PARENT] if is_lean else []
        self._start()

    def _start(self) -> None:
        stack = self.stack
        command = launch.command(stack, self.folder)
        try:
            # In a session of its own, so that Ctrl-C reaches only the lab. It exits when its stdin closes.
            self.process = subprocess.Popen(
                [*command, "-c", worker_files()["layerlab_worker/process/bootstrap.py"], *self._options],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=launch.environment(stack),
                start_new_session=True,
            )
        except OSError as error:
            raise StackError(f"cannot start {command[0]}: {error.strerror}", stack.name) from None
        self._requests = cast(IO[bytes], self.process.stdin)
        self._replies = cast(IO[bytes], self.process.stdout)
        self._log = b""
        self._log_reader = threading.Thread(target=self._keep_log, daemon=True)
        self._log_reader.start()
        self.is_ready = self.has_waiting_worker = False
        self._send(worker_files())

    def wait_until_ready(self) -> None:
        if self.is_ready:
            return
        limit = threading.Timer(START_SECONDS, self.process.kill)
        limit.start()
        try:
            # A launcher's banner may come first.
            self.is_ready = any(line.rstrip().endswith(b'{"ready": true}') for line in self._replies)
        finally:
            limit.cancel()
        if not self.is_ready:
            raise self._gone("it cannot import torch")

    def ask(self, request: Request) -> Iterator[Reply]:
        """Sends a request to the waiting worker or a fresh one, and yields its replies, up to `waiting` or `ended`.

        If a user or a scheduler kills the parent during a run, the parent is restarted.
        """
        self.wait_until_ready()
        self._send(request)
        self.has_waiting_worker = False
        for line in self._replies:
            if not line.endswith(b"\n"):
                break
            reply: Reply = json.loads(line)
            self.has_waiting_worker = "waiting" in reply
            yield reply
            if self.has_waiting_worker or "ended" in reply:
                return
        error = self._gone("it cannot import torch" if request["do"] == "probe" else "its process was stopped")
        if request["do"] != "run" or not was_killed(self.process.returncode):
            raise error
        sent = abs(self.process.returncode) % 128
        self._start()
        yield {"ended": Ended(code=-sent, phase="set-up", timed_out=False, oom_killed=False, log="")}

    def interrupt(self) -> None:
        """Makes the parent end its worker and exit. Another thread that waits in `ask` then gets a StackError."""
        with contextlib.suppress(OSError):
            self._requests.close()

    def close(self) -> None:
        self.interrupt()
        try:
            self.process.wait(EXIT_SECONDS if self.is_ready else 0.1)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self._replies.close()

    def _send(self, message: object) -> None:
        with contextlib.suppress(BrokenPipeError, ValueError):  # reported later, with the log, when no reply comes
            self._requests.write(json.dumps(message).encode() + b"\n")
            self._requests.flush()

    def _keep_log(self) -> None:
        with cast(IO[bytes], self.process.stderr) as stream:
            for line in iter(lambda: stream.readline(LOG_TAIL_BYTES), b""):
                self._log = (self._log + line)[-LOG_TAIL_BYTES:]

    def _gone(self, what: str) -> StackError:
        self.close()
        self._log_reader.join(1)
        return process_error(self.stack, what, self.process.returncode, self._log.decode(errors="replace"))


def was_killed(code: int) -> bool:
    """Whether a user or a scheduler killed the process. `code` is -signal or, behind a launcher, 128 + signal."""
    return -code in _SENT_BY_SOMEONE or code - 128 in _SENT_BY_SOMEONE


def process_error(stack: Stack, what: str, code: int, log: str) -> StackError:
    """An error that ends with the last line of the process's log. `code` is its exit status, or -signal."""
    ending = f"exit status {code}" if code >= 0 else signal.strsignal(-code) or f"signal {-code}"
    last_words = launch.without_secrets(printable(log), stack).strip().splitlines()[-1:]
    return StackError(": ".join([f"{what} ({ending})", *last_words]), stack.name)
