"""Lays out a mix: a virtual environment of links that is one stack, with some packages replaced or removed."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from layerlab.stacks.installed import Entry, Installed, Package, Place, minor
from layerlab.util.folder import Folder
from layerlab.worker.protocol import RUN_BY_PYTHON_BESIDE

Changes = Mapping[str, Package | None]  # None: the package is removed
_Tree = dict[str, "Path | _Tree"]  # a path stands for a link to it

_VENV_CONFIG = "pyvenv.cfg"
_OWN_TO_AN_ENVIRONMENT = ("bin", "lib", "lib64", _VENV_CONFIG, "conda-meta", ".path")
# A wheel finds these wheels' libraries by a relative path, which a link to its folder would lead back to its own stack.
_LIBRARY_WHEELS = ("nvidia-", "cuda-", "tensorrt")


def versions_of(changes: Changes) -> dict[str, str | None]:
    return {name: package.version if package else None for name, package in changes.items()}


def home(folder: Folder) -> Path:
    (path := (folder.environments / "mixes").absolute()).mkdir(parents=True, exist_ok=True)
    return path


@dataclass(frozen=True)
class Mix:
    """An environment in the folder `root`, made from the stack at `prefix`. It can be moved once it is laid out.

    Code on PYTHONPATH stays there, since layerlab tells the user's own code from a library by its folder.
    """

    root: Path
    prefix: Path
    python: str  # the release
    installed: Installed

    @property
    def site(self) -> Path:
        return self.root / f"lib/python{minor(self.python)}/site-packages"

    def variables(self, changed: Collection[str]) -> dict[str, str]:
        """Those that its Python must start with. They are known before it is laid out."""
        folders = [self.root / ".path/0", *(folder for _, folder in self._on_path(changed))]
        base = self._interpreter()[1].parent
        conda = {"CONDA_PREFIX": str(base)} if (base / "conda-meta").is_dir() else {}  # Inductor finds OpenMP there
        return {"PYTHONPATH": os.pathsep.join(map(str, folders)), "PYTHONNOUSERSITE": "1"} | conda

    def lay_out(self, changes: Changes) -> None:
        kept = (package for name, package in self.installed.packages.items() if name not in changes)
        packages, site, beside = [*filter(None, changes.values()), *kept], _Tree(), _Tree()
        moves_libraries = any(name.startswith(_LIBRARY_WHEELS) for name in changes)
        for package in (package for package in packages if package.name in changes or package.is_in_site):
            by_file = moves_libraries and any(name.startswith(_LIBRARY_WHEELS) for name in package.mentioned)
            _add(site if package.is_in_site else beside, package, by_file and package.origin != "conda")
        unowned = [path for place in reversed(self.installed.places) if place.is_site for path in place.unowned]
        _link(self.site, {path.name: path for path in unowned if path.suffix != ".pth"} | site)
        for path in unowned:
            if path.suffix == ".pth" and path.name not in site:
                (self.site / path.name).write_text(_without_folders(path), "utf-8")
        _link(self.root / ".path/0", beside)
        for place, folder in self._on_path(changes):
            if folder != place.folder:
                tree: _Tree = {path.name: path for path in place.unowned}
                for package in (package for package in place.packages if package.name not in changes):
                    _add(tree, package)
                _link(folder, tree)
        self._make_bin(packages)

    def _on_path(self, changed: Collection[str]) -> Iterator[tuple[Place, Path]]:
        """Each place on PYTHONPATH with the folder that stands for it: a copy of links, if anything in it changes."""
        for number, place in enumerate((place for place in self.installed.places if not place.is_site), 1):
            is_changed = any(package.name in changed for package in place.packages)
            yield place, self.root / f".path/{number}" if is_changed else place.folder

    def _interpreter(self) -> tuple[Path, Path]:
        """The real interpreter, and the bin folder of its Python. In a virtual environment it may be a copy."""
        paths, config = [self.prefix / "bin" / name for name in self._python_names], self.prefix / _VENV_CONFIG
        real = next(filter(Path.exists, paths), paths[-1]).resolve()
        named = re.search(r"^home *= *(.*\S)", config.read_text("utf-8-sig"), re.MULTILINE) if config.exists() else None
        return real, Path(named[1]) if named and real.is_relative_to(self.prefix) else real.parent

    @property
    def _python_names(self) -> tuple[str, ...]:
        return f"python{minor(self.python)}", "python3", "python"

    def _make_bin(self, packages: Iterable[Package]) -> None:
        (real, base), root, prefix = self._interpreter(), self.root, self.prefix
        (root / _VENV_CONFIG).write_text(f"home = {base}\ninclude-system-site-packages = false\n", "utf-8")
        _link(root / "bin", dict.fromkeys(self._python_names, real))
        files = [path for package in packages for path in package.commands]
        if (prefix / _VENV_CONFIG).exists() or (prefix / "conda-meta").is_dir():
            _link(root, {path.name: path for path in prefix.iterdir() if path.name not in _OWN_TO_AN_ENVIRONMENT})
            owned = {path for package in self.installed.packages.values() for path in package.commands}
            files += [path for path in (prefix / "bin").iterdir() if path not in owned]
        for path in files:
            _adopt_command(path, root / "bin" / path.name)


def _without_folders(pth: Path) -> str:
    """The folders that the file adds have been read as places of their own, and would bring back what was removed."""
    lines = pth.read_text("utf-8-sig", errors="replace").splitlines(keepends=True)
    return "".join(line for line in lines if line.startswith("import") and "addsitedir" not in line)


def _add(tree: _Tree, package: Package, by_file: bool = False) -> None:
    for entry in package.entries:
        path = package.folder.joinpath(*entry)
        if by_file and path.is_dir():
            for file in (file for file in path.rglob("*") if not file.is_dir()):
                _insert(tree, file.relative_to(package.folder).parts, file)
        elif path.exists():
            _insert(tree, entry, path)


def _insert(tree: _Tree, entry: Entry, source: Path) -> None:
    """Folders that two packages share are merged. Of two files, the first stays."""
    name, rest = entry[0], entry[1:]
    there = tree.setdefault(name, {} if rest else source)
    if there is source or (isinstance(there, Path) and not there.is_dir()) or not (rest or source.is_dir()):
        return
    if isinstance(there, Path):
        there = tree[name] = _Tree({child.name: child for child in there.iterdir()})
    for inner, path in [(rest, source)] if rest else [((child.name,), child) for child in source.iterdir()]:
        _insert(there, inner, path)


def _link(folder: Path, tree: Mapping[str, "Path | _Tree"]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in tree.items():
        if isinstance(source, Path):
            (folder / name).symlink_to(source)
        else:
            _link(folder / name, source)


def _adopt_command(path: Path, copy: Path) -> None:
    """Links a command, or copies it if it is a script that names the interpreter of another environment."""
    if os.path.lexists(copy) or not (path.is_file() and os.access(path, os.R_OK)):
        return
    with path.open("rb") as file:
        if re.match(rb"#!.*python", file.readline(512)):
            copy.write_bytes(RUN_BY_PYTHON_BESIDE.encode() + file.read())
            copy.chmod(0o755)
        else:
            copy.symlink_to(path)
