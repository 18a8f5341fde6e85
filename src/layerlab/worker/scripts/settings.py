"""What the launcher tells each process of a program. The lab imports this module, so it must not import torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from ..protocol import TakingTurns


class RecordOptions(TypedDict):
    sync: bool  # wait for the GPU at each call
    max_calls: int | None  # stop the program once a process has made this many layer calls
    layers_only: bool


class CheckOptions(TypedDict):
    check_seconds: float  # calls that first come later than this are not checked
    steps: int  # that the plain run took
    skipped: list[str]  # the ids of the calls whose check crashed in an earlier run
    saving: list[list[Any]]  # the id and the number of earlier runs of each call whose tensors are to be saved
    saved: str  # the folder for saved tensors


class Preload(TypedDict):
    imports: list[Any]  # the fields of each `Imported`
    owner: int  # the process with which the preloader ends


class Settings(NamedTuple):
    observer: str = "plain"  # a key of OBSERVERS in inside/observer.py
    options: Any = None  # that observer's own record
    steps: int | None = None  # stop the program after this many
    timed_model: str | None = None  # see `Steps.chosen`
    switches: Mapping[str, Any] = {}  # see inside/switches.py and inside/compiling.py
    uncompiled: Sequence[int] = ()  # the numbers of the graphs that run eagerly
    deselected: Sequence[str] = ()  # the ids of the tests that pytest leaves out
    exits_quickly: bool = False  # the first process need not finalize its objects, since nothing will read its files
    is_timed: bool = True  # if not, the garbage collector rests during imports
    notes_imports: bool = False  # so that later runs can start with them done
    preload: Any = None  # a `Preload`. The process then runs no program, but forks one for each later run
    turns: TakingTurns | None = None
    folder: str = ""  # for the journals and the other files of this one run; the launcher makes it
