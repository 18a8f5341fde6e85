"""Makes and removes the folders that hold a run's changes."""

from __future__ import annotations

import contextlib
import glob
import os
import shutil
import stat
from collections.abc import Iterator


@contextlib.contextmanager
def shadow_in(folder: str) -> Iterator[str]:
    """It also removes those that killed runs have left. A name holds the process that made it, and where that ran."""
    place = f"{os.uname().nodename}-{os.stat('/proc/self/ns/pid').st_ino}-{os.getuid()}"
    start = os.path.join(os.path.realpath(folder), f"layerlab-{place}-")
    for left in glob.glob(glob.escape(start) + "*"):
        pid = left.removeprefix(start)
        if not os.path.islink(left) and (pid == str(os.getpid()) or not os.path.exists(f"/proc/{pid}")):
            _remove(left)
    os.makedirs(path := f"{start}{os.getpid()}", stat.S_IRWXU)
    try:
        os.mkdir(f"{path}/files")  # the program may change this one's mode
        yield f"{path}/files"
    finally:
        _remove(path)


def _remove(top: str) -> None:
    for place, folders, _ in os.walk(top):
        for path in (os.path.join(place, name) for name in folders):
            if not os.path.islink(path):
                with contextlib.suppress(OSError):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(top, ignore_errors=True)
