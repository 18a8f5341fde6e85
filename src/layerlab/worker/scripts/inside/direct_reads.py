"""Lets Python read installed libraries past the tracer, whose stops would add half to the time of an import.

A read that names `DIRECT_FOLDER` as its folder is not stopped; the kernel ignores that folder for an absolute path.
Such a read sees the real file, so none is made once the program has changed a library, as with `pip install`.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from collections.abc import Iterator
from stat import S_ISLNK
from typing import Any

from ...protocol import CHANGED_LIBRARY_FILE, DIRECT_FOLDER

_LIBRARY = ("/site-packages/", "/dist-packages/", os.path.dirname(os.__file__) + os.sep)


class DirectReads:
    def __init__(self) -> None:
        self._is_on = False
        machinery: Any = importlib._bootstrap_external
        real_stat, real_read, real_realpath = machinery._path_stat, machinery.FileLoader.get_data, os.path.realpath
        of_folder = functools.cache(real_realpath)

        def stat(path: Any) -> os.stat_result:
            return os.stat(path, dir_fd=DIRECT_FOLDER) if self._covers(path) else real_stat(path)

        def read(loader: Any, path: Any) -> bytes:
            if not self._covers(path):
                return real_read(loader, path)
            with open(os.open(path, os.O_RDONLY, dir_fd=DIRECT_FOLDER), "rb", buffering=0) as file:
                return file.read()

        def realpath(path: Any, **options: Any) -> Any:
            """While torch is imported, `inspect` resolves each part of every module's path."""
            if options or not (self._covers(path) and path.endswith(".py")) or _is_link(path):
                return real_realpath(path, **options)
            return os.path.join(of_folder(os.path.dirname(path)), os.path.basename(path))

        machinery._path_stat, machinery.FileLoader.get_data = stat, read
        os.path.realpath = realpath  # type: ignore[assignment]

    @contextlib.contextmanager
    def on(self, scratch: str) -> Iterator[None]:
        self._is_on = not os.path.exists(os.path.join(scratch, CHANGED_LIBRARY_FILE))
        try:
            yield
        finally:
            self._is_on = False

    def _covers(self, path: object) -> bool:
        return (
            self._is_on and isinstance(path, str) and path.startswith(os.sep) and any(map(path.__contains__, _LIBRARY))
        )


def _is_link(path: str) -> bool:
    with contextlib.suppress(OSError):
        return S_ISLNK(os.lstat(path, dir_fd=DIRECT_FOLDER).st_mode)
    return False
