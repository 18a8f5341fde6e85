"""Builds a pinned stack from its locks. A stamp file marks a finished build."""

import logging
import os
import platform
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from layerlab.stacks import conda, from_files, locks, pip
from layerlab.stacks.model import Stack
from layerlab.util.errors import StackError
from layerlab.util.folder import Folder

log = logging.getLogger(__name__)


def prefix(stack: Stack, folder: Folder) -> Path:
    return folder.environments / stack.file_name


def is_built(stack: Stack, folder: Folder) -> bool:
    if not stack.pinned:
        return not stack.on_demand or all(path.exists() for path in stack.on_demand.paths)
    if stack.is_requirement and not locks.lock_path(stack, "pip").exists():
        return False
    stamp = _stamp(stack, folder)
    return stamp.exists() and stamp.read_text() == _stamp_text(stack, folder)


def build(stack: Stack, folder: Folder) -> None:
    """Builds the stack unless it is built."""
    if is_built(stack, folder):
        return
    if stack.on_demand:
        try:
            stack.on_demand.make()
        except (StackError, OSError) as error:
            raise StackError(str(error), stack.name) from None
        return
    if folder.is_offline:
        advice = f"On a connected host, run: {command(stack, folder)}"
        raise StackError(f"it is not built, and nothing is built offline. {advice}", stack.name)
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        raise StackError(
            "stacks can be built only on Linux on x86-64; name an existing interpreter instead", stack.name
        )
    lock_requirements(stack)
    target, texts = prefix(stack, folder), locks.read_locks(stack)
    with _exclusive(stack, folder):
        if is_built(stack, folder):
            return
        _erase(stack, folder)
        try:
            log.info("Building %s: %d packages, downloaded once", stack.name, len(locks.pins(stack)))
            if "conda" in texts:
                conda.install(texts["conda"], target)
            else:
                pip.create(target, stack.recipe.python_version)
            if stack.source:
                from_files.install(stack.source, locks.lock_path(stack, "pip"), target)
            elif "pip" in texts:
                pip.install(locks.lock_path(stack, "pip"), target)
        except StackError as error:
            raise StackError(f"the build failed: {error}", stack.name) from None
        _stamp(stack, folder).write_text(_stamp_text(stack, folder))
        log.info("Built %s", stack.name)


def lock_requirements(stack: Stack) -> None:
    """Locks a stack that was named by its requirements, unless that has been done."""
    if stack.is_requirement and not locks.lock_path(stack, "pip").exists():
        try:
            locks.write_locks(stack)
        except StackError as error:
            raise StackError(f"it cannot be solved: {error}", stack.name) from None


def command(stack: Stack, folder: Folder) -> str:
    """The shell command that builds the stack, on any host that sees this folder at the same path."""
    place = f"LAYERLAB_ENVS={shlex.quote(str(folder.environments))} " if "LAYERLAB_ENVS" in os.environ else ""
    return f"cd {shlex.quote(str(folder.root))} && {place}layerlab stacks build {shlex.quote(stack.file or stack.name)}"


def remove(stack: Stack, folder: Folder) -> bool:
    """Deletes a build, whole or partial, and those of its file's earlier edits. Returns whether there was one."""
    builds = [stack] if stack.pinned and prefix(stack, folder).exists() else []
    if stack.source:
        edits = folder.environments.glob(f"{stack.file_name.rpartition('-')[0]}-*")
        builds = [replace(stack, build_name=path.name) for path in edits]
    for built in builds:
        with _exclusive(built, folder):
            _erase(built, folder)
    return bool(builds)


def _erase(stack: Stack, folder: Folder) -> None:
    _stamp(stack, folder).unlink(missing_ok=True)
    if prefix(stack, folder).exists():
        shutil.rmtree(prefix(stack, folder))


def _stamp(stack: Stack, folder: Folder) -> Path:
    return prefix(stack, folder) / ".layerlab-built"


def _stamp_text(stack: Stack, folder: Folder) -> str:
    """The locks' digest and the path. An environment hard-codes its path, so a moved one counts as not built."""
    return f"{locks.lock_digest(stack)} {prefix(stack, folder).resolve()}\n"


def _exclusive(stack: Stack, folder: Folder) -> FileLock:
    folder.environments.mkdir(parents=True, exist_ok=True)
    return FileLock(folder.environments / f".{stack.file_name}.lock")
