"""Notes the user's own modules that a script imports, which a bundle needs beside it."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

from ...protocol import file_stamp
from ...watching.journal import Journal
from .imports import is_library


def watch(journal: Journal) -> None:
    seen: set[str] = set()

    def hear(event: str, args: Any) -> None:
        if event == "exec" and (path := getattr(args[0], "co_filename", "<")) not in seen and not is_library(path):
            seen.add(path)
            with contextlib.suppress(OSError):
                journal.write("source", os.path.abspath(path), file_stamp(path))

    sys.addaudithook(hear)
