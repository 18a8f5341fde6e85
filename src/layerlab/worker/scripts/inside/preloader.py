"""Imports a program's libraries once, and forks a process for each later run of the program.

It is started with the program's own command line, and waits inside Python's start-up. So each fork runs the program
just as `python` would. It imports under the tracer, and can reach no file once the tracer has let it go.
"""

from __future__ import annotations

import array  # noqa: F401 (recv_fds imports it, and by then no file can be read)
import contextlib
import ctypes
import gc
import glob
import importlib
import json
import os
import signal
import socket
import struct
import sys
from collections.abc import Callable
from pathlib import Path

from ...process.descendants import PR_SET_NAME, PRELOADER_NAME
from ...protocol import RELEASE_SIGNAL
from ...tracing.seeds import Seeds
from ..journal import Imported, Preloaded
from ..settings import Preload, Settings
from .namespaces import Aliases, namespace_of
from .preloadable import apply, changes, resources
from .process import Process, real_exit

POLL_SECONDS = 0.5  # between looks at whether its owner is alive
_PR_SET_PTRACER = 0x59616D61  # where only a process's ancestors may trace it, this names another
_OF_MOST_RUNS = (".compiling", ".switches", "..calls.checker", "...tracing.observer")  # importing them changes nothing
_THREADS_THAT_SURVIVE = ("jemalloc_bg_thd",)  # pyarrow's allocator does without its thread after a fork


def serve(process: Process, seeds: Seeds, settings_of_run: Callable[[], Settings]) -> Callable[[], None]:
    """Returns only in a forked process, which then has the settings, the variables and the streams of its run.

    Call the result once the observer has started. It leaves things as if the libraries had been imported after that.
    """
    try:
        orders: Preload = process.settings.preload
        first = (os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        given, held = {name: value for name, _, value in first if name}, resources()
        _import_all([Imported(*fields) for fields in orders["imports"]], process.imports.loaded)
        if "torch" not in sys.modules or not resources() <= held:
            raise RuntimeError("torch was not imported, or a library holds what a fork must not inherit")
        for module in _OF_MOST_RUNS:
            importlib.import_module(module, __package__)
        aliases, name = Aliases(), Path("/proc/self/comm").read_bytes().strip()
        gc.collect()  # as the imports would have by now
        seeds.before_forks()
        variables = _serve(_listen_in_new_process(process), orders["owner"])
        ctypes.CDLL(None).prctl(PR_SET_NAME, name)
        apply(changes(given, variables), os.environ)
        importlib.invalidate_caches()
        process.begin(settings_of_run())
        if process.settings.observer == "trace":
            seeds.keep_in_fork()
        else:
            seeds.remove_from_fork()
    except BaseException as error:  # Python must not go on to run the program here
        with contextlib.suppress(OSError):
            os.write(2, repr(error).encode())
        real_exit(1)
    return aliases.follow_replacements


def _import_all(imports: list[Imported], loaded: list[str]) -> None:
    """Each import sees the variables and the path that the program had set, and may load only what it loaded there."""
    expected = set(loaded)
    for imported in imports:
        expected.update(imported.loaded)
        if not imported.can_be_preloaded:
            continue
        variables, path, first = {name: os.environ.get(name) for name in imported.variables}, sys.path[:], len(loaded)
        apply(imported.variables, os.environ)
        sys.path[:] = imported.path
        importlib.import_module(imported.name)
        apply(variables, os.environ)
        sys.path[:] = [*path, *(entry for entry in sys.path if entry not in imported.path)]
        if other := [name for name in loaded[first:] if name not in expected and namespace_of(name)]:
            raise RuntimeError(f"{imported.name} imports {other[0]}, which it did not in the program")


def _listen_in_new_process(process: Process) -> socket.socket:
    """The first process exits, which ends the preloader's own run."""
    listener, (reader, writer) = socket.socket(socket.AF_UNIX), os.pipe()
    listener.bind(address := f"\0layerlab-{os.urandom(16).hex()}")
    listener.listen()
    listener.settimeout(POLL_SECONDS)
    if pid := os.fork():
        os.close(writer)
        os.read(reader, 1)
        # Libraries such as OpenBLAS end their threads at a fork. Any other, such as OpenMP's, would be missed.
        threads = [Path(path).read_text().strip() for path in glob.glob("/proc/self/task/*/comm")]
        if sum(thread not in _THREADS_THAT_SURVIVE for thread in threads) > 1:
            os.kill(pid, signal.SIGKILL)
            raise RuntimeError("a library has started a thread")
        process.journal.add(Preloaded(pid, address))
        real_exit(0)
    os.setsid()
    nothing = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nothing, stream)
    ctypes.CDLL(None).prctl(PR_SET_NAME, PRELOADER_NAME)
    signal.raise_signal(RELEASE_SIGNAL)
    for descriptor in (nothing, reader, writer):
        os.close(descriptor)
    return listener


def _serve(listener: socket.socket, owner: int) -> dict[str, str]:
    """The other side is `_fork_from` in the tracer. Returns a run's variables, in its process."""
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        os.kill(owner, 0)  # it raises once the owner has ended
        try:
            connection = listener.accept()[0]
        except socket.timeout:
            continue
        with connection, connection.makefile("rw") as stream:
            tracer, user, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
            if user != os.geteuid():
                continue
            streams = socket.recv_fds(connection, 1, 3)[1]
            ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(tracer))
            print(os.getpid(), file=stream, flush=True)
            variables = json.loads(stream.readline())
        is_child = os.fork() == 0
        for number, descriptor in enumerate(streams):
            if is_child:
                os.dup2(descriptor, number)
            os.close(descriptor)
        if is_child:
            listener.close()
            os.setsid()
            signal.signal(signal.SIGCHLD, on_child or signal.SIG_DFL)
            return variables
