"""Runs a task's program once under an observer: cold or warm, alone or in turns, and with its progress shown."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from typing import cast

from ..process.descendants import oom_kills
from ..process.progress import Progress
from ..protocol import ACTIVITY_FILE, PACKAGES_VARIABLE, Places, ProgramKeys, Task
from . import stack_commands
from .launching import Command, Run, Unattended, launch
from .settings import Settings
from .turns import Turns
from .warm_starts import Starter

STAGES = {
    "plain": "running it",
    "check": "checking each call",
    "shrink": "shrinking its graph",
    "profile": "timing each call",
    "memory": "measuring each call's memory",
    "summarize": "tracing its values",
    "sketch": "tracing its values",
    "record": "recording its values",
    "replay": "replaying the recorded values",
}
HEARTBEAT_SECONDS = 0.5  # between the messages that keep the parent's own time limit from running out


class Script:
    """Runs a task's program in new processes, as a shell in the stack's environment would."""

    def __init__(self, task: Task, progress: Progress) -> None:
        self.keys, self.places, self.progress = cast(ProgramKeys, task["job"]["keys"]), task["places"], progress
        os.environ[PACKAGES_VARIABLE] = self.places["packages"] or ""  # to tell the user's files from those packages'
        # A launcher of several processes shares out the cores itself, unless the variable is set.
        threads = {"OMP_NUM_THREADS": str(len(os.sched_getaffinity(0)))} if self.keys["gpus"] == 1 else {}
        env = {**threads, **os.environ, "PYTHONFAULTHANDLER": "1"}
        env["PYTHONUNBUFFERED"] = "1"  # or a crash would lose the last lines
        cwd = self.keys["cwd"] or self.places["home"]
        argv, variables = stack_commands.as_started(self.keys["argv"], cwd, sys.executable)
        if self.keys["is_file"] and argv[0] == self.keys["argv"][0]:  # a Python script of any other name
            argv = [sys.executable, *argv]
        if argv[0] in stack_commands.PYTHONS and not variables.keys() & {"PATH", "PYTHONPATH"}:
            argv[0] = sys.executable
        commands = stack_commands.lay_out(self.places, env)
        self.command = Command(argv, env | variables, sys.executable, cwd=cwd, commands=commands)
        self._activity_file = os.path.join(self.places["scratch"], ACTIVITY_FILE)
        self._stage, self._last_heartbeat = "", 0.0
        self._is_disposable = argv[0] == sys.executable and self.places["protection"] is not None
        self._is_timed, self._is_round = bool(task["timer"]), bool(task["timer"]) and not task["check"]
        self.timed_model, self._taking_turns = task.get("timed_model"), task.get("turns")
        self._turns = Turns(self._taking_turns["folder"], self.places["scratch"]) if self._taking_turns else None
        if self._turns:
            progress.clock = self._turns.clock
        self._starter = Starter(self._launch, self.places, self.keys, progress.send)

    def run(self, seconds: float, settings: Settings) -> Run:
        """The case gives the switches, and the limit on steps unless `settings` has one."""
        steps, deselected = settings.steps or self.keys["steps"], self.keys["deselected"]
        settings = settings._replace(steps=steps, switches=self.keys["switches"], deselected=deselected)
        settings = settings._replace(timed_model=self.timed_model)
        decides_status = settings.observer == "plain" and not self._is_round  # a program may crash as it exits
        is_timed = self._is_timed and settings.observer != "check"
        settings = settings._replace(exits_quickly=self._is_disposable and not decides_status, is_timed=is_timed)
        return self._starter.run(self.command, settings, seconds)

    def _launch(self, command: Command, places: Places, settings: Settings, seconds: float) -> Run:
        open(self._activity_file, "w").close()
        unattended = Unattended(seconds, self._heartbeat, self.keys["measure"], self.progress.clock)
        # Only a warm run pauses. If that makes it end in another way, a cold one takes its place.
        is_warm = bool(places["protection"] and places["protection"]["preloader"])
        if is_warm and settings.observer == "plain" and not self.keys["measure"]:
            settings = settings._replace(turns=self._taking_turns)
        with contextlib.ExitStack() as held:
            if self._turns:
                self._stage = "waiting for the other stack"
                self._turns.wait(self._heartbeat)
                if settings.preload:
                    held.enter_context(self._turns.aside(self._is_timed, self._heartbeat))
            self._stage, kills = _stage_of(settings), oom_kills()
            run = launch(command, places, settings, unattended)
        run.is_warm = is_warm
        run.oom_killed = run.code == -signal.SIGKILL and not run.timed_out and oom_kills() > kills
        return run

    def _heartbeat(self) -> None:
        if time.monotonic() > self._last_heartbeat + min(HEARTBEAT_SECONDS, self.progress.time_limit / 4):
            self._last_heartbeat = time.monotonic()
            with open(self._activity_file, errors="replace") as file:
                self.progress.show(", ".join(filter(None, [self._stage, file.read().strip()])))


def _stage_of(settings: Settings) -> str:
    if settings.preload:
        return "importing its libraries"
    if settings.observer == "trace":
        return "measuring the noise" if settings.options["jitter"] else STAGES.get(settings.options["mode"], "tracing")
    return STAGES[settings.observer]
