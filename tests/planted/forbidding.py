"""Runs a command in which some system calls fail with EPERM, as under a container's seccomp profile.

Its arguments are their numbers, joined by commas, and then the command.
"""

import ctypes
import errno
import os
import struct
import sys

lines = [(0x20, 0, 0, 0)]
for number in map(int, sys.argv[1].split(",")):
    lines += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM)]
code = b"".join(struct.pack("HBBI", *line) for line in [*lines, (0x06, 0, 0, 0x7FFF0000)])
buffer, libc = ctypes.create_string_buffer(code, len(code)), ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(code) // 8, ctypes.addressof(buffer)), 0, 0) == 0
os.execvp(sys.argv[2], sys.argv[2:])
