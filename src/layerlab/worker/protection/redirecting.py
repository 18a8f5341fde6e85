"""Points one system call at the files of the program's view. No call that changes a file keeps the program's path."""

from __future__ import annotations

import ctypes
import errno
import os
import stat
import sys
from collections.abc import Callable
from typing import NamedTuple

from .ptrace import Thread
from .resolving import Resolver
from .syscalls import AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_FOLLOW, AT_SYMLINK_NOFOLLOW, SYSCALLS, Name, Syscall
from .view import View, failure, parent_of

_CREAT_FLAGS = os.O_CREAT | os.O_WRONLY | os.O_TRUNC
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_NEW = os.O_CREAT | os.O_EXCL
_AF_UNIX, _MAX_SOCKET_PATH = (1).to_bytes(2, sys.byteorder), 107


class File(NamedTuple):
    """A file that a call names."""

    argument: int | None  # the one that holds its path
    path: str
    is_real: bool  # see `Resolved`
    ending: str  # "/" or "/.", if the program's path ended so


class Redirector:
    def __init__(self, view: View, on_change: Callable[[str], None]) -> None:
        """`on_change` gets each path that is about to be changed in the shadow tree."""
        self.view, self.resolver, self._on_change = view, Resolver(view), on_change
        self._socket_folders: dict[str, int] = {}
        self._opened: dict[tuple[int, str], str] = {}  # by thread and folder: the location that it opened last

    def handle(self, thread: Thread) -> None:
        """Resumes a thread that has stopped at the start of a call."""
        call = SYSCALLS.get(thread.read_call())  # None: the program has a seccomp filter of its own
        try:
            result = getattr(self, f"_{call.action}")(thread, call) if call else -errno.ENOSYS
        except OSError as error:
            result = -(error.errno or errno.EIO)
        if result is None:
            thread.proceed()
        else:
            thread.answer(result)

    def end_call(self, thread: Thread) -> None:
        """Resumes a thread that has stopped at the end of a call whose arguments were replaced."""
        if SYSCALLS[thread.call].action in ("remove", "rename"):
            self.resolver.forget()
        thread.end_call()

    # Each action returns the call's result, or None if the kernel is to make the call.

    def _read(self, thread: Thread, call: Syscall) -> None:
        if (file := self._file(thread, call)).argument is not None:
            self._point(thread, file, self.view.location(file.path), is_change=False)

    def _open(self, thread: Thread, call: Syscall) -> None:
        flags = _CREAT_FLAGS if call.flags is None else thread.argument(call.flags)
        follows = not flags & os.O_NOFOLLOW and flags & _NEW != _NEW
        file, view = self._named(thread, call.names[0], follows), self.view
        if not flags & (_WRITING | os.O_CREAT):
            location = self._folder(thread, file, flags) if flags & os.O_DIRECTORY else view.for_listing(file.path)
            self._point(thread, file, location, is_change=False)
            return
        mode = self._mode(file.path)
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            location = view.for_linking(file.path)
        elif mode is None:
            location = view.for_naming(file.path) if flags & os.O_CREAT else view.for_linking(file.path)
        elif flags & _NEW == _NEW:
            raise failure(errno.EEXIST)
        elif stat.S_ISREG(mode) and flags & _WRITING:
            if not os.access(view.location(file.path), os.W_OK):
                raise failure(errno.EACCES)
            location = view.for_writing(file.path, keeps_content=not flags & os.O_TRUNC)
        else:  # a device or a pipe, or else the kernel refuses
            location = view.location(file.path)
        self._point(thread, file, location)

    def _folder(self, thread: Thread, file: File, flags: int) -> str:
        """`rm -r` and `find` climb back through "..", and give up unless it is the very folder that they came from."""
        key = thread.pid, file.path
        is_climbing = flags & os.O_NOFOLLOW and thread.read_path(thread.argument(file.argument or 0)) == ".."
        if not is_climbing or key not in self._opened:
            self._opened[key] = self.view.for_listing(file.path)
        return self._opened[key]

    def _write(self, thread: Thread, call: Syscall) -> int | None:
        file = self._file(thread, call)
        if file.argument is None:  # an open file, which is the real one if it was opened only for reading
            return 0 if file.is_real and not self.view.is_shared(file.path) else None
        self._require(file.path)
        self._point(thread, file, self.view.for_writing(file.path))
        return None

    def _create(self, thread: Thread, call: Syscall) -> None:
        self._add(thread, self._named(thread, call.names[0], follows=False))

    def _remove(self, thread: Thread, call: Syscall) -> None:
        file = self._named(thread, call.names[0], follows=False)
        self._require(file.path)
        self._point(thread, file, self.view.for_removing(file.path))

    def _rename(self, thread: Thread, call: Syscall) -> None:
        """The target is prepared like the source, since renameat2 can swap the two."""
        source, target = (self._named(thread, name, follows=False) for name in call.names)
        self._require(source.path)
        leaves_the_shadow = any(self.view.is_shared(file.path) for file in (source, target))
        for file in (source, target):
            if self._mode(file.path) is None:
                self._point(thread, file, self.view.for_naming(file.path))
            else:
                self._point(thread, file, self.view.for_moving(file.path, is_filled=leaves_the_shadow))

    def _link(self, thread: Thread, call: Syscall) -> None:
        flags = 0 if call.flags is None else thread.argument(call.flags)
        source = self._named(thread, call.names[0], bool(flags & AT_SYMLINK_FOLLOW), bool(flags & AT_EMPTY_PATH))
        target = self._named(thread, call.names[1], follows=False)
        is_in_cache = self.view.is_shared(source.path) and not source.path.startswith("/proc/")
        if is_in_cache != self.view.is_shared(target.path) or (source.argument is None and source.is_real):
            raise failure(errno.EXDEV)  # a second name would let one side change the other's file
        if source.argument is not None:
            self._require(source.path)
        self._point(thread, source, self.view.for_linking(source.path))
        self._add(thread, target)

    def _bind(self, thread: Thread, call: Syscall) -> None:
        if file := self._socket(thread, follows=False):
            if self._mode(file.path) is not None:
                raise failure(errno.EADDRINUSE)
            self._point_socket(thread, self.view.for_naming(file.path))

    def _connect(self, thread: Thread, call: Syscall) -> None:
        if (file := self._socket(thread, follows=True)) and not file.is_real:
            self._point_socket(thread, self.view.location(file.path))

    def _getcwd(self, thread: Thread, call: Syscall) -> int | None:
        location = os.readlink(f"/proc/{thread.pid}/cwd")
        if (seen := self.view.as_seen(location)) == location or location.endswith(" (deleted)"):
            return None
        if len(text := os.fsencode(seen) + b"\0") > thread.argument(1):
            raise failure(errno.ERANGE)
        thread.write(thread.argument(0), text)
        return len(text)

    def _add(self, thread: Thread, file: File) -> None:
        if self._mode(file.path) is not None:
            raise failure(errno.EEXIST)
        self._point(thread, file, self.view.for_naming(file.path))

    def _file(self, thread: Thread, call: Syscall) -> File:
        (name,), flags = call.names, 0 if call.flags is None else thread.argument(call.flags)
        follows = name.follows and not flags & AT_SYMLINK_NOFOLLOW
        return self._named(thread, name, follows, bool(flags & AT_EMPTY_PATH))

    def _named(self, thread: Thread, name: Name, follows: bool, may_be_empty: bool = False) -> File:
        address = 0 if name.path is None else thread.argument(name.path)
        path = thread.read_path(address) if address else ""
        if path.startswith("/"):
            return self._resolved(thread, name.path, path, follows)
        folder = AT_FDCWD if name.folder is None else ctypes.c_int(thread.argument(name.folder)).value
        start = f"/proc/{thread.pid}/cwd" if folder == AT_FDCWD else f"/proc/{thread.pid}/fd/{folder}"
        try:
            base = os.readlink(start)
        except FileNotFoundError:
            raise failure(errno.EBADF) from None
        if path:
            return self._resolved(thread, name.path, f"{base}/{path}", follows)
        if address and not may_be_empty:
            raise failure(errno.ENOENT)
        has_name = base.startswith("/") and not base.endswith(" (deleted)")
        return File(None, self.view.as_seen(base), has_name and self.view.as_seen(base) == base, "")

    def _resolved(self, thread: Thread, argument: int | None, path: str, follows: bool) -> File:
        ending = "/." if path.rstrip("/").endswith(("/.", "/..")) else "/" if path.endswith("/") else ""
        # With such an ending the kernel may follow a last link, so none must be left for it.
        return File(argument, *self.resolver.resolve(path, thread.pid, follows or bool(ending)), ending)

    def _point(self, thread: Thread, file: File, location: str, is_change: bool = True) -> None:
        if is_change and location != file.path:
            self._on_change(file.path)
        if file.argument is not None and (is_change or not file.is_real or location != file.path):
            thread.replace(file.argument, os.fsencode(location + file.ending))

    def _mode(self, path: str) -> int | None:
        try:
            return os.lstat(self.view.location(path)).st_mode
        except FileNotFoundError:
            return None

    def _require(self, path: str) -> None:
        if self._mode(path) is None:
            raise failure(errno.ENOENT)

    def _socket(self, thread: Thread, follows: bool) -> File | None:
        """The file of a Unix socket, or None for any other address."""
        address = thread.read(thread.argument(1), min(ctypes.c_uint(thread.argument(2)).value, _MAX_SOCKET_PATH + 3))
        if address[:2] != _AF_UNIX or not (path := os.fsdecode(address[2:].partition(b"\0")[0])):
            return None
        return self._resolved(thread, 1, os.path.join(os.readlink(f"/proc/{thread.pid}/cwd"), path), follows)

    def _point_socket(self, thread: Thread, location: str) -> None:
        """A socket's path must be short, so it goes through a file descriptor of this process for its folder."""
        folder = parent_of(location)
        known = self._socket_folders.get(folder)
        if known is None or not os.path.samestat(os.fstat(known), os.stat(folder)):
            known = self._socket_folders[folder] = os.open(folder, os.O_PATH)
        address = _AF_UNIX + os.fsencode(f"/proc/{os.getpid()}/fd/{known}/{os.path.basename(location)}")
        thread.replace(1, address)
        thread.replace(2, len(address) + 1)
