"""Turns a stack argument into stacks."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from layerlab.stacks import from_files
from layerlab.stacks.model import Recipe, Stack, read_stacks
from layerlab.util.errors import LabError, suggest
from layerlab.util.folder import YAML_SUFFIXES, Folder
from layerlab.util.package_files import PackageFile

_WITH_NUMPY_1 = (
    "2.0.0",
    "2.0.1",
    "2.1.0",
    "2.1.1",
    "2.1.2",
    "2.2.0",
    "2.2.1",
    "2.2.2",
)  # the releases built against it


class Catalog:
    """The series and stacks declared under envs/."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    @cached_property
    def series(self) -> dict[str, list[Stack]]:
        return {name: read_stacks(path) for name, path in sorted(self.folder.yaml_files("envs").items())}

    def resolve(self, argument: str) -> list[Stack]:
        """The stacks that an argument names: a stack, a series, a file of either, an interpreter or requirements."""
        path = self.folder.root / os.path.expanduser(argument)
        if path.suffix.lower() in YAML_SUFFIXES:
            return [replace(stack, file=argument) for stack in read_stacks(path)]
        if not path.is_dir() and (file := PackageFile.named(argument, self.folder.root)):
            return [from_files.stack_of(file, argument, self.folder)]
        if os.sep not in argument and re.match(r"torch\s*[=<>~!]", argument, re.IGNORECASE):
            return [self._required(argument)]
        if os.sep not in argument:
            named = {stack.name: [stack] for stacks in self.series.values() for stack in stacks} | self.series
            for name, stacks in named.items():
                if name.lower() == argument.lower():
                    return stacks
            on_path = shutil.which(argument) if argument.startswith("python") else None
            if on_path is None and not (path / "bin/python").exists():
                patches = [
                    name for name in named if name.startswith(f"{argument.lower()}.")
                ]  # suggest 2.10.0, not 2.1.0
                raise LabError(f"no stack or series is called '{argument}'. {suggest(argument, patches or named)}")
            path = Path(on_path or path)
        if path.is_dir():
            path = path / "bin/python"
        if path.exists() and not os.access(path, os.X_OK):
            advice = "A requirements file's name must end in .txt, and a lock's in .lock or be pylock.NAME.toml"
            raise LabError(f"it is not a Python interpreter. {advice}", argument)
        if not path.exists():
            raise LabError("no such Python interpreter", argument)
        return [Stack(argument, Recipe(python=str(path)), self.folder.root)]

    def _required(self, argument: str) -> Stack:
        from packaging.requirements import InvalidRequirement, Requirement

        try:
            torch = Requirement(argument.lower())
        except InvalidRequirement:
            raise LabError(f"'{argument}' is not a requirement such as torch==2.5.1") from None
        is_old = "2.3.0" not in torch.specifier and any(version in torch.specifier for version in _WITH_NUMPY_1)
        recipe = Recipe(pip=[str(torch), "numpy<2" if is_old else "numpy", "setuptools"])
        return Stack(str(torch), recipe, self.folder.results, is_requirement=True)

    def resolve_one(self, argument: str) -> Stack:
        first, *others = self.resolve(argument)
        if others:
            raise LabError(f"'{argument}' is a series. Name one of its stacks, such as {first.name}")
        return first

    def resolve_all(self, arguments: Iterable[str]) -> list[Stack]:
        stacks: dict[str, Stack] = {}
        for argument in arguments:
            for stack in self.resolve(argument):
                if stacks.setdefault(stack.name, stack) != stack:
                    raise LabError(f"two different stacks are called '{stack.name}'; give one another name")
        from_files.check_copies(stacks.values())
        return list(stacks.values())
