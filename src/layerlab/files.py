"""Writing to a disk that may fill, and that others may be reading."""

import errno
import os
import secrets
import shutil
from pathlib import Path

LEAST_FREE_BYTES = 2**20


def write_whole(path: Path, text: str) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{secrets.token_hex(4)}.part")
    try:
        unfinished.write_text(text, "utf-8")
        unfinished.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        unfinished.unlink(missing_ok=True)


def require_space(folder: Path) -> None:
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < LEAST_FREE_BYTES:  # some network file systems tell no size
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
