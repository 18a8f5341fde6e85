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
from stat import S_ISLNK, S_ISREG
from typing import Any

from ...protocol import CHANGED_LIBRARY_FILE, DIRECT_FOLDER
from .replacing import replace

_LIBRARY = ("/site-packages/", "/dist-packages/", os.path.dirname(os.__file__) + os.sep)


class DirectReads:
    def __init__(self) -> None:
        self._is_on = False
        machinery: Any = importlib._bootstrap_external
        real_stat, real_read = machinery._path_stat, machinery.FileLoader.get_data
        real_exists, real_realpath = os.path.exists, os.path.realpath

        def stat(path: Any) -> os.stat_result:
            return os.stat(path, dir_fd=DIRECT_FOLDER) if self._covers(path) else real_stat(path)

        def read(loader: Any, path: Any) -> bytes:
            if not self._covers(path):
                return real_read(loader, path)
            with open(os.open(path, os.O_RDONLY, dir_fd=DIRECT_FOLDER), "rb", buffering=0) as file:
                return file.read()

        # While torch is imported, `inspect` looks for every module's file, and resolves each part of its path.
        @functools.wraps(real_exists)
        def exists(path: Any) -> bool:
            return (self._covers(path) and S_ISREG(_mode(path))) or real_exists(path)

        @functools.wraps(real_realpath)
        def realpath(filename: Any, **options: Any) -> Any:
            if options or not self._covers(filename) or filename.endswith(("/", ".")) or S_ISLNK(_mode(filename)):
                return real_realpath(filename, **options)
            return os.path.join(of_folder(os.path.dirname(filename)), os.path.basename(filename))

        of_folder = functools.cache(realpath)
        machinery._path_stat, machinery.FileLoader.get_data = stat, read
        replace(os.path, "exists", exists)
        replace(os.path, "realpath", realpath)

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


def _mode(path: str) -> int:
    with contextlib.suppress(OSError, ValueError):
        return os.lstat(path, dir_fd=DIRECT_FOLDER).st_mode
    return 0
