"""Runs a command with its changes to files kept apart, and ends as it does. `Protection` has its options."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import signal
import sys
import time
from collections.abc import Callable
from typing import NoReturn

from ..process import descendants
from ..protocol import CHANGED_LIBRARY_FILE, CHANGES_FILE, RELEASE_SIGNAL, Protected, Protection
from . import ptrace, shared, syscalls
from .redirecting import Redirector
from .shadows import shadow_in
from .view import View

MIN_REPORTED_BYTES = 2**28  # of a file that had to be copied
POLL_SECONDS = 200e-6
_ALL_THREADS = 0x40000000  # __WALL
_PYTHONS_OWN = os.path.realpath(os.path.dirname(os.__file__))
_STOPPING = (signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU)


class _Stopped(BaseException):
    """SIGTERM, which ends the program at once."""


def main() -> NoReturn:
    options: Protection = json.loads(sys.argv[1])
    report, code = Protected(pid=0, failure=None, copied={}, failed=[]), -signal.SIGKILL
    try:
        with contextlib.ExitStack() as cleanup:
            view = _view(options, cleanup)
            cleanup.callback(_end_all, threads := dict[int, ptrace.Thread]())
            cleanup.callback(signal.signal, signal.SIGTERM, signal.SIG_IGN)
            cleanup.callback(lambda: report["copied"].update(_large(view.copied)))
            redirector = Redirector(view, _note_changes_in(os.path.dirname(options["report"])))
            address = options["preloader"]
            report["pid"] = _fork_from(address, threads, redirector) if address else _start(sys.argv[2:], threads)
            code = _trace(report["pid"], threads, redirector, report["failed"])
    except _Stopped:
        pass
    except Exception as error:
        is_refusal = isinstance(error, (OSError, RuntimeError))
        report["failure"] = str(error) if is_refusal else f"layerlab's tracer failed with {error!r}"
    with open(options["report"], "w") as file:
        json.dump(report, file)
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)


def _view(options: Protection, cleanup: contextlib.ExitStack) -> View:
    if os.uname().machine != "x86_64":
        raise RuntimeError(f"that needs an x86-64 processor, not {os.uname().machine}")
    shadows = {"/": cleanup.enter_context(shadow_in(options["shadows"]))}
    if os.access(shared.SHARED_MEMORY, os.W_OK) and not os.path.islink(shared.SHARED_MEMORY):
        shadows[shared.SHARED_MEMORY] = cleanup.enter_context(shadow_in(shared.SHARED_MEMORY))  # so that it stays fast
    view = View(shadows, shared.sharing(options["own"], options["libraries"], options["homes"]))
    view.lab_folders = list(map(os.path.realpath, [*options["own"], *map(os.path.dirname, shadows.values())]))
    for path in (*view.lab_folders, *(shared.lab_results(options["results"]) if options["results"] else ())):
        view.hide(path)
    return view


def _note_changes_in(scratch: str) -> Callable[[str], None]:
    """The program's processes read these notes, to know how its imports may be sped up."""
    changes = os.open(os.path.join(scratch, CHANGES_FILE), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)

    def note(path: str) -> None:
        if "/__pycache__" not in path:
            os.write(changes, b".")
        if "-packages/" in path or path.startswith(_PYTHONS_OWN):
            open(os.path.join(scratch, CHANGED_LIBRARY_FILE), "w").close()

    return note


def _start(command: list[str], threads: dict[int, ptrace.Thread]) -> int:
    """Returns the program's process id. The program is not started unless it is traced and filtered."""
    (start_reader, start_writer), (error_reader, error_writer) = os.pipe(), os.pipe()
    if (pid := os.fork()) == 0:
        try:
            os.close(start_writer)
            syscalls.install_filter()
            os.close(error_writer)
            error_writer = 2
            if os.read(start_reader, 1):
                for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
                    signal.signal(number, signal.SIG_DFL)
                os.execvp(command[0], command)
        except OSError as error:
            os.write(error_writer, f"{error}\n".encode())
        finally:
            os._exit(127)
    threads[pid] = ptrace.Thread(pid)
    os.close(error_writer)
    if refusal := os.read(error_reader, 1000):
        raise RuntimeError(refusal.decode().strip())
    _seize(pid)
    os.write(start_writer, b"1")
    return pid


def _fork_from(address: str, threads: dict[int, ptrace.Thread], redirector: Redirector) -> int:
    """Has a preloader fork the program. It is traced only while it forks, so the program is traced from its start."""
    import socket

    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
        connection.connect(address)
        socket.send_fds(connection, [b"1"], [0, 1, 2])
        if not (line := stream.readline()):
            raise RuntimeError("the preloader has ended")
        _seize(pid := int(line))
        threads[pid] = ptrace.Thread(pid)
        print(json.dumps(dict(os.environ)), file=stream, flush=True)
    while (status := os.waitpid(pid, _ALL_THREADS)[1]) >> 16 != ptrace.EVENT_FORK:
        if not os.WIFSTOPPED(status):
            raise RuntimeError("the preloader has ended")
        _resume(pid, status, threads, redirector)
    child = ptrace.forked_by(pid)
    threads[child] = ptrace.Thread(child)
    _release(pid, threads)
    return child


def _release(pid: int, threads: dict[int, ptrace.Thread]) -> None:
    """Its filter stays, so from now on each of its calls that names a file fails."""
    threads.pop(pid).close()
    ptrace.request(ptrace.DETACH, pid)


def _seize(pid: int) -> None:
    ptrace.request(ptrace.SEIZE, pid, ptrace.OPTIONS)
    os.close(os.open(f"/proc/{pid}/mem", os.O_RDWR))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the program too, which decides
    signal.signal(signal.SIGTERM, _stop)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


def _trace(first: int, threads: dict[int, ptrace.Thread], redirector: Redirector, failed: list[tuple[int, int]]) -> int:
    """Returns the first process's exit status, or minus its signal."""
    while True:
        pid, status = _next_event()
        if (status >> 16 == ptrace.EVENT_EXEC or not os.WIFSTOPPED(status)) and pid in threads:
            threads.pop(pid).close()
        if not os.WIFSTOPPED(status):
            if pid == first:
                return os.waitstatus_to_exitcode(status)
            if status:
                failed.append((pid, os.waitstatus_to_exitcode(status)))
            continue
        _resume(pid, status, threads, redirector)


def _resume(pid: int, status: int, threads: dict[int, ptrace.Thread], redirector: Redirector) -> None:
    thread = threads.get(pid) or threads.setdefault(pid, ptrace.Thread(pid))
    event, number = status >> 16, os.WSTOPSIG(status)
    try:
        if event == ptrace.EVENT_SECCOMP:
            redirector.handle(thread)
        elif number == ptrace.SYSCALL_STOP:
            redirector.end_call(thread)
        elif event == ptrace.EVENT_STOP and number in _STOPPING:
            ptrace.request(ptrace.LISTEN, pid)
        elif number == RELEASE_SIGNAL and descendants.is_preloader(pid):
            _release(pid, threads)
        else:
            ptrace.request(ptrace.CONT, pid, 0 if event else number)
    except ProcessLookupError:  # it was killed meanwhile
        return


def _next_event() -> tuple[int, int]:
    """Calls come in bursts, as in an import, and waking a core that has gone idle takes longer than handling one."""
    end = time.perf_counter() + POLL_SECONDS
    while time.perf_counter() < end:
        if (event := os.waitpid(-1, _ALL_THREADS | os.WNOHANG))[0]:
            return event
        os.sched_yield()
    return os.waitpid(-1, _ALL_THREADS)


def _end_all(threads: dict[int, ptrace.Thread]) -> None:
    waiting = list(threads)
    with contextlib.suppress(ChildProcessError):
        while True:
            for pid in waiting:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            pid, status = os.waitpid(-1, _ALL_THREADS)
            waiting = [pid] if os.WIFSTOPPED(status) else []


def _stop(*_: object) -> NoReturn:
    raise _Stopped


def _large(sizes: dict[str, int]) -> dict[str, int]:
    return {path: size for path, size in sizes.items() if size >= MIN_REPORTED_BYTES}
