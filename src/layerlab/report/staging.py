"""Replaces the contents of a published folder only once their successors are complete."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_STAGING = ".staging-"


def published_entries(folder: Path) -> list[Path]:
    """What publishing replaces. Hidden entries, such as .git, stay."""
    return list(folder.glob("[!.]*"))


@contextmanager
def staged(published: Path) -> Iterator[Path]:
    """Yields a path to build in. It lies inside `published`, which may be a mount point and cannot then be renamed."""
    published.mkdir(parents=True, exist_ok=True)
    for leftover in published.glob(f"{_STAGING}*"):  # of a run that was killed
        shutil.rmtree(leftover, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=published.absolute()) as folder:
        new, old = Path(folder, "new"), Path(folder, "old")
        old.mkdir()
        yield new
        for entry in published_entries(published):
            entry.rename(old / entry.name)
        for entry in new.iterdir():
            os.replace(entry, published / entry.name)
