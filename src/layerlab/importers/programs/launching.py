"""Runs a user's program with the recorder in each of its Python processes, and makes a suite of its calls."""

import os
import signal
from collections.abc import Sequence
from dataclasses import dataclass

from layerlab.importers.draft import Draft
from layerlab.importers.programs.to_suite import MAX_SHAPES, Ending, to_draft
from layerlab.runner import protection
from layerlab.stacks import build, launch, swaps
from layerlab.stacks.model import Stack
from layerlab.util.errors import LabError
from layerlab.util.folder import Folder
from layerlab.worker.protocol import Places, why_unprotected
from layerlab.worker.scripts import launching, stack_commands
from layerlab.worker.scripts.journal import RecordingEnded
from layerlab.worker.scripts.settings import RecordOptions, Settings


@dataclass(frozen=True)
class Limits:
    max_calls: int | None = None  # in each process
    max_shapes: int = MAX_SHAPES
    sync: bool = False
    layers_only: bool = False
    in_place: bool = False


def record_program(
    argv: Sequence[str], stack: Stack | None, folder: Folder, description: str, limits: Limits
) -> tuple[Draft, Ending]:
    """Runs a command, and returns the draft of its suite and how the program ended."""
    options = RecordOptions(sync=limits.sync, max_calls=limits.max_calls, layers_only=limits.layers_only)
    with protection.places(folder, limits.in_place) as places:
        command = _in_stack(argv, stack, folder, places) if stack else launching.Command(argv, os.environ)
        try:
            run = launching.launch(command, places, Settings("record", options))
        except OSError as error:
            raise LabError(f"cannot start {command.argv[0]}: {error.strerror}") from None
    if run.unprotected:
        raise LabError(why_unprotected(run.unprotected))
    if run.code:
        death = f"exited with status {run.code}" if run.code > 0 else f"died of {signal.Signals(-run.code).name}"
        ending = Ending(death, limits.sync)
    elif any(log.calls or log.all(RecordingEnded) for log in run.logs):
        ending = Ending(was_stopped=run.was_stopped)
    else:
        raise LabError(
            "nothing was recorded. The program must import torch, in a Python that reads PYTHONPATH (no -I or -E) "
            f"and can see {folder.build}"
        )
    return to_draft(run.logs, description, ending, limits.max_shapes), ending


def is_script(argv: Sequence[str]) -> bool:
    return argv[0].lower().endswith(".py")


def _in_stack(argv: Sequence[str], stack: Stack, folder: Folder, places: Places) -> launching.Command:
    """The program is started as `run` starts it, and may also begin with Python's flags."""
    build.build(stack, folder)
    threads = {name: value for name, value in os.environ.items() if name.endswith("_NUM_THREADS")}
    env = threads | launch.environment(stack)
    *wrapper, python = launch.command(
        swaps.with_variables(stack, launching.hook_variables(places, env), folder), folder
    )
    argv, variables = stack_commands.as_started([python, *argv] if argv[0].startswith("-") else argv, "", python)
    return launching.Command(argv, env | variables, python, wrapper)
