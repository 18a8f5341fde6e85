"""Ends every process that this one has started, orphans too, and tells whether the kernel has ended one."""

from __future__ import annotations

import contextlib
import ctypes
import glob
import os
import signal

PR_SET_PDEATHSIG, PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 1, 15, 36
PRELOADER_NAME = b"layerlab-warm"  # a process of this name outlives the worker that started it


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)


def end_all(preloaders_too: bool = False) -> None:
    """Call `adopt_orphans` first. Each child's children then become this process's own as that child dies."""
    while children := [pid for pid in _children() if preloaders_too or not is_preloader(pid)]:
        for pid in children:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def remove_openmp_file(pid: int) -> None:
    """LLVM's OpenMP makes it in each process and each fork, and removes it only in a normal exit."""
    with contextlib.suppress(OSError):
        os.remove(f"/dev/shm/__KMP_REGISTERED_LIB_{pid}_{os.getuid()}")


def is_preloader(pid: int) -> bool:
    """Whether it is one, and is alive."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        name, _, rest = file.read().rpartition(b") ")
        return name.endswith(b"(" + PRELOADER_NAME) and not rest.startswith(b"Z")
    return False


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _children() -> list[int]:
    return [pid for pid, parent in _parents().items() if parent == os.getpid()] if has_children() else []


def every() -> list[int]:
    parents, found = _parents(), [os.getpid()]
    for ancestor in found:
        found += [pid for pid, parent in parents.items() if parent == ancestor]
    return found[1:]


def _parents() -> dict[int, int]:
    found = {}
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError), open(path, "rb") as file:
            found[int(path.split("/")[2])] = int(file.read().rpartition(b")")[2].split()[1])
    return found


def oom_kills() -> int:
    """Returns the kernel's count of OOM kills, which distinguishes one from a user's or scheduler's SIGKILL."""
    with contextlib.suppress(OSError), open("/proc/vmstat") as counters:
        return sum(int(line.split()[1]) for line in counters if line.startswith("oom_kill "))
    return 0
