"""Gives each process of a program a name that is the same in every run, and on every stack."""

from __future__ import annotations

import glob
import json
import os
import sys

from ..journal import identity

_VARIABLE = "LAYERLAB_PROCESS"  # a child of multiprocessing is named after the process that made it
_RANKS = ("RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK")  # ranks may start in any order
_QUEUE_OF_ONE_WORKER = 2
_entry: list[str] = []  # of this process, since the program may clear its variables


def register(folder: str) -> None:
    """Called as the process starts, so that those which run side by side know of each other before they compute."""
    with open("/proc/self/cmdline", errors="replace") as file:
        words = file.read().split("\0")
    if _VARIABLE in os.environ and any(word.startswith("from multiprocessing") for word in words):
        _entry.append(os.environ[_VARIABLE])
        return
    first = sys.argv[0] if sys.argv else ""
    program = words[words.index("-m") + 1] if first == "-m" and "-m" in words else os.path.basename(first)
    program += next((f" {os.environ[name]}" for name in _RANKS if name in os.environ), "")
    with open("/proc/self/stat", "rb") as file:
        started = int(file.read().rpartition(b")")[2].split()[19])
    os.environ[_VARIABLE] = entry = json.dumps([folder, program, started, os.getpid()])
    with open(os.path.join(folder, f"{os.getpid()}-{started}.name"), "w") as file:
        file.write(entry)
    _entry.append(entry)


def process_name() -> str:
    """Such as `train.py`, or `train.py#2` for the second process that was started with that script."""
    folder, program, *order = json.loads(_entry[0])
    earlier = 0
    for path in glob.glob(os.path.join(glob.escape(folder), "*.name")):
        with open(path) as file:
            other = json.loads(file.read() or "[]")
        earlier += other[1:2] == [program] and other[2:] < order
    multiprocessing = sys.modules.get("multiprocessing")
    children = multiprocessing.current_process()._identity if multiprocessing else ()
    return program + (f"#{earlier + 1}" if earlier else "") + "".join(f".{number}" for number in children)


def is_in_a_pool() -> bool:
    """Whether this is a loader's or a pool's worker, whose share of the work varies from run to run."""
    if not (multiprocessing := sys.modules.get("multiprocessing")):
        return False
    process = multiprocessing.current_process()
    is_of_executor = getattr(getattr(process, "_target", None), "__name__", "") == "_process_worker"  # also joblib's
    return bool(process.daemon or (is_of_executor and process._args[0]._maxsize > _QUEUE_OF_ONE_WORKER))


def rank_in_words() -> str:
    return "" if (rank := identity().rank) is None else f"rank {rank}"
