"""Two runs of the workflow in one folder take turns, since they share its markers and pages."""

import logging
from functools import cache

from filelock import FileLock, Timeout

from layerlab.folder import Folder

log = logging.getLogger(__name__)


@cache
def wait_for_turn(folder: Folder) -> FileLock:
    """It lasts until this process ends, however it does."""
    lock = FileLock(folder.build / "workflow.lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.warning("Waiting for another run of the workflow in %s", folder.root)
        lock.acquire()
    return lock
