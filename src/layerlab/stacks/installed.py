"""The packages that a stack can import, with the files of each, as read from its folders. Nothing is run."""

import contextlib
import csv
import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from packaging.utils import canonicalize_name

from layerlab.util.digest import digest

if TYPE_CHECKING:
    from packaging.requirements import Requirement

log = logging.getLogger(__name__)

Origin = Literal["index", "conda", "url", "editable", "path"]  # "path": a module that no installer knows of
Entry = tuple[str, ...]  # the parts of a path within a folder of packages

SITE_FOLDERS = {"site-packages", "dist-packages"}
_CODE = (".py", ".so", ".pth")
_NOT_A_PACKAGES_OWN = ("..", "", "bin", "__pycache__")


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    version: str
    origin: Origin
    folder: Path
    is_in_site: bool  # and so not in a folder of the user's own on PYTHONPATH
    entries: tuple[Entry, ...]  # its files and folders. A folder that it shares with others is listed by its contents
    content: str  # a digest, which tells two builds or two checkouts of one version apart
    metadata: PathDistribution | None = None
    commands: tuple[Path, ...] = ()  # the files that it has put into a bin folder

    @property
    def modules(self) -> set[str]:
        listed = (self.metadata.read_text("top_level.txt") or "").split() if self.metadata else []
        return {*listed, *(entry[0].partition(".")[0] for entry in self.entries)}

    @property
    def url(self) -> str:
        return str(_direct_url(self.metadata).get("url", ""))

    @cached_property
    def _requirements(self) -> list["Requirement"]:
        from packaging.requirements import InvalidRequirement, Requirement

        found = []
        for text in (self.metadata.requires or ()) if self.metadata else ():
            try:
                found.append(Requirement(text))
            except InvalidRequirement:
                log.debug("%s has a requirement that cannot be read: %s", self.name, text)
        return found

    @property
    def mentioned(self) -> set[str]:
        """The packages that it requires, if only for an extra."""
        return {canonicalize_name(needed.name) for needed in self._requirements}

    def requires(self, python: str) -> dict[str, "Requirement"]:
        """What it needs on that release of Python, without any extra, by name."""
        from packaging.requirements import Requirement

        markers = {"python_version": minor(python), "python_full_version": python, "extra": ""}
        wanted = (needed for needed in self._requirements if not needed.marker or needed.marker.evaluate(markers))
        found: dict[str, Requirement] = {canonicalize_name(needed.name): needed for needed in wanted}
        # torch is gigabytes to read, and only warns beside another numpy.
        if "numpy" in found and self.name != "torch" and self._is_built_for_numpy_1:
            found["numpy"] = Requirement(f"numpy{found['numpy'].specifier & '<2'}")
        return found

    @cached_property
    def _is_built_for_numpy_1(self) -> bool:
        """Such a package cannot be imported beside numpy 2, and few of them say so.

        Compiled code loads numpy by a module's name, which numpy 2's headers have changed.
        """
        for path in self._files("*.so"):
            with contextlib.suppress(OSError):
                if b"numpy.core._multiarray_umath" in (code := path.read_bytes()):
                    return b"numpy._core._multiarray_umath" not in code
        return False

    def _files(self, pattern: str) -> Iterator[Path]:
        for path in (self.folder.joinpath(*entry) for entry in self.entries):
            yield from [path] if path.match(pattern) else path.rglob(pattern)

    @property
    def fits_any_python(self) -> bool:
        """Whether none of its code was compiled for one release of Python."""
        return not any(self._files("*.cpython-*.so"))


@dataclass(frozen=True)
class Place:
    """One folder of the import path."""

    folder: Path
    packages: list[Package]
    unowned: list[Path]  # what belongs to no package
    is_site: bool


@dataclass(frozen=True)
class Installed:
    places: list[Place]  # in the order in which they are searched
    packages: dict[str, Package] = field(default_factory=dict)  # those that an import finds


def read(import_path: Sequence[str], on_top: Path | None = None) -> Installed:
    """Leaves out the standard library, and the sources of editable installs, which their .pth files stand for.

    `on_top` holds the packages that were added to the stack for a program.
    """
    places = [read_folder(on_top, is_site=True)] if on_top else []
    editable: set[str] = set()
    for folder in dict.fromkeys(map(Path, import_path)):
        is_standard = folder.name == "lib-dynload" or (folder / "os.py").exists()
        if folder.is_dir() and not is_standard and str(folder) not in editable:
            places.append(place := read_folder(folder, not SITE_FOLDERS.isdisjoint(folder.parts)))
            editable.update(path for package in place.packages for path in _paths_added_by(package))
    return Installed(places, {package.name: package for place in reversed(places) for package in place.packages})


def read_folder(folder: Path, is_site: bool) -> Place:
    described = {path: PathDistribution(path) for path in sorted(folder.glob("*-info")) if _is_metadata(path)}
    records = {path: list(csv.reader((of.read_text("RECORD") or "").splitlines())) for path, of in described.items()}
    entries = _entries_by_owner({path: _files(path, rows) for path, rows in records.items()})
    packages = [_package(path, described[path], records[path], entries[path], is_site) for path in described]
    owned = {entry[0] for package in packages for entry in package.entries} | {"__pycache__"}
    unowned = [path for path in sorted(folder.iterdir()) if path.name not in owned]
    named = {package.name for package in packages}
    modules = [path for path in unowned if _is_module(path) and canonicalize_name(path.stem) not in named]
    packages += [_bare_module(path, is_site) for path in modules]
    return Place(folder, packages, [path for path in unowned if path not in modules], is_site)


def minor(python: str) -> str:
    return ".".join(python.split(".")[:2])


def _is_metadata(path: Path) -> bool:
    return path.suffix in (".dist-info", ".egg-info") and bool(PathDistribution(path).metadata.get_all("Name"))


def _files(metadata: Path, record: list[list[str]]) -> list[Entry]:
    """Debian and some conda packages keep no list of files, so their top-level modules must do."""
    files = [tuple(row[0].split("/")) for row in record if row]
    if not files:
        names = (PathDistribution(metadata).read_text("top_level.txt") or re.split(r"[-.]", metadata.name)[0]).split()
        patterns = (name + end for name in names for end in ("", ".py", ".*so"))
        files = [(path.name,) for pattern in patterns for path in metadata.parent.glob(pattern)]
    return [(metadata.name,), *(parts for parts in files if parts[0] not in (*_NOT_A_PACKAGES_OWN, metadata.name))]


def _entries_by_owner(files: Mapping[Path, list[Entry]], depth: int = 1) -> dict[Path, list[Entry]]:
    """Cuts each file's path down to the outermost folder that no other package has a file in."""
    under: dict[Entry, dict[Path, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for owner, of_owner in files.items():
        for parts in of_owner:
            under[parts[:depth]][owner].append(parts)
    entries: dict[Path, list[Entry]] = defaultdict(list)
    for entry, owners in under.items():
        is_shared_folder = len(owners) > 1 and all(len(of_owner[0]) > depth for of_owner in owners.values())
        found = _entries_by_owner(owners, depth + 1) if is_shared_folder else {owner: [entry] for owner in owners}
        for owner, of_owner in found.items():
            entries[owner] += of_owner
    return entries


def _package(
    path: Path, metadata: PathDistribution, record: list[list[str]], entries: list[Entry], is_site: bool
) -> Package:
    direct, folder = _direct_url(metadata), path.parent
    origin: Origin = "url" if direct else "index"
    content = digest(sorted(row[:2] for row in record if row and row[0].endswith(_CODE) and "bin/" not in row[0]))
    if (metadata.read_text("INSTALLER") or "").strip() == "conda":
        origin = "conda"
    elif direct.get("dir_info", {}).get("editable"):
        origin = "editable"
    elif not record and not is_site:
        origin, content = "path", _digest_of_code(folder.joinpath(*entry) for entry in entries)
    commands = (row[0] for row in record if row and re.fullmatch(r"(\.\./)*bin/[^/]+", row[0]))
    files = tuple(Path(os.path.normpath(folder / name)) for name in commands)
    name = canonicalize_name(metadata.metadata["Name"])
    return Package(name, metadata.version or "0", origin, folder, is_site, tuple(entries), content, metadata, files)


def _is_module(path: Path) -> bool:
    return path.stem.isidentifier() and (path.suffix == ".py" or (path / "__init__.py").is_file())


def _bare_module(path: Path, is_site: bool) -> Package:
    name, content = canonicalize_name(path.stem), _digest_of_code([path])
    return Package(name, f"(source {content[:7]})", "path", path.parent, is_site, ((path.name,),), content)


def _digest_of_code(paths: Iterable[Path]) -> str:
    files = (file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.suffix in _CODE)
    readable = (file for file in files if file.is_file() and os.access(file, os.R_OK))
    return digest([file.read_text("latin-1") if file.suffix == ".py" else file.stat().st_size for file in readable])


def _direct_url(metadata: PathDistribution | None) -> dict[str, dict[str, object]]:
    try:
        return dict(json.loads((metadata and metadata.read_text("direct_url.json")) or "{}"))
    except (ValueError, TypeError):
        return {}


def _paths_added_by(package: Package) -> list[str]:
    files = (package.folder / entry[0] for entry in package.entries if entry[0].endswith(".pth"))
    lines = (line for path in files if path.is_file() for line in path.read_text(errors="replace").splitlines())
    return [os.path.abspath(package.folder / line.strip()) for line in lines if line.strip()]
