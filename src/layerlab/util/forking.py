"""Splits jobs among forked processes, which inherit the result store in memory and need no data sent to them."""

import multiprocessing
import os
from collections.abc import Callable, Sequence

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


def _help(jobs: Sequence[Job], parent: int) -> None:
    try:
        for job in jobs:
            if os.getppid() != parent:
                return
            job()
    except BaseException:
        os._exit(1)
