"""The file system as a protected program sees it: the real files, with its own changes laid over them.

The changes lie in a shadow tree, where /a/b is SHADOW/a/b. Before the program changes a name, that name is *taken*: it
gets a stand-in in the shadow tree, which from then on decides whether it exists. The kernel then does the renaming,
linking and removing on the stand-ins, so it also gives the usual errors.

- A file's stand-in is an empty *placeholder* that refers to the real file. It is filled only when it is written to.
- A folder's stand-in is *partial*: names that were not taken are looked up in the real folder. It is completed only
  when it is listed, moved or removed. So a partial folder always lies at its real path.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import shutil
import stat
from collections.abc import Callable

PLACEHOLDER_MODE = stat.S_IFREG | stat.S_ISVTX
FICLONE = 0x40049409  # shares a file's blocks, on the file systems that can


def failure(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def parent_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


class View:
    """Paths are absolute, and only their last part may be a symbolic link."""

    def __init__(self, shadows: dict[str, str], is_shared: Callable[[str], bool]) -> None:
        """`shadows` gives the shadow tree of "/" and of any other folder. Shared paths are changed for real."""
        self.shadows, self.is_shared = dict(sorted(shadows.items(), reverse=True)), is_shared
        self.copied: dict[str, int] = {}  # the size of each real file that had to be copied
        self.lab_folders: list[str] = []  # layerlab's, which are hidden
        self._partial, self._taken = set(shadows), set(shadows)
        self._changed: set[str] = set()  # the partial folders in which a name was added or removed
        self._origins: dict[tuple[int, int], str] = {}  # the real file of each placeholder, by device and inode

    def location(self, path: str) -> str:
        """Where on disk the program's file is now, or would be."""
        if path in self._partial:
            return self.in_shadow(path) if path in self._changed else path
        if not self._is_shadowed(path):
            return path
        return self._origin(shadow := self.in_shadow(path)) or shadow

    def is_real(self, path: str) -> bool:
        """Whether the kernel, walking through this path by itself, ends up where the program should."""
        return path in self._partial or not self._is_shadowed(path)

    def in_shadow(self, path: str) -> str:
        top = next(top for top in self.shadows if top in ("/", path) or path.startswith(top + "/"))
        return self.shadows[top] + path.removeprefix(top.rstrip("/")).rstrip("/")

    def as_seen(self, location: str) -> str:
        """The path under which the program knows something that may lie in a shadow tree."""
        for top, shadow in self.shadows.items():
            if location == shadow or location.startswith(shadow + "/"):
                return top.rstrip("/") + location.removeprefix(shadow) or "/"
        return location

    def for_listing(self, path: str) -> str:
        if path in self._changed:
            self._complete(path)
        return self.location(path)

    def for_naming(self, path: str) -> str:
        """The location at which the name may be added or removed."""
        if self.is_shared(path):
            if not self.is_shared(parent_of(path)):  # a new cache, whose parents may exist only in the shadow tree
                os.makedirs(parent_of(path), exist_ok=True)
            return path
        self._take(parent := parent_of(path))
        if parent in self._partial:
            if not os.access(parent, os.W_OK):
                raise failure(errno.EACCES)
            self._changed.add(parent)
        return self.for_linking(path)

    def for_linking(self, path: str) -> str:
        """The location of a stand-in, which may be empty."""
        if self.is_shared(path):
            return path
        self._take(path)
        return self.in_shadow(path)

    def for_removing(self, path: str) -> str:
        location = self.for_naming(path)
        self._complete(path)
        return location

    def for_moving(self, path: str, is_filled: bool) -> str:
        """With `is_filled`, nothing under the path stays a placeholder."""
        location, waiting = self.for_naming(path), [path]
        while waiting and location != path:
            self._complete(inner := waiting.pop())
            if stat.S_ISDIR(os.lstat(shadow := self.in_shadow(inner)).st_mode):
                waiting += [f"{inner}/{name}" for name in os.listdir(shadow)]
            elif is_filled:
                self._fill(shadow, keeps_content=True)
        return location

    def for_writing(self, path: str, keeps_content: bool = True) -> str:
        """The location at which the content, mode or times of an existing file or folder may be changed."""
        if (location := self.for_linking(path)) != path:
            self._complete(path)
            self._fill(location, keeps_content)
        return location

    def hide(self, path: str) -> None:
        """The program does not find this name, though it can still reach what is shared under it."""
        self._take(parent_of(path))
        self._taken.add(path)
        self._changed.add(parent_of(path))

    def _is_shadowed(self, path: str) -> bool:
        top = path
        while (parent := parent_of(top)) not in self._partial:
            if top in self.shadows:
                return not self.is_shared(path)
            top = parent
        return top in self._taken and not self.is_shared(path)

    def _origin(self, shadow: str) -> str | None:
        with contextlib.suppress(OSError):
            found = os.lstat(shadow)
            # The mode tells a placeholder from a new file that was given a removed placeholder's inode.
            return self._origins.get((found.st_dev, found.st_ino)) if found.st_mode == PLACEHOLDER_MODE else None
        return None

    def _take(self, path: str) -> None:
        if path in self._taken:
            return
        self._take(parent := parent_of(path))
        if parent not in self._partial:
            return
        shadow = self.in_shadow(path)
        with contextlib.suppress(FileNotFoundError):
            mode = os.lstat(path).st_mode
            if stat.S_ISLNK(mode):
                os.symlink(os.readlink(path), shadow)
            elif stat.S_ISDIR(mode):
                os.mkdir(shadow)
                os.chmod(shadow, stat.S_IMODE(mode) | stat.S_IRWXU)
                self._partial.add(path)
            else:
                os.close(os.open(shadow, os.O_CREAT | os.O_EXCL, stat.S_IMODE(PLACEHOLDER_MODE)))
                made = os.lstat(shadow)
                if made.st_mode != PLACEHOLDER_MODE:
                    raise RuntimeError(f"the file system of {self.shadows['/']} does not keep file modes")
                self._origins[made.st_dev, made.st_ino] = path
        self._taken.add(path)

    def _complete(self, path: str) -> None:
        if path not in self._partial:
            return
        shadow = self.in_shadow(path)
        before = os.stat(self.location(path))
        for name in os.listdir(path):
            self._take(f"{path.rstrip('/')}/{name}")
        self._partial.remove(path)
        self._changed.discard(path)
        os.utime(shadow, ns=(before.st_atime_ns, before.st_mtime_ns))
        os.chmod(shadow, _mode_of_copy(path))

    def _fill(self, shadow: str, keeps_content: bool) -> None:
        """Turns a placeholder into a copy. It keeps its inode, so that its other names show the change."""
        if (origin := self._origin(shadow)) is None:
            return
        if not stat.S_ISREG((real := os.stat(origin)).st_mode):
            raise failure(errno.EPERM)
        os.chmod(shadow, stat.S_IRWXU)
        try:
            if keeps_content and not _clone(origin, shadow):
                shutil.copyfile(origin, shadow)
                self.copied[origin] = real.st_size
        except OSError:
            os.truncate(shadow, 0)
            os.chmod(shadow, stat.S_IMODE(PLACEHOLDER_MODE))
            raise
        os.utime(shadow, ns=(real.st_atime_ns, real.st_mtime_ns))
        os.chmod(shadow, _mode_of_copy(origin))


def _clone(origin: str, shadow: str) -> bool:
    with contextlib.suppress(OSError), open(origin, "rb") as source, open(shadow, "wb") as copy:
        fcntl.ioctl(copy, FICLONE, source.fileno())
        return True
    return False


def _mode_of_copy(path: str) -> int:
    """The copy belongs to this user, so its owner gets the rights that this user has to the real one."""
    real = os.stat(path)
    if os.geteuid() in (0, real.st_uid):
        return stat.S_IMODE(real.st_mode)
    rights = sum(right for right in (os.R_OK, os.W_OK, os.X_OK) if os.access(path, right))
    return stat.S_IMODE(real.st_mode) & ~stat.S_IRWXU | rights << 6
