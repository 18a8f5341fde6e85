"""A traced thread on x86-64 Linux: its registers, its memory, and how it is resumed."""

from __future__ import annotations

import ctypes
import errno
import os

CONT, GETREGS, SETREGS, DETACH, SYSCALL, GETEVENTMSG, SEIZE, LISTEN = 7, 12, 13, 17, 24, 0x4201, 0x4206, 0x4208
EVENT_FORK, EVENT_EXEC, EVENT_SECCOMP, EVENT_STOP = 1, 4, 7, 128
SYSCALL_STOP = 0x85
# Mark system call stops; follow fork, vfork, clone and exec; stop for seccomp; kill every tracee if the tracer dies.
OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000

_ARGUMENTS, _RESULT, _NUMBER, _STACK = (14, 13, 12, 7, 9, 8), 10, 15, 19  # places in user_regs_struct
_RED_ZONE = 128  # bytes below the stack pointer that a function may still use
_PATH_MAX = 4096

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]


def request(what: int, pid: int, data: object = 0) -> None:
    if _ptrace(what, pid, None, data) == -1:
        raise OSError(ctypes.get_errno(), f"ptrace: {os.strerror(ctypes.get_errno())}")


def forked_by(pid: int) -> int:
    """The child of a process that has stopped at `EVENT_FORK`."""
    request(GETEVENTMSG, pid, ctypes.byref(child := ctypes.c_ulong()))
    return child.value


class Thread:
    def __init__(self, pid: int) -> None:
        self.pid, self.call = pid, -1
        self._registers = (ctypes.c_long * 27)()
        self._replaced: dict[int, int] = {}  # the arguments that the program gave
        self._memory, self._free = -1, 0

    def read_call(self) -> int:
        """Returns the number of the call at which the thread has stopped."""
        request(GETREGS, self.pid, self._registers)
        self._free, self._replaced = self._registers[_STACK] - _RED_ZONE, {}
        self.call = self._registers[_NUMBER]
        return self.call

    def argument(self, index: int) -> int:
        return self._registers[_ARGUMENTS[index]]

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self._opened(), size, address)

    def read_path(self, address: int) -> str:
        for size in (256, _PATH_MAX):
            text, end, _ = self.read(address, size).partition(b"\0")
            if end:
                return os.fsdecode(text)
        raise OSError(errno.ENAMETOOLONG, "the path has no end")

    def write(self, address: int, data: bytes) -> None:
        if os.pwrite(self._opened(), data, address) < len(data):
            raise OSError(errno.EFAULT, "the thread's memory ends there")

    def replace(self, index: int, value: int | bytes) -> None:
        """Bytes are put on the unused part of the thread's stack, and the argument points to them."""
        if isinstance(value, bytes):
            self._free -= len(value) + 1
            self.write(self._free, value + b"\0")
            value = self._free
        self._replaced.setdefault(index, self.argument(index))
        self._registers[_ARGUMENTS[index]] = value

    def proceed(self) -> None:
        if self._replaced:
            request(SETREGS, self.pid, self._registers)
        request(SYSCALL if self._replaced else CONT, self.pid)

    def answer(self, result: int) -> None:
        """Skips the call, which then returns this: a negative errno for a failure."""
        self._registers[_NUMBER], self._registers[_RESULT] = -1, result
        self._resume_with_original_arguments()

    def end_call(self) -> None:
        request(GETREGS, self.pid, self._registers)
        if self._registers[_RESULT] == -errno.ENOSYS:  # before Linux 4.8, the call's start stops it once more
            request(SYSCALL, self.pid)
        else:
            self._resume_with_original_arguments()

    def close(self) -> None:
        if self._memory >= 0:
            os.close(self._memory)

    def _resume_with_original_arguments(self) -> None:
        """Compiled code counts on a system call leaving those registers alone."""
        while self._replaced:
            index, value = self._replaced.popitem()
            self._registers[_ARGUMENTS[index]] = value
        request(SETREGS, self.pid, self._registers)
        request(CONT, self.pid)

    def _opened(self) -> int:
        if self._memory < 0:
            self._memory = os.open(f"/proc/{self.pid}/mem", os.O_RDWR)
        return self._memory
