"""A user's requirements file, uv.lock or pylock.toml: which it is, whose it is, and whether it has been edited.

Only uv reads the requirements in them.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, Self
from urllib.parse import unquote

from layerlab.util.digest import digest
from layerlab.util.errors import LabError
from layerlab.util.files import decoded

Kind = Literal["requirements", "uv.lock", "pylock", "script"]

MAX_BYTES = 2**26
INCLUDE = re.compile(r"(\s*(?:-[rc]\s*|--(?:requirement|constraint)[\s=]+))(?!\w+://)(\S.*?)\s*(?:\s#.*)?")

_NAME = re.compile(
    r"(.*(?:\.(?:txt|in|pip|lock)(?:\.(?:old|orig|bak|base|main|new))?|(?:pylock|pyproject)[^/]*\.toml))(?:\[([\w\s,.-]*)\])?",
    re.IGNORECASE,
)
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")
_SOURCE_SUFFIXES = (".py", ".pyx", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".rs")
_NOT_SOURCE = ("build", "dist", "results", "target", "node_modules", "__pycache__")
_COMPILES = re.compile(r"ext[_-]modules|maturin|scikit.build|mesonpy|rust_extensions")
_PATH_IN_TOML = re.compile(r"""\b(?:path|editable|directory|registry) *= *["']([^"']+)["']""")
_PATH_IN_REQUIREMENTS = re.compile(
    r"(?:^\s*(?:-[ef]|--editable|--find-links)?[\s=]*|@\s*)(?:file:(?://)?)?([^\s\[;#]+)"
)


@dataclass(frozen=True)
class PackageFile:
    path: Path  # absolute
    project: Path  # the folder from which a path such as that of `-e .` starts
    extras: tuple[str, ...] = ()  # of a lock, written as uv.lock[cpu]
    block: str = ""  # the TOML of its PEP 723 block, if the file is a script

    @classmethod
    def named(cls, argument: str, home: Path) -> Self | None:
        """The file that an argument names, or None if its name is not that of such a file."""
        if not (found := _NAME.fullmatch(argument)):
            return None
        path = Path(os.path.abspath(home / os.path.expanduser(found[1])))
        markers = (*_PROJECT_FILES, ".git")
        projects = (folder for folder in path.parents if any(os.path.exists(folder / name) for name in markers))
        return cls(path, next(projects, home.absolute()), tuple(re.findall(r"[\w.-]+", found[2] or "")))

    def __str__(self) -> str:
        return f"{self.path}{self.suffix}"

    @property
    def suffix(self) -> str:
        return f"[{','.join(self.extras)}]" if self.extras else ""

    @cached_property
    def kind(self) -> Kind:
        """Told by the content, since a copy of a lock may have any name."""
        if self.block:
            return "script"
        text = read(self.path)
        if re.search(r"(?m)^lock-version *=", text):
            return "pylock"
        if re.search(r"(?m)^version *= *\d+\s*$", text):
            return "uv.lock"
        if self.path.name == "pyproject.toml":
            raise LabError("it pins no versions. Run `uv lock`, and give uv.lock", str(self.path))
        if re.search(r'(?m)^(\[[\w\[].*\]\s*|\s*"_meta":.*|@EXPLICIT)$', text) or self.path.suffix.lower() == ".toml":
            advice = "Export it as a requirements file, as with `poetry export`, `pdm export` or `pipenv requirements`"
            raise LabError(f"it is not a requirements file, a uv.lock or a pylock.toml. {advice}", str(self.path))
        if self.extras:
            raise LabError(f"only a lock has extras such as {self.suffix}", str(self.path))
        return "requirements"

    def stamp(self) -> str:
        """A digest that changes with the file, the files that it includes, and the local packages that it names."""
        settings = [] if self.block else [self.project / name for name in ("pyproject.toml", "uv.toml")]
        contents = (part for path in (self.path, *self.includes()) for part in self._contents(path))
        return digest([self.extras, *contents, *(read(path) for path in settings if path.is_file())])

    def includes(self) -> list[Path]:
        """The files under its `-r` and `-c`, and under theirs."""
        return list(_includes(self.path, ())) if self.kind == "requirements" else []

    def homes(self, path: Path) -> list[Path]:
        """Where a path in this or an included file may start: the project, or a folder of it above the file."""
        between = [folder for folder in path.parents if folder.is_relative_to(self.project)]
        return list(dict.fromkeys([self.project, path.parent, *between]))

    def _contents(self, path: Path) -> Iterator[object]:
        text = os.path.expandvars(self.block or read(path))
        yield re.sub(r"://[^/\s]*@", "://", text)  # a new password is not a new stack
        paths = _PATH_IN_REQUIREMENTS if self.kind == "requirements" else _PATH_IN_TOML
        for line in text.splitlines():
            is_editable = bool(re.match(r"\s*(-e|--editable)", line) or re.search(r'editable *= *("|true)', line))
            for word in paths.findall(line):
                for local in (home / unquote(word) for home in self.homes(path)):
                    yield from _local_contents(local, is_editable)


def read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise LabError("it is over the limit of 64 MiB for a list of packages", str(path))
        text = decoded(path.read_bytes())
    except OSError as error:
        raise LabError(f"cannot read it: {error.strerror}", str(path)) from None
    if "\0" in text:
        raise LabError("it is not text; save it as UTF-8", str(path))
    return re.sub(r"\r\n?", "\n", text)


def included(line: re.Match[str], including: Path) -> Path:
    """The file of a line that matches INCLUDE."""
    return including.parent / os.path.expandvars(line[2].strip("\"'"))


def compiles(project: Path) -> bool:
    """Whether a local project has compiled code, which an editable install would build inside its folder."""
    return any(_COMPILES.search(read(project / name)) for name in _PROJECT_FILES if (project / name).is_file())


def _includes(path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if path.resolve() in above:
        raise LabError("it includes itself", str(path))
    for line in filter(None, map(INCLUDE.fullmatch, read(path).splitlines())):
        yield included(line, path)
        yield from _includes(included(line, path), (*above, path.resolve()))


def _local_contents(path: Path, is_editable: bool) -> Iterator[object]:
    """What decides the install of a local wheel, folder of wheels or project. Editable code is never copied."""
    if os.path.isfile(path):
        yield path.stat().st_size, path.stat().st_mtime_ns
    elif os.path.isdir(path):
        wheels = sorted([*path.glob("*.whl"), *path.glob("*.tar.gz")])
        yield [(wheel.name, *_local_contents(wheel, False)) for wheel in wheels]
        if described := [path / name for name in _PROJECT_FILES if (path / name).is_file()]:
            if any("requirements" in read(file) for file in described):  # it may read its dependencies from these
                described += sorted([*path.glob("requirements*.txt"), *path.glob("requirements/*.txt")])
            sources = [] if is_editable and not compiles(path) else sorted(_sources(path))
            yield [hashlib.sha256(file.read_bytes()).hexdigest() for file in (*described, *sources) if file.is_file()]


def _sources(project: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(project):
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or name in _NOT_SOURCE or Path(folder, name, "bin/python").exists())
        ]
        yield from (Path(folder, name) for name in names if name.endswith(_SOURCE_SUFFIXES))
