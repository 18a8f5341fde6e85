"""What a stack is, and how its files are read."""

import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, field_validator, model_validator

from layerlab.util import yamlfile
from layerlab.util.errors import LabError
from layerlab.util.package_files import PackageFile
from layerlab.util.yamlnode import Node, names

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]*")

Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Command = Annotated[list[str], BeforeValidator(lambda value: shlex.split(value) if isinstance(value, str) else value)]


class Recipe(BaseModel, frozen=True):
    """Either packages to pin and build, or an interpreter that already exists."""

    conda: Texts = []
    pip: Texts = []
    overrides: Texts = []  # pip requirements that win over torch's own `==` pins
    python_version: str = "3.11"  # used only by a stack built from pip packages alone
    python: str | None = None
    cudnn: str | None = None
    env: dict[str, str] = {}
    launcher: Command = []

    @field_validator("env")
    @classmethod
    def _holds_variables(cls, env: dict[str, str]) -> dict[str, str]:
        for name, value in env.items():
            if not re.fullmatch(r"[^\W\d][\w.-]*", name):
                raise ValueError(f"'{name}' is not a variable's name. Write NAME: value, with quotes around any commas")
            if "\0" in value:
                raise ValueError(f"the value of {name} holds a NUL character")
        return env

    @model_validator(mode="after")
    def _is_pinned_or_existing(self) -> Self:
        if bool(self.conda or self.pip) == bool(self.python):
            raise ValueError("give either 'python' (an existing interpreter), or 'conda' or 'pip' packages")
        if self.cudnn and not self.python:
            raise ValueError(
                "'cudnn' needs 'python' (an existing interpreter); a built stack pins its cuDNN under 'overrides'"
            )
        return self


class OnDemand(NamedTuple):
    """How a variant of a stack is made when it is first needed."""

    paths: tuple[Path, ...]  # they exist once it is made
    make: Callable[[], object]


@dataclass(frozen=True)
class Stack:
    name: str
    recipe: Recipe
    home: Path  # the folder of its file: locks and relative paths are found from here
    file: str | None = field(default=None, compare=False)  # set if the user gave the stack as a file, not by name
    on_demand: OnDemand | None = field(default=None, compare=False)
    follows: str | None = field(default=None, compare=False)  # the stack before it in its series' file
    is_requirement: bool = False  # it was named by a requirement or a file of them, and is locked when first built
    source: PackageFile | None = None  # the user's requirements file or lock, if the stack is one
    has_added_packages: bool = False  # it already holds a program's own packages, in versions that must stay
    build_name: str | None = None  # of such a stack; it changes with each edit of the file

    @property
    def pinned(self) -> bool:
        return self.recipe.python is None

    @property
    def slug(self) -> str:
        """The name, escaped for use as a file name. An existing interpreter's name is its path."""
        return re.sub(r"[^A-Za-z0-9.+-]|^[.-]", lambda found: f"_{ord(found[0]):x}_", self.name)

    @property
    def file_name(self) -> str:
        """What its build and its locks are called."""
        return self.build_name or (self.slug if self.is_requirement else self.name)

    def path(self, text: str) -> Path:
        """A path from the stack's file, made absolute. Symlinks are not resolved, because a venv's python is one."""
        return self.home.absolute() / os.path.expanduser(text)


def checked_name(name: str, place: str) -> str:
    if not NAME.fullmatch(name):
        raise LabError(f"the name '{name}' may hold only letters, digits and . _ + -", place)
    return name


def read_stacks(path: Path) -> list[Stack]:
    """The stacks of a series file, in order, or the one stack of a stack file."""
    root = yamlfile.read(path)
    shared = root.fields("a stack or series file", {*Recipe.model_fields, "description", "name", "stacks"})
    shared.pop("description", None)
    name = shared.pop("name").text("name") if "name" in shared else re.sub(r"[^\w.+-]+", "-", path.stem)
    if "stacks" not in shared:
        return [_stack(name, shared, root.place, path)]

    listed = shared.pop("stacks")
    stacks: dict[str, Stack] = {}
    if isinstance(listed.value, str):
        listed = Node([Node(word, listed.place) for word in names(listed.value)], listed.place)
    for entry in listed.items("stacks"):
        of_entry = {"version": entry}
        if not isinstance(entry.value, str):
            of_entry = entry.fields("a stack", {*Recipe.model_fields, "name", "version"})
        if not of_entry.keys() & {"name", "version"}:
            raise LabError("a stack of a series needs a 'version' or a 'name'", entry.place)
        version = of_entry.pop("version").text("version") if "version" in of_entry else ""
        label = of_entry.pop("name").text("name") if "name" in of_entry else f"{name}-{version}"
        if label in stacks:
            raise LabError(f"the stack '{label}' is listed twice", entry.place)
        keys = {key: _with_version(node, version) for key, node in (shared | of_entry).items()}
        stacks[label] = replace(_stack(label, keys, entry.place, path), follows=next(reversed(stacks), None))
    if not stacks:
        raise LabError("the series lists no stacks", listed.place)
    return list(stacks.values())


def _stack(name: str, keys: dict[str, Node], place: str, path: Path) -> Stack:
    return Stack(checked_name(name, place), Node(keys, place).model(Recipe, "a stack"), path.parent)


def _with_version(node: Node, version: str) -> Node:
    if isinstance(node.value, str):
        return Node(re.sub(r"(?i)\{version\}", lambda _: version, node.value), node.place)
    if isinstance(node.value, list):
        return Node([_with_version(item, version) for item in node.value], node.place)
    return Node({key: _with_version(item, version) for key, item in node.value.items()}, node.place)
