"""The system calls of x86-64 Linux that name a file, and the seccomp filter that stops a program at them."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from typing import Literal, NamedTuple

from ..protocol import DIRECT_FOLDER

AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x400, 0x1000

Action = Literal["open", "read", "write", "create", "remove", "rename", "link", "bind", "connect", "getcwd"]


class Name(NamedTuple):
    """Which arguments of a call name a file."""

    path: int | None  # None: the call has only a file descriptor
    folder: int | None = None  # the file descriptor from which a relative path starts
    follows: bool = True  # a symbolic link at the end of the path, unless the call's flags say otherwise


class Syscall(NamedTuple):
    action: Action
    names: tuple[Name, ...]
    flags: int | None = None  # the argument that holds them


_PATH, _LINK, _AT, _LINK_AT, _FD = Name(0), Name(0, None, False), Name(1, 0), Name(1, 0, False), Name(None, 0)
_SECOND, _SECOND_AT = Name(1, None, False), Name(3, 2, False)

SYSCALLS = {
    2: Syscall("open", (_PATH,), 1),  # open
    85: Syscall("open", (_PATH,)),  # creat
    257: Syscall("open", (_AT,), 2),  # openat
    # stat, access, execve, chdir, statfs, getxattr, listxattr
    **dict.fromkeys((4, 21, 59, 80, 137, 191, 194), Syscall("read", (_PATH,))),
    **dict.fromkeys((6, 89, 192, 195), Syscall("read", (_LINK,))),  # lstat, readlink, lgetxattr, llistxattr
    254: Syscall("read", (Name(1),)),  # inotify_add_watch
    **dict.fromkeys((262, 439), Syscall("read", (_AT,), 3)),  # newfstatat, faccessat2
    267: Syscall("read", (_LINK_AT,)),  # readlinkat
    269: Syscall("read", (_AT,)),  # faccessat
    322: Syscall("read", (_AT,), 4),  # execveat
    332: Syscall("read", (_AT,), 2),  # statx
    # truncate, chmod, chown, utime, setxattr, removexattr, utimes
    **dict.fromkeys((76, 90, 92, 132, 188, 197, 235), Syscall("write", (_PATH,))),
    **dict.fromkeys((94, 189, 198), Syscall("write", (_LINK,))),  # lchown, lsetxattr, lremovexattr
    **dict.fromkeys((91, 93, 190, 199), Syscall("write", (_FD,))),  # fchmod, fchown, fsetxattr, fremovexattr
    260: Syscall("write", (_AT,), 4),  # fchownat
    **dict.fromkeys((261, 268), Syscall("write", (_AT,))),  # futimesat, fchmodat
    **dict.fromkeys((280, 452), Syscall("write", (_AT,), 3)),  # utimensat, fchmodat2
    **dict.fromkeys((83, 133), Syscall("create", (_LINK,))),  # mkdir, mknod
    **dict.fromkeys((258, 259), Syscall("create", (_LINK_AT,))),  # mkdirat, mknodat
    88: Syscall("create", (_SECOND,)),  # symlink
    266: Syscall("create", (Name(2, 1, False),)),  # symlinkat
    **dict.fromkeys((84, 87), Syscall("remove", (_LINK,))),  # rmdir, unlink
    263: Syscall("remove", (_LINK_AT,)),  # unlinkat
    82: Syscall("rename", (_LINK, _SECOND)),  # rename
    **dict.fromkeys((264, 316), Syscall("rename", (_LINK_AT, _SECOND_AT))),  # renameat, renameat2
    86: Syscall("link", (_LINK, _SECOND)),  # link
    265: Syscall("link", (_LINK_AT, _SECOND_AT), 4),  # linkat
    42: Syscall("connect", ()),
    49: Syscall("bind", ()),
    79: Syscall("getcwd", ()),
}
# These could reach a file unseen: open_by_handle_at, io_uring_setup, openat2, and whatever is newer than this table.
# They fail as on an older kernel, so libraries fall back on the calls above.
_MISSING, _LAST_KNOWN = (304, 425, 437), 462
_OPENAT, _NEWFSTATAT, _SECCOMP, _X86_64 = 257, 262, 317, 0xC000003E
_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_ALLOW, _TRACE, _ENOSYS = 0x7FFF0000, 0x7FF00000, 0x50000 | errno.ENOSYS
_PR_SET_NO_NEW_PRIVS, _SET_MODE_FILTER = 38, 1
_SPEC_ALLOW = 4  # without it, kernels before 5.16 slow a filtered process down to guard against Spectre


def install_filter() -> None:
    """For this process and all that it starts. Without a tracer the filtered calls fail, so no file is harmed."""
    code = b"".join(struct.pack("HBBI", *line) for line in _filter())
    lines = ctypes.create_string_buffer(code, len(code))
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(lines))
    libc = ctypes.CDLL(None, use_errno=True)
    libc.prctl(_PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    if all(libc.syscall(_SECCOMP, _SET_MODE_FILTER, flags, program) for flags in (_SPEC_ALLOW, 0)):
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")


def _filter() -> list[tuple[int, int, int, int]]:
    """Classic BPF. A line is an operation, the lines to skip if its test holds and if it does not, and a value."""
    lines = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _X86_64), (_RETURN, 0, 0, _ENOSYS)]
    lines += [(_LOAD, 0, 0, 0), (_IF_ABOVE, 0, 1, _LAST_KNOWN), (_RETURN, 0, 0, _ENOSYS)]
    # The arguments start at offset 16, and take 8 bytes each. glibc's fstat is a newfstatat that names no file.
    allow, trace = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _TRACE)
    lines += [(_IF_EQUAL, 0, 6, _NEWFSTATAT), (_LOAD, 0, 0, 16), (_IF_EQUAL, 2, 0, DIRECT_FOLDER)]
    lines += [(_LOAD, 0, 0, 40), (_IF_ANY_BIT, 0, 1, AT_EMPTY_PATH), allow, trace]
    lines += [(_IF_EQUAL, 0, 6, _OPENAT), (_LOAD, 0, 0, 16), (_IF_EQUAL, 0, 3, DIRECT_FOLDER)]
    lines += [(_LOAD, 0, 0, 32), (_IF_EQUAL, 0, 1, os.O_RDONLY | os.O_CLOEXEC), allow, trace]
    for number, answer in (dict.fromkeys(SYSCALLS, _TRACE) | dict.fromkeys(_MISSING, _ENOSYS)).items():
        lines += [(_IF_EQUAL, 0, 1, number), (_RETURN, 0, 0, answer)]
    return [*lines, allow]
