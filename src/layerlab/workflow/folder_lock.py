"""Two runs of the workflow in one folder take turns, since they share its markers and pages."""

import logging
from contextlib import AbstractContextManager

from filelock import FileLock, Timeout

from layerlab.util.folder import Folder

log = logging.getLogger(__name__)


def wait_for_turn(folder: Folder) -> AbstractContextManager[object]:
    """Takes the folder's lock. It is held for a `with` block, or for as long as the returned object is alive."""
    lock = FileLock(folder.build / "workflow.lock", is_singleton=True)
    try:
        return lock.acquire(timeout=0)
    except Timeout:
        log.warning("Waiting for another run of the workflow in %s", folder.root)
    return lock.acquire()
