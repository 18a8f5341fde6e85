"""Changes files in seeded, random ways, and prints what each step gave and what it then sees.

Its arguments are a seed, a number of steps, and a folder outside the working one. It needs no torch.
"""

import errno
import mmap
import os
import random
import shutil
import socket
import stat
import subprocess
import sys

NAMES = ["a", "b", "c", "link"]
rng, steps, outside = random.Random(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
home = os.getcwd()


def path():
    """Mostly one that exists, or a new name in a folder that does."""
    found = rng.choice([".", home, outside, "../outside"])
    for _ in range(rng.randint(1, 4)):
        if not os.path.isdir(found):
            break
        found += "/" + rng.choice(sorted(os.listdir(found)) * 2 + NAMES)
    return found


def write(mode):
    with open(path(), mode) as file:
        file.write(rng.randbytes(4))


def read():
    with open(path(), "rb") as file:
        return file.read()


def mapped():
    with open(path(), "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 7


def through_a_descriptor():
    handle = os.open(os.path.dirname(target := path()), os.O_RDONLY)
    try:
        os.unlink(os.path.basename(target), dir_fd=handle)
    finally:
        os.close(handle)


def in_a_folder():
    os.chdir(path())
    try:
        with open("a", "ab") as file:
            file.write(b"here")
        return os.path.relpath(os.getcwd(), home)
    finally:
        os.chdir(home)


def listening():
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(address := os.path.relpath(path()))
        server.listen()
        client.connect(address)
        os.unlink(address)


def child(line):
    return subprocess.run(["sh", "-c", line, "sh", path(), path()], stderr=subprocess.DEVNULL).returncode


ACTIONS = [
    *(lambda mode=mode: write(mode) for mode in ("wb", "ab", "r+b", "xb")),
    *(lambda line=line: child(line) for line in ('rm -r "$1"', 'mv "$1" "$2"', 'cp "$1" "$2"', 'echo x >> "$1"')),
    *(read, mapped, through_a_descriptor, in_a_folder, listening),
    lambda: os.truncate(path(), 2),
    lambda: os.rename(path(), path()),
    lambda: os.replace(path(), path()),
    lambda: os.unlink(path()),
    lambda: os.rmdir(path()),
    lambda: os.mkdir(path()),
    lambda: os.makedirs(f"{path()}/deep/er/and/deep/er"),
    lambda: shutil.rmtree(path()),
    lambda: os.symlink(rng.choice(["a", "b/a", "c", f"{outside}/a", f"{outside}/b"]), path()),
    lambda: os.link(path(), path(), follow_symlinks=False),
    lambda: os.chmod(path(), rng.choice([0o700, 0o755])),
    lambda: os.utime(path(), (5, 5)),
]


def seen(folder):
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        mode = entry.stat(follow_symlinks=False).st_mode
        if entry.is_symlink():
            yield entry.name, os.readlink(entry).replace(outside, "")
        elif stat.S_ISDIR(mode):
            yield entry.name, mode, list(seen(entry.path))
        else:
            with open(entry, "rb") as file:
                yield entry.name, mode, file.read(), entry.stat().st_mtime == 5


for step in range(steps):
    number = rng.randrange(len(ACTIONS))
    try:
        print(step, number, ACTIONS[number](), flush=True)
    except (OSError, ValueError) as error:
        print(step, number, errno.errorcode.get(getattr(error, "errno", None)), flush=True)
print(list(seen(home)), list(seen(outside)))
