"""The recorder as a context manager, for a program that has layerlab installed beside torch."""

import contextlib
import importlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from layerlab.importers.programs.to_suite import MAX_SHAPES, Ending, to_draft
from layerlab.util.errors import LabError
from layerlab.worker.scripts import journal
from layerlab.worker.scripts.settings import RecordOptions, Settings


@contextlib.contextmanager
def record(
    path: str | os.PathLike[str], sync: bool = False, max_shapes: int = MAX_SHAPES, layers_only: bool = False
) -> Iterator[None]:
    """Records the calls made inside the `with` block to a suite file, even if the process dies there."""
    # Imported by name, because the recorder needs torch, which the rest of the lab must not import.
    recorder = importlib.import_module("layerlab.worker.scripts.calls.recorder")
    folder = tempfile.mkdtemp(prefix="layerlab-")
    command = [sys.executable, "-m", __name__, json.dumps([folder, os.path.abspath(path), sync, max_shapes])]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    writer = subprocess.Popen(command, stdin=subprocess.PIPE, text=True, env=env, start_new_session=True)
    ending, options = "finished", RecordOptions(sync=sync, max_calls=None, layers_only=layers_only)
    try:
        with recorder.recording(Settings("record", options, folder=folder)):
            yield
    except BaseException as error:
        ending = f"raised {type(error).__name__}" if isinstance(error, Exception) else "stopped"
        raise
    finally:
        writer.communicate(f"{ending}\n")


def _write_when_it_ends(folder: str, path: str, sync: bool, max_shapes: int) -> None:
    """Writes the suite, from a separate process. If the recorded program is killed, stdin closes with no message."""
    message = sys.stdin.readline().strip() or "was killed"
    ending = Ending(None if message in ("finished", "stopped") else message, sync, message == "stopped")
    try:
        to_draft(journal.read_all(folder), "Recorded with layerlab.record", ending, max_shapes).write(Path(path))
    except (LabError, OSError) as error:
        sys.exit(f"layerlab.record: {error}")
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    _write_when_it_ends(*json.loads(sys.argv[1]))
