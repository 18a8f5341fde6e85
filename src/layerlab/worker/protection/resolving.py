"""Resolves a path as the kernel would, but in the program's view of the files."""

from __future__ import annotations

import errno
import os
import stat
from typing import NamedTuple

from .view import View, failure, parent_of

MAX_LINKS = 40  # as in Linux


class Resolved(NamedTuple):
    path: str  # absolute, with no symbolic link before its last part
    is_real: bool  # the kernel, given the path as the program wrote it, would pass through the same folders


class Resolver:
    def __init__(self, view: View) -> None:
        self.view = view
        self._folders: dict[str, Resolved] = {}

    def forget(self) -> None:
        """Call it when a name has been removed or replaced."""
        self._folders.clear()

    def resolve(self, path: str, pid: int, follows: bool) -> Resolved:
        """`path` is absolute, and its last part need not exist. Raises the OSError that the kernel would give."""
        head, _, name = path.rstrip("/").rpartition("/")
        if (folder := self._folders.get(head)) is None:
            seen = self.view.as_seen(head)
            # layerlab's own folders stay within reach, though the program may remove a folder above them.
            start = next((top for top in self.view.lab_folders if f"{seen}/".startswith(f"{top}/")), "/")
            rest = f"{seen.removeprefix(start)}/."
            folder, depends_on_pid = self._walk(Resolved(start, seen == head), rest, pid, follows=True)
            if not depends_on_pid:
                self._folders[head] = folder
        return self._walk(folder, name, pid, follows)[0]

    def _walk(self, start: Resolved, rest: str, pid: int, follows: bool) -> tuple[Resolved, bool]:
        (path, is_real), waiting = start, rest.split("/")[::-1]
        links, depends_on_pid = 0, False
        while waiting:
            name = waiting.pop()
            if name in ("", ".", ".."):
                path = parent_of(path) if name == ".." else path
                continue
            folder, path = path, f"{path.rstrip('/')}/{name}"
            is_real, depends_on_pid = is_real and self.view.is_real(path), depends_on_pid or path == "/proc"
            if not waiting and not follows:
                break
            if path in ("/proc/self", "/proc/thread-self"):
                path = f"/proc/{pid}"
            location = self.view.location(path)
            try:
                mode = os.lstat(location).st_mode
            except FileNotFoundError:
                if any(waiting):
                    raise
                break
            if stat.S_ISLNK(mode):
                if (links := links + 1) > MAX_LINKS:
                    raise failure(errno.ELOOP)
                target = os.readlink(location)
                if path.startswith("/proc/") and (":[" in target or target.endswith(" (deleted)")):
                    continue  # a pipe, or an open file that has no name
                seen = self.view.as_seen(target)
                is_real = is_real and seen == target
                path, waiting = "/" if seen.startswith("/") else folder, waiting + seen.split("/")[::-1]
            elif waiting and not stat.S_ISDIR(mode):
                raise failure(errno.ENOTDIR)
        return Resolved(path, is_real), depends_on_pid
