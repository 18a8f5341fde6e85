"""Notes the user's own modules that a program imports, which a bundle needs beside it."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any

from ...protocol import file_stamp
from ..journal import Journal, Source
from .imports import is_library
from .namespaces import file_of


class UserModules:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._seen = journal, set[str]()

    def note_loaded(self) -> None:
        for path in filter(None, map(file_of, list(sys.modules))):
            self._note(path)

    def watch(self) -> None:
        """Notes each file as it is run, which survives a crash. It slows Python down, so a timed run does without."""

        def on_audit_event(event: str, args: Any) -> None:
            if event == "exec":
                self._note(getattr(args[0], "co_filename", None))

        sys.addaudithook(on_audit_event)

    def _note(self, path: object) -> None:
        if isinstance(path, str) and path not in self._seen and not is_library(path):
            self._seen.add(path)
            with contextlib.suppress(OSError):
                self._journal.add(Source(os.path.abspath(path), file_stamp(path)))
