"""Keeps timing jobs off each other's GPUs and cores, with file locks that die with their process."""

import contextlib
import logging
import os
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from layerlab.runner.gpus import Gpu

log = logging.getLogger(__name__)

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Lease:
    cores: list[int]
    gpu: Gpu | None
    spare_cores: list[int] = field(default_factory=list)
    more_gpus: list[Gpu] = field(default_factory=list)  # for a program that asks for several

    @property
    def visible_devices(self) -> str | None:
        """The value of CUDA_VISIBLE_DEVICES."""
        return ",".join(gpu.uuid for gpu in [self.gpu, *self.more_gpus]) if self.gpu else None


@contextlib.contextmanager
def lease(core_count: int, gpus: Sequence[Gpu], spare: int = 0, gpu_count: int = 1) -> Iterator[Lease]:
    """Waits for that many physical cores and that many of `gpus`, or for all that there are.

    It also takes up to `spare` more cores, of those that are free.
    """
    cores = physical_cores()
    wanted = min(core_count, len(cores))
    by_name = {gpu.uuid: gpu for gpu in gpus}
    has_waited = False
    while True:
        # All or nothing, so that two jobs never wait for each other.
        with contextlib.ExitStack() as held:
            cards = [by_name[name] for name in _take(list(by_name), gpu_count, held)]
            if len(cards) == min(gpu_count, len(by_name)) and len(taken := _take(list(cores), wanted, held)) == wanted:
                spares = _take([name for name in cores if name not in taken], spare, held)
                gpu = next(iter(cards), None)
                yield Lease([cores[name] for name in taken], gpu, [cores[name] for name in spares], cards[1:])
                return
        if not has_waited:
            log.info("Waiting for another layerlab job to free %s", "a GPU or cores" if gpus else "its cores")
            has_waited = True
        time.sleep(POLL_SECONDS * random.uniform(0.5, 1.5))


def _take(names: list[str], count: int, held: contextlib.ExitStack) -> list[str]:
    taken: list[str] = []
    for name in names:
        if len(taken) < count:
            with contextlib.suppress(Timeout):
                held.enter_context(FileLock(_lock_folder() / f"{name}.lock", timeout=0, mode=0o666))
                taken.append(name)
    return taken


def physical_cores() -> dict[str, int]:
    """One logical CPU for each physical core, the highest first, since the lowest cores handle most interrupts."""
    cores = {}
    for cpu in sorted(os.sched_getaffinity(0), reverse=True):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        cores[f"core-{siblings.read_text().strip() if siblings.exists() else cpu}"] = cpu
    return cores


def _lock_folder() -> Path:
    """The folder of lock files. All users and lab folders of a host must share it, so it ignores TMPDIR."""
    folder = Path(os.environ.get("LAYERLAB_LOCKS", "/tmp/layerlab-locks"))
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    return folder
