"""The store as a table."""

import os
from pathlib import Path
from typing import Any

import pandas

from layerlab.errors import LabError
from layerlab.results.records import Result
from layerlab.results.store import Store
from layerlab.worker.protocol import LIBRARIES

_WORDS = ("case", "case_id", "stack", "fingerprint", "run", "purpose", "round", "status", "phase", "checked")
_FIGURES = ("device_time", "host_time", "first_call_time", "build_time", "peak_memory")
_AS_STORED = ("recorded", *_WORDS, "message", "backend", *_FIGURES)
COLUMNS = (*_AS_STORED, "machine", "gpu", *LIBRARIES)


def load_results(folder: str | os.PathLike[str] = "results") -> pandas.DataFrame:
    """A row for each result under the folder, the oldest first. Times are in seconds, and memory in bytes."""
    if not Path(folder).is_dir():
        raise LabError("no such folder of results", str(folder))
    frame = pandas.DataFrame(map(_row, Store(Path(folder)).results()), columns=COLUMNS)
    frame["recorded"] = pandas.to_datetime(frame["recorded"], unit="s", utc=True)
    return frame.astype(dict.fromkeys(_FIGURES, float))


def _row(result: Result) -> dict[str, Any]:
    own = {name: getattr(result, name) for name in _AS_STORED}
    return own | {"machine": str(result.machine), "gpu": result.machine.gpu} | result.versions
