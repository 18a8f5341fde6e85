"""File helpers that are safe with a full disk and with concurrent readers."""

import codecs
import errno
import logging
import os
import secrets
import shutil
from functools import cache
from pathlib import Path

log = logging.getLogger(__name__)

LEAST_FREE_BYTES = 2**20


def decoded(content: bytes) -> str:
    """The text of a file that may have a byte order mark, or be UTF-16 as PowerShell's `>` writes it."""
    is_wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return content.decode("utf-16" if is_wide else "utf-8-sig", errors="replace")


def write_whole(path: Path, text: str) -> None:
    """Writes a file atomically: readers never see a partial file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{secrets.token_hex(4)}.part")
    try:
        unfinished.write_text(text, "utf-8")
        unfinished.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        unfinished.unlink(missing_ok=True)


def files_under(folder: Path, pattern: str) -> list[Path]:
    """Returns the matching files, sorted. Skips broken symlinks, with one warning for each."""
    found = sorted(folder.rglob(pattern))
    for path in found:
        if not path.exists():
            _warn_of_link(path)
    return [path for path in found if path.is_file()]


@cache
def _warn_of_link(path: Path) -> None:
    log.warning("%s: skipping a link whose target does not exist", path)


def require_space(folder: Path) -> None:
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < LEAST_FREE_BYTES:  # some network file systems report a size of 0
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


def keep_out_of_git(folder: Path) -> None:
    """Makes a folder that git ignores, wherever it lies."""
    write_whole(folder / ".gitignore", "*\n")
