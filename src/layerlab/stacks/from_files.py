"""A requirements file, a uv.lock or a pylock.toml as a stack. Each edit of the file makes another build."""

import logging
import os
import re
import tempfile
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from layerlab.stacks import pip, uv
from layerlab.stacks.model import Recipe, Stack
from layerlab.stacks.user_packages import UserPackages, python_request
from layerlab.util.digest import digest
from layerlab.util.errors import LabError, StackError
from layerlab.util.folder import Folder
from layerlab.util.package_files import PackageFile

log = logging.getLogger(__name__)


def stack_of(file: PackageFile, name: str, folder: Folder) -> Stack:
    python = python_request(file)
    label = re.sub(r"[^A-Za-z0-9.+-]", "_", file.path.name).lstrip(".-")
    contents = digest([file.stamp(), python, *map(os.environ.get, uv.CHOOSING)])
    build_name = f"{label}-{digest([str(file), str(file.project)])[:6]}-{contents[:10]}"
    recipe = Recipe(pip=[f"-r {label}{file.suffix}"], python_version=python)
    return Stack(name, recipe, folder.results, is_requirement=True, source=file, build_name=build_name)


def check_copies(stacks: Iterable[Stack]) -> None:
    """A copy of an old requirements file includes today's files, so an upgrade in those would go unseen."""
    files = {stack.source: stack.name for stack in stacks if stack.source}
    for first, second in combinations(files, 2):
        if shared := {path.resolve() for path in first.includes()} & {path.resolve() for path in second.includes()}:
            both = f"{files[first]} and {files[second]} both include {min(shared)}"
            advice = "To compare two revisions, check the old one out whole, with `git worktree add ../base REVISION`"
            if first.stamp() == second.stamp():
                raise LabError(f"{both}, and differ in nothing. {advice}")
            log.warning("%s, so a change to that file is not compared. %s", both, advice)


def solve(file: PackageFile, python_version: str) -> str:
    """Returns the versions that the file gives here. They name no index and no URL, which may hold credentials."""
    with tempfile.TemporaryDirectory() as scratch:
        pip.create(empty := Path(scratch, "empty"), python_version)
        try:
            planned = UserPackages([file], file.project, Path(scratch)).plan(empty / "bin/python")
        except StackError as error:
            raise StackError(f"{error}{_advice(str(error))}") from None
    if "torch" not in planned:
        advice = "" if file.kind == "requirements" else f". If an extra does, name it, as in '{file.path.name}[cpu]'"
        raise StackError(f"it does not install torch{advice}")
    return "".join(
        f"# {name} comes from a path or a URL\n" if "://" in version else f"{name}=={version}\n"
        for name, version in planned.items()
    )


def install(file: PackageFile, lock: Path, prefix: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        pins = ("--constraint", lock.absolute()) if file.kind == "requirements" else ()
        UserPackages([file], file.project, Path(scratch)).install(prefix.absolute() / "bin/python", *pins)


def _advice(error: str) -> str:
    """For what `pip freeze` writes and no installer can read."""
    if build := re.search(r"torch\w*==[\d.]+\+(cpu|cu\d+)", error):
        return f"\n`pip freeze` leaves out the index that has this build. Add it, or set UV_TORCH_BACKEND={build[1]}"
    if re.search(r"file:///\S*(conda|croot|feedstock|/work\b)", error):
        return "\nIn a conda environment, write the file with `pip list --format=freeze`"
    return ""
