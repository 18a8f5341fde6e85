"""Splits jobs among forked processes, which inherit the result store in memory and need no data sent to them."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence

from layerlab.util.child_processes import die_with_parent

MAX_PROCESSES = 4  # each process ends up with a copy of much of the store
LEAST_JOBS = 100  # jobs per process, for a process to be worth starting

Job = Callable[[], object]


def on_all_cores(jobs: Sequence[Job]) -> None:
    """Runs the jobs in parallel. If a child process fails, reruns its jobs here, so that the error is raised here."""
    count = max(1, min(MAX_PROCESSES, os.cpu_count() or 1, len(jobs) // LEAST_JOBS))
    first_share, *shares = (jobs[start::count] for start in range(count))
    forking = multiprocessing.get_context("fork")
    helpers = [forking.Process(target=_help, args=(share, os.getpid()), daemon=True) for share in shares]
    for helper in helpers:
        helper.start()
    try:
        for job in first_share:
            job()
        for helper, share in zip(helpers, shares, strict=True):
            helper.join()
            for job in share if helper.exitcode else ():
                job()
    finally:  # after an error, none may go on writing while the caller cleans up
        for helper in helpers:
            helper.kill()
            helper.join()


def run_forked(job: Job) -> tuple[int, str]:
    """Runs a job that may change global state or exit, and returns its exit code and all that it printed."""
    reading, writing = os.pipe()

    def captured() -> None:
        die_with_parent()
        for descriptor in (1, 2):
            os.dup2(writing, descriptor)
        sys.stdout = sys.stderr = os.fdopen(writing, "w", encoding="utf-8", errors="backslashreplace")
        job()

    child = multiprocessing.get_context("fork").Process(target=captured)
    child.start()
    os.close(writing)
    try:
        with open(reading, encoding="utf-8", errors="replace") as printed:
            output = printed.read()
        child.join()
        return child.exitcode or 0, output
    finally:
        child.kill()
        child.join()


def _help(jobs: Sequence[Job], parent: int) -> None:
    try:
        for job in jobs:
            if os.getppid() != parent:
                return
            job()
    except BaseException:
        os._exit(1)
