"""Starts a program's later runs from a process that has already imported its libraries.

The first run on a stack always starts cold, and shows how the program ends and what it imports. A warm run counts only
if it ends in the same way. The stack's parent keeps what is known, since each worker lives for one request.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import signal
from collections.abc import Callable
from typing import Any, NamedTuple

from ..process import descendants
from ..protocol import Places, ProgramKeys
from . import causes
from .endings import figures_of
from .journal import CalledCompiled, Imported, Preloaded, TestStarted
from .launching import Command, Run
from .settings import Preload, Settings

MAX_PROGRAMS = 64
MAX_PRELOADERS = 2  # for one stack. Each holds hundreds of megabytes
MAX_COLD_TRIES = 4  # to see a program end in another way again, so that a flaky one is not taken for steady

Launch = Callable[[Command, Places, Settings, float], Run]


class Known(NamedTuple):
    """What the first run of a program showed."""

    imports: list[Any] | None  # None if it must always start cold
    ending: list[Any]
    seconds: float
    has_steps: bool
    preloader: list[Any] | None = None  # the fields of a `Preloaded`


_known: dict[str, Known] = {}  # the program that ran last is last
_owner: list[int] = []


def enable() -> None:
    """Called in a stack's parent, with which its preloaders end."""
    _owner.append(os.getpid())


def remember(key: str, fields: Any) -> None:
    _known.pop(key, None)
    _known[key] = Known(*fields)
    if len(_known) > MAX_PROGRAMS:
        del _known[next(iter(_known))]


class Starter:
    """Starts each run of one program, warm if it can."""

    def __init__(self, launch: Launch, places: Places, keys: ProgramKeys, send: Callable[[Any], object]) -> None:
        self._launch, self._places, self._send = launch, places, send
        given = [keys, places["packages"], sorted(os.environ.items()), sorted(os.sched_getaffinity(0))]
        self._key = hashlib.sha256(json.dumps(given).encode()).hexdigest()
        # A switch is set before the other libraries are imported, which may set it again.
        self._may_be_warm = bool(_owner) and places["protection"] is not None and not keys["switches"]

    def run(self, command: Command, settings: Settings, seconds: float) -> Run:
        known, is_plain = _known.get(self._key), settings.observer == "plain"
        if not self._may_be_warm or command.argv[0] != command.python or (known is None and not is_plain):
            return self._launch(command, self._places, settings, seconds)
        if known is None:
            return self._first_run(command, settings, seconds)
        # A fork maps its libraries' pages again as it first uses them. That would count in a time without steps.
        warm = None if settings.is_timed and not known.has_steps else self._warm_run(command, settings, seconds)
        if warm and not warm.unprotected and (_ending(warm) == known.ending or _lacked_time(warm, known, seconds)):
            return warm
        cold = self._launch(command, self._places, settings, seconds)
        if warm is None:
            return cold
        for _ in range(MAX_COLD_TRIES - 1 if is_plain and not warm.unprotected else 0):
            if _ending(cold) == known.ending:
                cold = self._launch(command, self._places, settings, seconds)
        if is_plain or _ending(cold) != _ending(warm):
            self._give_up()
        return cold

    def _first_run(self, command: Command, settings: Settings, seconds: float) -> Run:
        run = self._launch(command, self._places, settings._replace(notes_imports=True), seconds)
        figures, first = figures_of(run), [log for log in run.logs if log.identity.pid == run.pid]
        # Dynamo may be called without torch.compile, and pytest rewrites and watches imports itself.
        is_special = (figures.graphs and not run.all(CalledCompiled)) or run.all(TestStarted)
        is_sound = run.code >= 0 and not run.timed_out and any(log.identity.has_torch for log in first)
        imports = [record for log in first for record in log.all(Imported)]
        usable = imports if is_sound and not is_special else None
        self._remember(Known(usable, _ending(run), run.seconds, figures.steps > 1))
        return run

    def _warm_run(self, command: Command, settings: Settings, seconds: float) -> Run | None:
        if (known := _known[self._key]).imports is not None and not _is_alive(known):
            known = self._start_preloader(command, known, seconds)
        if not known.preloader:
            return None
        places: Any = self._places
        if known.ending[0]:  # it fails before it exits, so a crash after that would decide nothing
            settings = settings._replace(exits_quickly=True)
        protection = places["protection"] | {"preloader": Preloaded(*known.preloader).address}
        return self._launch(command, places | {"protection": protection}, settings, seconds)

    def _start_preloader(self, command: Command, known: Known, seconds: float) -> Known:
        for other in list(filter(_is_alive, _known.values()))[: 1 - MAX_PRELOADERS or None]:
            _end(other)
        settings = Settings(is_timed=False, preload=Preload(imports=known.imports or [], owner=_owner[0]))
        # Traces need the same order of sets on every stack, and that is fixed when Python starts.
        command = command._replace(env={"PYTHONHASHSEED": "0", **command.env})
        if ready := self._launch(command, self._places, settings, seconds).all(Preloaded):
            return self._remember(known._replace(preloader=list(ready[0])))
        return self._give_up()

    def _give_up(self) -> Known:
        _end(known := _known[self._key])
        return self._remember(known._replace(imports=None, preloader=None))

    def _remember(self, known: Known) -> Known:
        remember(self._key, known)
        self._send({"warm_start": [self._key, known]})
        return known


def _ending(run: Run) -> list[Any]:
    failure = causes.cause_of(run) if run.code else causes.side_failure_of(run)
    has_compiled = bool(run.all(CalledCompiled))  # a library may hold torch.compile from before it was wrapped
    return [run.code, run.timed_out, has_compiled, *((failure.type, failure.line, failure.signal) if failure else ())]


def _lacked_time(run: Run, known: Known, limit: float) -> bool:
    """A cold run would not have ended either, as at the end of a triage's budget."""
    return run.timed_out and limit < known.seconds


def _is_alive(known: Known) -> bool:
    return known.preloader is not None and descendants.is_preloader(known.preloader[0])


def _end(known: Known) -> None:
    if known.preloader and _is_alive(known):
        with contextlib.suppress(ProcessLookupError):
            os.kill(known.preloader[0], signal.SIGKILL)
