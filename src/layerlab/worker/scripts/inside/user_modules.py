"""Notes the user's own modules that a script imports, which a bundle needs beside it."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

from ...protocol import file_stamp
from ..journal import Journal, Source
from .imports import is_library


def watch(journal: Journal) -> None:
    seen: set[str] = set()

    def on_audit_event(event: str, args: Any) -> None:
        if event == "exec" and (path := getattr(args[0], "co_filename", "<")) not in seen and not is_library(path):
            seen.add(path)
            with contextlib.suppress(OSError):
                journal.add(Source(os.path.abspath(path), file_stamp(path)))

    sys.addaudithook(on_audit_event)
