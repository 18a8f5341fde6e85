"""Runs a user's program with the recorder in each of its Python processes. Nothing is installed."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from layerlab.importers.draft import Draft
from layerlab.importers.programs import journals
from layerlab.importers.programs.to_suite import MAX_SHAPES, Ending, to_draft
from layerlab.runner import protection
from layerlab.stacks import build, launch, swaps
from layerlab.stacks.model import Stack
from layerlab.util.child_processes import die_with_parent
from layerlab.util.errors import LabError
from layerlab.util.folder import Folder
from layerlab.util.worker_source import lay_out
from layerlab.worker.protocol import NO_UPLOADS, protected_command, take_protection_report, why_unprotected

POLL_SECONDS = 0.1
EXIT_SECONDS = 5  # how long a program gets to exit after each request to stop


@dataclass(frozen=True)
class Limits:
    max_calls: int | None = None  # in each process
    max_shapes: int = MAX_SHAPES
    sync: bool = False
    layers_only: bool = False
    in_place: bool = False


def record_program(
    command: Sequence[str], stack: Stack | None, folder: Folder, description: str, limits: Limits
) -> tuple[Draft, Ending]:
    """Runs a command, and returns the draft of its suite and how the program ended.

    With a stack, a script or Python flags are passed to the stack's Python. Any other command gets that Python on its
    PATH.
    """
    with protection.places(folder, limits.in_place) as places:
        place = Path(name := places["scratch"])
        _lay_out(place, limits)
        if stack:
            build.build(stack, folder)
        env = launch.environment(stack) if stack else dict(os.environ)
        path = {"PYTHONPATH": os.pathsep.join(filter(None, [name, env.get("PYTHONPATH")]))}
        launcher, python = list[str](), sys.executable
        if stack:
            *launcher, python = launch.command(swaps.with_variables(stack, path, folder), folder)
            command = [*[python] * (is_script(command) or command[0].startswith("-")), *command]
            env["PATH"] = os.pathsep.join(filter(None, [os.path.dirname(python), env.get("PATH")]))
        threads = {key: value for key, value in os.environ.items() if key.endswith("_NUM_THREADS")}
        tracer, quiet = protected_command(python, places), {} if limits.in_place else NO_UPLOADS
        if not launcher and not shutil.which(command[0], path=env.get("PATH")):
            raise LabError(f"cannot start {command[0]}: no such program")
        ending = _run([*launcher, *tracer, *command], threads | env | path | quiet, place, limits)
        if (report := take_protection_report(places)) and report["failure"]:
            raise LabError(why_unprotected(report["failure"]))
        found = journals.read_all(place)
    if not found and not ending.death:
        raise LabError(
            "nothing was recorded. The program must import torch, in a Python that reads PYTHONPATH (no -I or -E) "
            f"and can see {folder.build}"
        )
    return to_draft(found, description, ending, limits.max_shapes), ending


def is_script(command: Sequence[str]) -> bool:
    return command[0].lower().endswith(".py")


def _lay_out(place: Path, limits: Limits) -> None:
    arguments = str(place), limits.sync, limits.max_calls, not limits.layers_only
    start = f"from layerlab_worker.watching.startup import install\n\ninstall{arguments!r}\n"
    lay_out(place, start)


def _run(command: Sequence[str], env: dict[str, str], place: Path, limits: Limits) -> Ending:
    """Runs the program attached to the terminal, so that Ctrl-C reaches it as usual."""
    try:
        process = subprocess.Popen(command, env=env, preexec_fn=die_with_parent)
    except OSError as error:
        raise LabError(f"cannot start {command[0]}: {error.strerror}") from None
    stop = place / journals.STOP_FILE
    try:
        while process.poll() is None and not stop.exists():
            time.sleep(POLL_SECONDS)
    except KeyboardInterrupt:
        stop.touch()
    for end in (process.terminate, process.kill, process.wait):
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(EXIT_SECONDS)
            break
        end()
    code = process.returncode
    if stop.exists() or code == 0:
        return Ending(was_stopped=stop.exists())
    return Ending(f"exited with status {code}" if code > 0 else f"died of {signal.Signals(-code).name}", limits.sync)
