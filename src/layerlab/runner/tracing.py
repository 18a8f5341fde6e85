"""A traced run of a program, as the lab gets it from a worker, and the folder that holds a recording."""

import contextlib
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from layerlab.util.files import keep_out_of_git
from layerlab.util.folder import Folder
from layerlab.worker.tracing.records import Point, Traced


@dataclass(frozen=True)
class Trace:
    points: list[Point] = field(default_factory=list)  # in the order in which each process computed them
    processes: list[Traced] = field(default_factory=list)
    failure: str | None = None  # how the run failed. The points before that still count
    is_saved: bool = False  # it comes from a baseline, so its stack cannot be asked for a recording

    @classmethod
    def of(cls, outcome: dict[str, Any]) -> "Trace":
        points, processes = outcome.get("points", ()), outcome.get("processes", ())
        failure = None if outcome["status"] == "pass" else outcome["message"].partition("\n")[0]
        return cls([Point(*fields) for fields in points], [Traced(*fields) for fields in processes], failure)

    @cached_property
    def by_key(self) -> dict[tuple[str, int], Point]:
        return {(point.address, point.call): point for point in self.points}

    @property
    def steps(self) -> int:
        return max((process.steps for process in self.processes), default=0)

    @property
    def is_whole(self) -> bool:
        return all(process.is_whole for process in self.processes)


@contextlib.contextmanager
def recording_folder(folder: Folder) -> Iterator[str]:
    """A recording holds the user's data and weights, so only the user can read it, and it is deleted after use."""
    home, prefix = (folder.build / "scripts").absolute(), f"recording-{socket.gethostname()}-"
    keep_out_of_git(home)
    for left in home.glob(f"{prefix}*-*"):  # by a lab that was killed
        if not Path("/proc", left.name.removeprefix(prefix).partition("-")[0]).exists():
            shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f"{prefix}{os.getpid()}-", dir=home, ignore_cleanup_errors=True) as path:
        yield path
