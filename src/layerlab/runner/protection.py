"""The folders that a run of a user's program needs, and the tracer that keeps it from changing the user's files."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from layerlab.util.digest import digest
from layerlab.util.files import keep_out_of_git
from layerlab.util.folder import Folder
from layerlab.util.worker_source import lay_out, worker_files
from layerlab.worker.protocol import TRACER_FILE, Places, Protection

_TRACER = "from layerlab_worker.protection.tracer import main\n\nmain()\n"
_STARTUP = (
    "import os\n\nfrom layerlab_worker.scripts.inside.startup import install\n\ninstall(os.path.dirname(__file__))\n"
)


def scratch_folder(folder: Folder) -> tempfile.TemporaryDirectory[str]:
    keep_out_of_git(scripts := (folder.build / "scripts").absolute())
    return tempfile.TemporaryDirectory(prefix="run-", dir=scripts, ignore_cleanup_errors=True)


@cache
def _worker_name() -> str:
    return f"worker-{digest(worker_files())}"


@contextlib.contextmanager
def places(
    folder: Folder, in_place: bool, packages: Path | None = None, homes: Sequence[Path] = (), hides_results: bool = True
) -> Iterator[Places]:
    """The folders lie under the lab's folder, which a container is more likely to see than /tmp.

    `homes` hold the program's own files, besides the lab's folder. Only a program in a bundle needs to see the results.
    """
    with scratch_folder(folder) as scratch:
        scripts = Path(scratch).parent
        worker = scripts / _worker_name()  # it is kept, and so is its bytecode
        if not worker.exists():
            lay_out(Path(scratch, "worker"), _STARTUP)
            Path(scratch, "worker", TRACER_FILE).write_text(_TRACER)
            with contextlib.suppress(OSError):  # another job was quicker
                Path(scratch, "worker").rename(worker)
        protection = Protection(
            shadows=str(scripts),
            own=[str(scripts), str((folder.build / "compile").absolute())],
            results=str(folder.results.absolute()) if hides_results else None,
            libraries=[str(packages)] if packages else [],
            homes=[str(path.absolute()) for path in (folder.root, *homes)],
            preloader=None,
            report=f"{scratch}/protected.json",
        )
        yield Places(
            home=str(folder.root.absolute()),
            scratch=scratch,
            worker=str(worker),
            packages=str(packages) if packages else None,
            protection=None if in_place else protection,
        )
