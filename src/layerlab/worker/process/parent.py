"""The parent process: it imports torch once, never initializes CUDA, and forks a worker for each request."""

from __future__ import annotations

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import json
import os
import resource
import select
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import IO, Any, NoReturn

from .. import libraries
from ..kinds import measure_of
from ..protocol import LEAN_PARENT, Ended, Phase, Request
from ..scripts import warm_starts
from . import descendants

LOG_TAIL_BYTES = 4000

# torch imports these at the first backward pass or profile, which would cost every worker seconds.
LATE_IMPORTS = ("torch._dynamo", "torch._inductor.config", "torch.fx.experimental.symbolic_shapes")


def main(replies: IO[str]) -> None:
    """`replies` is the original standard output; whatever libraries print goes to standard error."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    libraries.preload_cudnn()
    from .. import serve

    if is_lean := LEAN_PARENT in sys.argv:
        _import_for_workers(lambda: measure_of("script"))
    else:
        _import_for_workers(import_ahead)
    descendants.adopt_orphans()
    warm_starts.enable()

    def send(reply: dict[str, Any]) -> None:
        replies.write(json.dumps(reply) + "\n")
        replies.flush()

    send({"ready": True})
    worker = None
    for line in sys.stdin:
        if worker and worker.is_waiting:
            worker.pass_on(line)
        else:
            request = json.loads(line)
            if is_lean and serve.runs_in_the_worker(request):
                _import_for_workers(import_ahead)
                is_lean = False
            elif is_lean and request["do"] == "probe":
                _import_for_workers(lambda: importlib.import_module("torch"))
            worker = _Worker(request, serve.serve, replies)
        if ended := worker.supervise(send):
            send({"ended": ended})
    descendants.end_all(preloaders_too=True)
    os._exit(0)  # tearing torch down takes half a second


def _import_for_workers(imports: Callable[[], object]) -> None:
    gc.disable()  # the imports leave little garbage, and looking for it slows them
    imports()
    gc.freeze()  # otherwise garbage collection would touch, and so copy, the parent's heap in every worker
    gc.enable()
    descendants.remove_openmp_file(os.getpid())


def import_ahead() -> None:
    measure_of("layers")
    with _gpus_uncounted():
        for name in LATE_IMPORTS:
            with contextlib.suppress(Exception):  # a release may lack the module or one of its dependencies
                importlib.import_module(name)


@contextlib.contextmanager
def _gpus_uncounted() -> Iterator[None]:
    """Hides the GPUs while Dynamo is imported, and then clears torch's cached device count.

    torch 2.3 counts the GPUs during that import and caches the count, though each worker sees only one GPU.
    Counting MIG instances also initializes CUDA, which a forked worker then cannot use.
    """
    forget = getattr(importlib.import_module("torch.cuda").device_count, "cache_clear", None)
    if forget is None:
        yield
        return
    hidden = {"CUDA_VISIBLE_DEVICES": "", "PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
    before = {name: os.environ[name] for name in hidden if name in os.environ}
    os.environ.update(hidden)
    yield
    for name in hidden:
        del os.environ[name]
    os.environ.update(before)
    forget()


class _Worker:
    def __init__(self, request: Request, serve: Callable[..., None], replies: IO[str]) -> None:
        self.timeout = request["timeout"]
        self.phase: Phase = "set-up"
        self.log, self.log_bytes = bytearray(), request.get("log_bytes", LOG_TAIL_BYTES)
        self.oom_kills = descendants.oom_kills()
        self.reply_pipe, reply_fd = os.pipe()
        self.log_pipe, log_fd = os.pipe()
        request_fd, self.request_pipe = os.pipe()
        self.is_waiting = False
        parent = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            os.close(replies.fileno())
            _work(request, serve, request_fd, reply_fd, log_fd, parent)
        for end in (request_fd, reply_fd, log_fd):
            os.close(end)
        os.set_blocking(self.log_pipe, False)

    def pass_on(self, request: str) -> None:
        self.is_waiting, self.timeout = False, json.loads(request)["timeout"]
        with contextlib.suppress(BrokenPipeError), open(self.request_pipe, "w", closefd=False) as pipe:
            pipe.write(request)  # if the worker has died meanwhile, `supervise` says how

    def supervise(self, send: Callable[[dict[str, Any]], None]) -> Ended | None:
        """Returns how the worker ended, or None if it is waiting for more tasks."""
        timed_out = not self._relay(send)
        if self.is_waiting:
            return None
        if timed_out:
            os.kill(self.pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        descendants.end_all()
        descendants.remove_openmp_file(self.pid)
        self._read_log()
        for end in (self.request_pipe, self.reply_pipe, self.log_pipe):
            os.close(end)
        return {
            "code": code,
            "phase": self.phase,
            "timed_out": timed_out,
            "oom_killed": code == -signal.SIGKILL and descendants.oom_kills() > self.oom_kills,
            "log": self._take_log(),
        }

    def _relay(self, send: Callable[[dict[str, Any]], None]) -> bool:
        """Relays the worker's replies. Returns True when it exits or waits, or False when a phase times out."""
        pending = b""
        watched = [sys.stdin.fileno(), self.log_pipe, self.reply_pipe]
        deadline = time.monotonic() + self.timeout
        while (left := deadline - time.monotonic()) > 0:
            ready = select.select(watched, [], [], left)[0]
            if sys.stdin.fileno() in ready:  # the lab never writes during a request, so this is end of file
                descendants.end_all(preloaders_too=True)
                os._exit(0)
            if self.log_pipe in ready and not self._read_log():
                watched.remove(self.log_pipe)
            if self.reply_pipe in ready:
                if not (chunk := os.read(self.reply_pipe, 2**16)):
                    return True
                *lines, pending = (pending + chunk).split(b"\n")
                for reply in map(json.loads, lines):
                    deadline = time.monotonic() + self.timeout
                    self.phase = "set-up" if "outcome" in reply else reply.get("phase", self.phase)
                    if "warm_start" in reply:
                        warm_starts.remember(*reply["warm_start"])
                    elif "phase" not in reply:
                        send({**reply, "log": self._take_log()})
                    if "waiting" in reply:
                        self.is_waiting = True
                        return True
        return False

    def _read_log(self) -> bool:
        """Keeps the tail of what the worker printed, and returns False at end of file."""
        try:
            chunk = os.read(self.log_pipe, 2**20)
        except BlockingIOError:
            return True
        self.log += chunk
        del self.log[: -self.log_bytes]
        return bool(chunk)

    def _take_log(self) -> str:
        log, self.log = self.log, bytearray()
        return log.decode(errors="replace")


def _work(
    request: Request, serve: Callable[..., None], request_fd: int, reply_fd: int, log_fd: int, parent: int
) -> NoReturn:
    """Runs the request in the forked child. It ends with os._exit, as a corrupt CUDA context's destructors can hang."""
    try:
        _die_with(parent)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log_fd, 1)
        os.dup2(log_fd, 2)
        faulthandler.enable(all_threads=False)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # otherwise Ctrl-C would look like a failure of the case
        stream = os.fdopen(reply_fd, "w", buffering=1)
        serve(request, lambda reply: stream.write(json.dumps(reply) + "\n"), map(json.loads, os.fdopen(request_fd)))
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _die_with(parent: int) -> None:
    ctypes.CDLL(None).prctl(descendants.PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)
