"""Runs a command once, with the start-up hook in each of its Python processes. Nothing is installed.

The lab imports this module, so it must not import torch.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..process import descendants
from ..protocol import (
    CURRENT_TEST,
    ORDERS_VARIABLE,
    PACKAGES_VARIABLE,
    STOP_FILE,
    UNDER_PYTHON_VARIABLE,
    Places,
    protected_command,
    take_protection_report,
)
from ..uploads import without_uploads
from . import hangs, shells
from .journal import PROCESS, Failure, ProcessLog, R, Started, TestStarted, read_all
from .output import Output
from .settings import Settings

POLL_SECONDS = 0.05
EXIT_SECONDS = 5  # how long a program in the terminal gets to exit after each request to stop


class NoSuchProgram(OSError):
    pass


class Command(NamedTuple):
    argv: Sequence[str]
    env: Mapping[str, str]
    python: str | None = None  # the stack's interpreter, whose folder comes first on the PATH
    wrapper: Sequence[str] = ()  # the words that enter the stack's container. They must pass on `hook_variables`
    cwd: str | None = None
    commands: Sequence[str] = ()  # folders that come before the interpreter's on the PATH


class Unattended(NamedTuple):
    """Runs the program without input or a terminal. Every child of the calling process is killed afterwards."""

    seconds: float  # the time limit
    on_poll: Callable[[], None]  # called every `POLL_SECONDS` or sooner
    pattern: str | None = None  # matches the times that the program prints
    clock: Callable[[], float] = time.monotonic  # for the time limit


@dataclass(eq=False)
class Run:
    folder: str  # holds the journals, and whatever the observer wrote
    code: int = 0  # the exit status, or minus the signal
    pid: int = 0  # of the first process
    was_stopped: bool = False  # by a limit on steps or calls, or by Ctrl-C
    timed_out: bool = False
    oom_killed: bool = False
    is_warm: bool = False  # a preloader forked it
    seconds: float = 0.0  # that an unattended program took
    stacks: dict[int, str] = field(default_factory=dict)  # of each Python process, after a time-out
    output: str = ""  # the end of what an unattended program printed
    printed_times: list[float] = field(default_factory=list)  # what the pattern matched, in seconds
    logs: list[ProcessLog] = field(default_factory=list)
    unprotected: str | None = None  # why the user's files could not be protected
    copied: dict[str, int] = field(default_factory=dict)  # see `Protected`
    failed_commands: list[shells.FailedCommand] = field(default_factory=list)

    def all(self, kind: type[R]) -> list[R]:
        """Returns the records of one type from all processes."""
        return [record for log in self.logs for record in log.all(kind)]


def launch(command: Command, places: Places, settings: Settings, unattended: Unattended | None = None) -> Run:
    """Raises OSError if the command cannot be started. By default it runs in the terminal, where Ctrl-C reaches it."""
    run, env = Run(tempfile.mkdtemp(dir=places["scratch"])), _environment(command, places)
    with open(env[ORDERS_VARIABLE], "w") as file:
        json.dump(settings._replace(folder=run.folder), file)
    program = os.path.join(command.cwd or "", command.argv[0]) if os.sep in command.argv[0] else command.argv[0]
    if not command.wrapper and not shutil.which(program, path=env.get("PATH")):  # the tracer would only exit with 127
        raise NoSuchProgram(errno.ENOENT, "no such program", program)
    tracer, stop = protected_command(command.python or sys.executable, places), os.path.join(run.folder, STOP_FILE)
    streams: dict[str, Any] = {}
    if unattended:
        descendants.adopt_orphans()
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(
        [*command.wrapper, *tracer, *command.argv],
        cwd=command.cwd,
        env=env | shells.variables(run.folder),
        start_new_session=bool(unattended),
        preexec_fn=lambda: ctypes.CDLL(None).prctl(descendants.PR_SET_PDEATHSIG, signal.SIGKILL),
        **streams,
    ) as process:
        if unattended:
            _wait_unattended(process, stop, unattended, bool(tracer), run)
        else:
            _wait_in_terminal(process, stop)
    descendants.remove_openmp_file(process.pid)
    run.was_stopped = os.path.exists(stop)
    run.code, run.pid, run.logs = 0 if run.was_stopped else process.returncode, process.pid, read_all(run.folder)
    # Without the tracer, a process's status is known only if an exception ended it.
    statuses = {log.identity.pid: 1 for log in run.logs if any(ended.who == PROCESS for ended in log.all(Failure))}
    if report := take_protection_report(places):
        run.pid, run.unprotected, run.copied = report["pid"], report["failure"], report["copied"]
        statuses = dict(report["failed"])
    statuses.pop(run.pid, None)
    started = [(log.identity.pid, record) for log in run.logs for record in log.all(Started)]
    run.failed_commands += shells.failed(started, statuses)
    if not any(log.all(TestStarted) for log in run.logs if log.identity.pid == run.pid):  # a test may expect it
        run.failed_commands += shells.not_started(command.argv, command.cwd or "", run.folder, run.output)
    return run


def hook_variables(places: Places, env: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that make a Python process run inside/startup.py."""
    return {
        "PYTHONPATH": os.pathsep.join(filter(None, [places["worker"], places["packages"], env.get("PYTHONPATH")])),
        PACKAGES_VARIABLE: places["packages"] or "",
        ORDERS_VARIABLE: os.path.join(places["scratch"], "settings.json"),
    }


def _environment(command: Command, places: Places) -> dict[str, str]:
    given = without_uploads(command.env) if places["protection"] else command.env
    env = {**given, **hook_variables(places, command.env)}
    env.pop(CURRENT_TEST, None)  # layerlab itself may be called from a test, and the program is no part of that
    env.pop(UNDER_PYTHON_VARIABLE, None)
    if command.python:
        env["PATH"] = os.pathsep.join(
            filter(None, [*command.commands, os.path.dirname(command.python), env.get("PATH")])
        )
    return env


def _wait_in_terminal(process: subprocess.Popen[bytes], stop: str) -> None:
    try:
        while process.poll() is None and not os.path.exists(stop):
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        open(stop, "w").close()
    for end in (process.terminate, process.kill):
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(EXIT_SECONDS)
        end()  # this does nothing once the process has exited


def _wait_unattended(process: Any, stop: str, unattended: Unattended, is_traced: bool, run: Run) -> None:
    output, began = Output(process.stdout.fileno(), unattended.pattern), unattended.clock()
    while process.poll() is None and not os.path.exists(stop) and not run.timed_out:
        output.read(POLL_SECONDS)
        run.seconds = unattended.clock() - began
        run.timed_out = run.seconds > unattended.seconds
        unattended.on_poll()
    if run.timed_out:
        run.stacks = hangs.dump_stacks(run.folder)
    if is_traced:
        process.terminate()
        while process.poll() is None:  # the tracer may take a while to remove large copies
            output.read(POLL_SECONDS)
            unattended.on_poll()
    with contextlib.suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    descendants.end_all()
    run.output, run.printed_times = output.rest(), output.times
    run.output += "".join(f"\nProcess {pid}, when the time ran out:\n{dump}" for pid, dump in run.stacks.items())
