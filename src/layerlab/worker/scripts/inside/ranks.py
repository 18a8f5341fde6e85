"""Learns a process's rank from its process group, and lets the ranks of a program stop together."""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import sys
import time
from typing import Any

from .. import journal

WAIT_SECONDS = 20  # for a rank that takes no steps, or that needs this one in order to go on
POLL_SECONDS = 0.02


class Ranks:
    """A rank has a file in the run's folder from when it joins a process group until it has written its journal."""

    def __init__(self, to: journal.Journal) -> None:
        self._journal = to

    def watch(self) -> None:
        """Every way of making the default group ends in this function, also those that set no RANK."""
        c10d: Any = sys.modules.get("torch.distributed.distributed_c10d")
        if not (real := getattr(c10d, "_update_default_pg", None)):
            return

        @functools.wraps(real)
        def update(group: Any) -> None:
            real(group)
            if group is not None:
                journal.set_rank(group.rank())
                self._journal.add(journal.identity())
                open(self._file, "w").close()

        c10d._update_default_pg = update

    def leave(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(self._file)

    def wait_for_others(self) -> None:
        deadline, pattern = time.monotonic() + WAIT_SECONDS, os.path.join(glob.escape(self._journal.folder), "*.rank")
        while time.monotonic() < deadline and any(map(_is_alive, glob.glob(pattern))):
            time.sleep(POLL_SECONDS)

    @property
    def _file(self) -> str:
        return os.path.join(self._journal.folder, f"{os.getpid()}.rank")


def _is_alive(file: str) -> bool:
    return os.path.exists(os.path.join("/proc", os.path.basename(file).partition(".")[0]))
