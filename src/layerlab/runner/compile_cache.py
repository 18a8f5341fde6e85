"""Each stack's cache for torch.compile.

It holds only what Inductor learns about the machine, such as the CPU's vector instructions, which takes longer than
most cases take to compile. A case gets a copy of it, so that its own kernels are always compiled cold.
"""

import contextlib
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock

from layerlab.cases.interface import Case
from layerlab.cases.text import parse_case
from layerlab.runner.target import Target
from layerlab.util.folder import Folder


def warm_up_case() -> Case:
    """A case that makes Inductor probe the machine, and whose kernel no other is likely to need."""
    return parse_case("aten.add self=1013 other=0.8125 compile=true")


@contextlib.contextmanager
def cold_copy(folder: Folder, target: Target, warm_up: Callable[[dict[str, str]], bool]) -> Iterator[dict[str, str]]:
    """Yields the variables that point a worker at a cache of its own. `warm_up` runs a compile under such variables."""
    home = (folder.build / "compile" / f"{target.probe.fingerprint}-{target.machine.id}").absolute()
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home, ignore_cleanup_errors=True) as copy, FileLock(home / "lock") as lock:
        if (home / "probes").exists():
            shutil.copytree(home / "probes", copy, dirs_exist_ok=True)
        elif warm_up(_variables(Path(copy))):
            shutil.copytree(copy, home / "probes")
        lock.release()
        yield _variables(Path(copy))


def _variables(cache: Path) -> dict[str, str]:
    return {"TORCHINDUCTOR_CACHE_DIR": str(cache), "TRITON_CACHE_DIR": str(cache / "triton")}
