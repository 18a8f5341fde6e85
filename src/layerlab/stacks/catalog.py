"""Turns a stack argument into stacks."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from layerlab.stacks.model import Recipe, Stack, read_stacks
from layerlab.util.errors import LabError, suggest
from layerlab.util.folder import YAML_SUFFIXES, Folder


class Catalog:
    """The series and stacks declared under envs/."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    @cached_property
    def series(self) -> dict[str, list[Stack]]:
        return {name: read_stacks(path) for name, path in sorted(self.folder.yaml_files("envs").items())}

    def resolve(self, argument: str) -> list[Stack]:
        """The stacks that an argument names: a stack, a series, a file of either, or the path of an interpreter."""
        path = self.folder.root / os.path.expanduser(argument)
        if path.suffix.lower() in YAML_SUFFIXES:
            return [replace(stack, file=argument) for stack in read_stacks(path)]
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
        if not os.access(path, os.X_OK):
            raise LabError("no such Python interpreter", argument)
        return [Stack(argument, Recipe(python=str(path)), self.folder.root)]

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
        return list(stacks.values())
