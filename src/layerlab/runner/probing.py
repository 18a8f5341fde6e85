"""Asks a stack what it is, and remembers the answer until one of its files changes."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from layerlab.digest import digest
from layerlab.files import write_whole
from layerlab.folder import Folder
from layerlab.runner.parent import Parent, process_error
from layerlab.stacks import launch
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack

PROBE_SECONDS = 300


class _Remembered(BaseModel):
    probe: Probe
    stamps: dict[str, str]


def ask(parent: Parent, folder: Folder) -> Probe:
    stack = parent.stack
    *replies, last = parent.ask({"do": "probe", "timeout": PROBE_SECONDS})
    if not replies:
        raise process_error(stack, "it failed to load its libraries", last["ended"]["code"], last["ended"]["log"])
    probe = Probe(**replies[0]["probe"], variables=launch.steering_variables(stack))
    write_whole(_path(stack, folder), _Remembered(probe=probe, stamps=_stamps(stack, probe, folder)).model_dump_json())
    return probe


def recall(stack: Stack, folder: Folder) -> Probe | None:
    if stack.recipe.launcher:  # a container's files cannot be watched from here
        return None
    try:
        remembered = _Remembered.model_validate_json(_path(stack, folder).read_bytes())
    except (OSError, ValidationError):
        return None
    return remembered.probe if remembered.stamps == _stamps(stack, remembered.probe, folder) else None


def _path(stack: Stack, folder: Folder) -> Path:
    key = [launch.command(stack, folder), launch.steering_variables(stack), launch.finding_variables(stack)]
    return folder.build / "probes" / f"{digest(key)}.json"


def _stamps(stack: Stack, probe: Probe, folder: Folder) -> dict[str, str]:
    """A folder's time changes when a package or a library is put in or taken out."""
    searched = launch.finding_variables(stack).get("LD_LIBRARY_PATH", "").split(os.pathsep)
    watched = [
        launch.interpreter(stack, folder),
        f"{probe.prefix}/conda-meta",
        *probe.import_path,
        *probe.libraries,
        *map(os.path.dirname, probe.libraries),
        *filter(None, searched),
    ]
    found = {path: os.stat(path) for path in watched if os.path.exists(path)}
    return {path: f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns}" for path, stat in found.items()}
