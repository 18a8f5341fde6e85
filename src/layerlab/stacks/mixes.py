"""Lays out a mix: a virtual environment of links that is one stack, with some packages replaced or removed."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from layerlab.stacks.installed import Entry, Installed, Package, Place, minor

Changes = Mapping[str, Package | None]  # None: the package is removed
_Tree = dict[str, "Path | _Tree"]  # a path stands for a link to it

_OWN_TO_AN_ENVIRONMENT = ("bin", "lib", "lib64", "pyvenv.cfg", "conda-meta")
# A wheel finds these wheels' libraries by a relative path, which a link to its folder would lead back to its own stack.
_LIBRARY_WHEELS = ("nvidia-", "cuda-", "tensorrt")


def lay_out(root: Path, prefix: Path, python: str, installed: Installed, changes: Changes) -> dict[str, str]:
    """Makes the environment in the empty folder `root`, from the stack at `prefix`. Returns its variables.

    Code on PYTHONPATH stays there, since layerlab tells the user's own code from a library by its folder.
    """
    packages = {name: package for name, package in {**installed.packages, **changes}.items() if package}
    replacements = [package for package in changes.values() if package]
    site, beside = _Tree(), _Tree()
    moves_libraries = any(name.startswith(_LIBRARY_WHEELS) for name in changes)
    for package in [*replacements, *(package for name, package in packages.items() if name not in changes)]:
        if package.name in changes or package.is_in_site:
            needs_libraries = any(name.startswith(_LIBRARY_WHEELS) for name in package.requires(python))
            by_file = moves_libraries and needs_libraries and package.origin != "conda"
            _add(site if package.is_in_site else beside, package, by_file)
    site_folder = root / f"lib/python{minor(python)}/site-packages"
    unowned = [path for place in reversed(installed.places) if place.is_site for path in place.unowned]
    _link(site_folder, {path.name: path for path in unowned if path.suffix != ".pth"} | site)
    for path in unowned:
        if path.suffix == ".pth" and path.name not in site:
            (site_folder / path.name).write_text(_without_folders(path), "utf-8")
    folders = [_link(root / ".path/0", beside)] if beside else []
    for number, place in enumerate((place for place in installed.places if not place.is_site), 1):
        folders.append(_without(place, changes, root / f".path/{number}"))
    base = _make_interpreter(root, prefix, python, packages.values(), installed)
    conda = {"CONDA_PREFIX": str(base)} if (base / "conda-meta").is_dir() else {}  # Inductor looks for OpenMP there
    return {"PYTHONPATH": os.pathsep.join(map(str, folders)), "PYTHONNOUSERSITE": "1"} | conda


def _without(place: Place, changes: Changes, copy: Path) -> Path:
    """The folder itself if nothing in it changes, or else a copy of links."""
    kept = [package for package in place.packages if package.name not in changes]
    if len(kept) == len(place.packages):
        return place.folder
    tree: _Tree = {path.name: path for path in place.unowned}
    for package in kept:
        _add(tree, package)
    return _link(copy, tree)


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


def _link(folder: Path, tree: Mapping[str, "Path | _Tree"]) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name, source in tree.items():
        if isinstance(source, Path):
            (folder / name).symlink_to(source)
        else:
            _link(folder / name, source)
    return folder


def _make_interpreter(root: Path, prefix: Path, python: str, packages: Iterable[Package], stack: Installed) -> Path:
    """Makes the bin folder, whose commands run the mix's own Python. Returns the prefix of the real interpreter."""
    names, own, config = (f"python{minor(python)}", "python3", "python"), root / "bin/python", prefix / "pyvenv.cfg"
    real = next(filter(Path.exists, (prefix / "bin" / name for name in names)), prefix / "bin/python").resolve()
    # A virtual environment's interpreter may be a copy, and then only its settings say where Python is.
    named = re.search(r"^home *= *(.*\S)", config.read_text("utf-8-sig"), re.MULTILINE) if config.exists() else None
    home = Path(named[1]) if named and real.is_relative_to(prefix) else real.parent
    (root / config.name).write_text(f"home = {home}\ninclude-system-site-packages = false\n", "utf-8")
    _link(own.parent, dict.fromkeys(names, real))
    files = [path for package in packages for path in package.commands]
    if config.exists() or (prefix / "conda-meta").is_dir():
        _link(root, {path.name: path for path in prefix.iterdir() if path.name not in _OWN_TO_AN_ENVIRONMENT})
        owned = {path for package in stack.packages.values() for path in package.commands}
        files += [path for path in (prefix / "bin").iterdir() if path not in owned]
    for path in files:
        _adopt_command(path, own)
    return home.parent


def _adopt_command(path: Path, python: Path) -> None:
    """Links a command, or copies it if it is a script that names the interpreter of another environment."""
    if os.path.lexists(copy := python.with_name(path.name)) or not (path.is_file() and os.access(path, os.R_OK)):
        return
    with path.open("rb") as file:
        if re.match(rb"#!.*python", file.readline(512)):
            _write_command(copy, python, file.read())
        else:
            copy.symlink_to(path)


def _write_command(path: Path, python: Path, code: bytes) -> None:
    """A `#!` line can hold neither a long path nor a space, so the shell starts Python, as in pip's scripts."""
    start = f"#!/bin/sh\n'''exec' {shlex.quote(str(python))} \"$0\" \"$@\"\n' '''\n"
    path.write_bytes(start.encode() + code)
    path.chmod(0o755)
