"""Probes a stack for the versions and libraries that it loads, and caches the answer until one of its files changes."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from layerlab.runner.parent import Parent, process_error
from layerlab.stacks import launch
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.util.digest import digest
from layerlab.util.files import write_whole
from layerlab.util.folder import Folder
from layerlab.worker.protocol import source_files

PROBE_SECONDS = 300
MAX_CHANGED_FILES = 10
_STARTUP = ("*customize.py", "*.pth")


class _Remembered(BaseModel):
    probe: Probe
    stamps: dict[str, str]
    sources: list[str]  # folders and files of Python code


def ask(parent: Parent, folder: Folder) -> Probe:
    stack = parent.stack
    *replies, last = parent.ask({"do": "probe", "timeout": PROBE_SECONDS})
    if not replies:
        raise process_error(stack, "it failed to load its libraries", last["ended"]["code"], last["ended"]["log"])
    reported = replies[0]["probe"]
    probe, sources = _as_stored(stack, reported), [*reported["source_folders"], *reported["startup"]]
    remembered = _Remembered(probe=probe, stamps=_stamps(stack, probe, sources, folder), sources=sources)
    write_whole(_path(stack, folder), remembered.model_dump_json())
    return probe


def recall(stack: Stack, folder: Folder) -> Probe | None:
    if stack.recipe.launcher:  # a container's files cannot be watched from here
        return None
    try:
        remembered = _Remembered.model_validate_json(_path(stack, folder).read_bytes())
    except (OSError, ValidationError):
        return None
    return (
        remembered.probe if remembered.stamps == _stamps(stack, remembered.probe, remembered.sources, folder) else None
    )


def _as_stored(stack: Stack, reported: dict[str, Any]) -> Probe:
    declared = {os.path.abspath(entry) for entry in stack.recipe.env.get("PYTHONPATH", "").split(os.pathsep) if entry}
    declared_startup = {path: code for path, code in reported["startup"].items() if os.path.dirname(path) in declared}
    changed = reported["changed"] | {
        os.path.basename(path): code for path, code in reported["startup"].items() if path not in declared_startup
    }
    whole = Probe(
        **reported,
        variables=launch.steering_variables(stack),
        source=digest(changed) if changed else None,
        changed_files=sorted(changed)[:MAX_CHANGED_FILES],
        own_startup=digest(declared_startup) if declared_startup else None,
        launcher=digest(stack.recipe.launcher) if stack.recipe.launcher else None,
    )
    shown = {name: launch.stored_value(name, value) for name, value in whole.variables.items()}
    if shown == whole.variables:
        return whole
    return Probe.model_validate(whole.model_dump() | {"variables": shown, "sealed_fingerprint": whole.fingerprint})


def _path(stack: Stack, folder: Folder) -> Path:
    key = [launch.command(stack, folder), launch.steering_variables(stack), launch.finding_variables(stack)]
    return folder.build / "probes" / f"{digest(key)}.json"


def _stamps(stack: Stack, probe: Probe, sources: list[str], folder: Folder) -> dict[str, str]:
    """File stats that invalidate the cached probe. A folder's mtime reveals an added or removed package or library."""
    searched = launch.finding_variables(stack).get("LD_LIBRARY_PATH", "").split(os.pathsep)
    watched = [
        launch.interpreter(stack, folder),
        f"{probe.prefix}/conda-meta",
        *probe.import_path,
        *probe.libraries,
        *map(os.path.dirname, probe.libraries),
        *filter(None, searched),
        *(str(path) for entry in probe.import_path for name in _STARTUP for path in Path(entry).glob(name)),
        *sources,
    ]
    found = {path: os.stat(path) for path in watched if os.path.exists(path)}
    stamps = {path: f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}" for path, stat in found.items()}
    code = (os.stat(path) for place in sources for path in sorted(source_files(place)))
    return stamps | {"code": digest([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in code])}
