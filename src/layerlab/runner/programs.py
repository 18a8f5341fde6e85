"""What the lab does around a worker's run of a program: its folders and packages before, and its culprits after."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from layerlab.cases.interface import Case
from layerlab.runner import culprits
from layerlab.runner.culprits import TryOut
from layerlab.runner.target import Target
from layerlab.stacks import added, launch
from layerlab.util.digest import digest
from layerlab.util.errors import StackError
from layerlab.util.folder import Folder
from layerlab.util.worker_source import lay_out, worker_files
from layerlab.worker.protocol import Places, file_stamp

_STARTUP = (
    "import os\n\nfrom layerlab_worker.scripts.inside.startup import install\n\ninstall(os.path.dirname(__file__))\n"
)
Fields = dict[str, Any]


def run(
    case: Case, target: Target, folder: Folder, ask: Callable[[Places, dict[str, str]], Fields], try_out: TryOut
) -> Fields:
    """Returns the fields of a result. `ask` has a worker run the program, with these folders and variables."""
    try:
        packages = added.add(case.packages, target.stack, target.probe, folder)
    except StackError as error:
        cause = " ".join(str(error).removeprefix("uv failed:").split())
        return {"status": "skipped", "message": f"{', '.join(case.packages)} cannot be added to this stack: {cause}"}
    with _places(folder, packages) as places:
        fields = ask(places, _cache_variables(target, folder))
        if "program" not in fields:
            return fields
        found = culprits.of_suspects(case, fields.pop("suspects", []), Path(places["scratch"]), folder, try_out)
    needed = [*found.files, *filter(None, [packages.lock])]
    sources = fields["program"].get("sources", {}) | {str(path): file_stamp(str(path)) for path in needed}
    fields["program"] |= {
        "sources": {case.relative(path): stamp for path, stamp in sources.items()},
        "packages": packages.versions,
        "calls": culprits.call_times(fields.pop("profile", [])),
        "memory_by_call": culprits.call_memory(fields.pop("memory_by_call", None)),
    }
    return fields | {"culprits": found.culprits, "notes": [*found.notes, *fields.get("notes", [])]}


@contextlib.contextmanager
def _places(folder: Folder, packages: added.Added) -> Iterator[Places]:
    """They lie under the lab's folder, which a container is more likely to see than /tmp."""
    home = (folder.build / "scripts").absolute()
    worker = home / f"worker-{digest(worker_files())}"  # it is kept, and so is its bytecode
    home.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=home, ignore_cleanup_errors=True) as scratch:
        if not worker.exists():
            lay_out(Path(scratch, "worker"), _STARTUP)
            with contextlib.suppress(OSError):  # another job was quicker
                Path(scratch, "worker").rename(worker)
        yield {
            "home": str(folder.root.absolute()),
            "scratch": scratch,
            "worker": str(worker),
            "packages": str(packages.folder) if packages.folder else None,
            "ignored": [str(one.absolute()) for one in (home, folder.build / "compile", folder.environments)],
        }


def _cache_variables(target: Target, folder: Folder) -> dict[str, str]:
    """Each stack keeps what it has compiled for scripts, as a user's own cache would."""
    cache = (folder.build / "compile" / f"{target.probe.fingerprint}-{target.machine.id}" / "scripts").absolute()
    wanted = {"TORCHINDUCTOR_CACHE_DIR": str(cache), "TRITON_CACHE_DIR": str(cache / "triton")}
    return {name: value for name, value in wanted.items() if name not in launch.environment(target.stack)}
