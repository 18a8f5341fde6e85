"""The recorder's log: a file per process, with a JSON list on each line. Writes are unbuffered, to survive a crash.

["call", number, {...}] describes a distinct call, before it is first made. ["forward", number] comes before each
such call, ["raised", number] after one that failed, and ["returned"] after one that is known to have finished.
["backward", number, form] comes before its backward pass.
["operator", number] and ["finished"] surround a call of an operator. ["seconds", [...]] is `Stopwatch.totals`.
["unseen", text] and ["others", count] stand for what was not recorded, ["free", {...}] for the free memory,
and ["end"] for a process that exited normally.
"""

from __future__ import annotations

import json
import os
import tempfile
from typing import Any

from ..protocol import STOP_FILE


class Journal:
    def __init__(self, folder: str) -> None:
        self.folder, self._file = folder, -1

    def write(self, *entry: Any) -> None:
        if self._file < 0:
            self._file = tempfile.mkstemp(".journal", dir=self.folder)[0]
        os.write(self._file, json.dumps(entry, default=_number).encode() + b"\n")

    def close(self) -> None:
        if self._file >= 0:
            os.close(self._file)
        self._file = -1

    @property
    def is_stopping(self) -> bool:
        return os.path.exists(os.path.join(self.folder, STOP_FILE))

    def ask_to_stop(self) -> None:
        with open(os.path.join(self.folder, STOP_FILE), "w"):
            pass


def _number(value: Any) -> Any:
    """Converts numpy scalars and tensors, which programs may pass as sizes, for JSON."""
    return value.tolist()
