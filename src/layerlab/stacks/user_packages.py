"""Hands a user's own requirements and locks to uv, in such a way that nothing is written into the user's folders."""

import json
import os
import re
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from layerlab.stacks.uv import Uv
from layerlab.util.errors import StackError
from layerlab.util.package_files import INCLUDE, PackageFile, compiles, included, read

ANY_PYTHON = ">=3.9"

_PLANNED = re.compile(r"^ \+ ([\w.-]+)(?:==(\S+))?(?: @ (\S+)| \(from (\S+)\))?", re.MULTILINE)
# `pip freeze` writes an editable checkout as its git URL. uv takes such a URL, but not as editable.
_EDITABLE_URL = re.compile(r"^\s*(?:-e|--editable)[\s=]*(?=git\+)")
_FIND_LINKS = re.compile(r"\s*(?:-f|--find-links)[\s=]*(\S+)\s*(?:#.*)?")
_LOCAL = re.compile(
    r"(\s*(?:(?:-e|--editable)[\s=]*)?)(\.\.?/[^\s\[;#]*|\w[\w.-]*/[^\s\[;#]*|\.\.)(?=\s*$|\s+[;#\\-]|\[)"
)
_NOT_A_PACKAGE = "pkg-resources"  # which Debian's `pip freeze` lists


class UserPackages:
    """Requirements and files of them, or else one lock. uv reads copies, which are made in `scratch`."""

    def __init__(
        self,
        wanted: Sequence[str | PackageFile],
        home: Path,
        scratch: Path,
        is_left_out: Callable[[str], object] = lambda name: False,
    ) -> None:
        self._scratch, self._is_left_out, self._originals = scratch.absolute(), is_left_out, dict[str, str]()
        scratch.mkdir(exist_ok=True)
        files = [item for item in wanted if isinstance(item, PackageFile)]
        settings = self._write("setuptools.cfg", f"[egg_info]\negg_base = {self._scratch}\n")
        variables = {
            "DIST_EXTRA_CONFIG": str(settings),  # or setuptools writes an .egg-info folder into the project
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        if any(file.kind == "requirements" for file in files):
            # As with pip, a version that the first index lacks may come from the next. torch's indexes need that.
            variables["UV_INDEX_STRATEGY"] = "unsafe-first-match"
        self.uv = Uv(files[0].project if files else home, variables, self._originals)
        self.options: list[str | Path] = []
        self.files = [self._for_uv(file) for file in files]
        if plain := [item for item in wanted if isinstance(item, str)]:
            self.files.append(self._write("wanted.in", "\n".join(plain)))

    def plan(self, python: str | Path, *options: str | Path) -> dict[str, str]:
        """The version or URL of each package that would be installed. No wheel is downloaded for this."""
        printed = self._install(python, "--dry-run", *options)
        return {name: url or cached_url or version for name, version, url, cached_url in _PLANNED.findall(printed)}

    def install(self, python: str | Path, *options: str | Path) -> None:
        local = {name: unquote(url.removeprefix("file://")) for name, url in self.plan(python, *options).items()}
        for name, path in local.items():
            if os.path.isabs(path):
                options += ("--reinstall-package", name, *self._building_apart(name, Path(path)))
        self._install(python, *options)

    def _install(self, python: str | Path, *options: str | Path) -> str:
        files = [word for file in self.files for word in ("-r", str(file))]
        return self.uv("pip", "install", "--python", python, *files, *self.options, *options)

    def _building_apart(self, name: str, project: Path) -> list[str]:
        """The options that keep a local project's build out of its folder. Each stack needs its own compiled code."""
        if not project.is_dir():
            return []
        options = ["--no-editable-package", name] if compiles(project) else []
        backend = _toml(project / "pyproject.toml").get("build-system", {}).get("build-backend", "setuptools")
        if backend.startswith("setuptools"):
            setting = f"{name}:--build-option=build --build-base='{self._scratch / 'build' / name}'"
            options += ["--config-settings-package", setting]
        return options

    def _for_uv(self, file: PackageFile) -> Path:
        match file.kind:
            case "requirements":
                return self._requirements(file.path, file)
            case "script":
                return self._script(file.path, tomllib.loads(file.block))
            case "pylock":
                self.options += [f"--extra={extra}" for extra in file.extras]
                is_in_place = file.path.name.startswith("pylock.")
                return self._pylock(read(file.path), file.path.parent if is_in_place else file.project, file.path)
            case "uv.lock":
                return self._exported(file)

    def _requirements(self, path: Path, top: PackageFile) -> Path:
        """Copies a file and those that it includes. Each line keeps its number, for uv's messages."""
        lines, is_dropped, continues = [], False, False
        for line in read(path).splitlines():
            if not continues:
                name = canonicalize_name(re.split(r"[\s\[<>=!~;@]", line.strip())[0])
                is_dropped = name == _NOT_A_PACKAGE or bool(self._is_left_out(name))
            continues = line.endswith("\\") and not line.lstrip().startswith("#")
            if include := INCLUDE.fullmatch(line):
                line = f"{include[1]}{self._requirements(included(include, path), top)}"
            elif links := _FIND_LINKS.fullmatch(line):  # as in pip, from the file's folder, or else the working one
                places = (home / links[1] for home in (path.parent, *top.homes(path)))
                line = next((f"--find-links {place.as_uri()}" for place in places if os.path.exists(place)), line)
            elif local := _LOCAL.match(line):
                places = (home / local[2] for home in top.homes(path))
                if place := next(filter(os.path.exists, places), None):
                    line = f"{local[1]}{place.resolve().as_uri()}{line[local.end() :]}"
            lines.append("" if is_dropped else _EDITABLE_URL.sub("", line))
        return self._write(f"{len(self._originals)}-requirements.txt", "\n".join(lines), path)

    def _exported(self, file: PackageFile) -> Path:
        """Has uv export a uv.lock. It reads only one of that name, so a copy is put among links to its project."""
        project, exported = file.project, self._scratch / "exported" / "pylock.toml"
        if file.path != project / "uv.lock":
            (project := self._scratch / "project").mkdir()
            for entry in file.project.iterdir():
                if entry.name != "uv.lock":
                    (project / entry.name).symlink_to(entry)
            self._write("project/uv.lock", read(file.path), file.path)
        groups = _toml(project / "pyproject.toml").get("dependency-groups", {})
        extras = [f"--{'group' if name in groups else 'extra'}={name}" for name in file.extras]
        exported.parent.mkdir()
        try:
            self.uv("export", "--frozen", "--project", project, "--format=pylock.toml", "-qo", exported, *extras)
        except StackError as error:
            advice = "A lock belongs to its project. Check both out with `git worktree add ../base REVISION`"
            raise (
                StackError(f"{error}\n{advice}, and give ../base/uv.lock") if project != file.project else error
            ) from None
        text = _with_paths(read(exported), lambda path: os.path.relpath(exported.parent / path, project))
        return self._pylock(text, file.project, file.path)

    def _pylock(self, text: str, home: Path, original: Path) -> Path:
        head, *packages = re.split(r"(?m)^(?=\[\[packages\]\])", text)
        names = (re.search(r"""(?m)^name *= *["'](.*)["']""", package) for package in packages)
        kept = [
            package for package, name in zip(packages, names, strict=True) if not (name and self._is_left_out(name[1]))
        ]
        text = "".join([head, *kept]) if kept or not packages else f"packages = []\n{head}"
        return self._write("pylock.toml", _with_paths(text, lambda path: os.path.abspath(home / path)), original)

    def _script(self, path: Path, block: dict[str, Any]) -> Path:
        """A PEP 723 block as a project, since `uv pip` reads only a project's [tool.uv]."""
        settings = block["tool"]["uv"]
        settings["sources"] = {
            name: source for name, source in settings.get("sources", {}).items() if not self._is_left_out(name)
        }
        for index in settings.get("index", []):
            index["url"] = _from(path.parent, index["url"])
        settings["find-links"] = [_from(path.parent, str(place)) for place in settings.get("find-links", [])]
        names = {text: canonicalize_name(re.split(r"[^\w.-]", text)[0]) for text in block.get("dependencies", [])}
        needed = [text for text, name in names.items() if not self._is_left_out(name)]
        project = {"name": "layerlab-script", "version": "0", "dependencies": needed}
        text = f"project = {_inline(project)}\ntool.uv = {_inline(settings)}\n"
        self.options += ["--project", self._scratch / "script"]
        return self._write("script/pyproject.toml", _with_paths(text, lambda place: _from(path.parent, place)), path)

    def _write(self, name: str, text: str, original: Path | None = None) -> Path:
        (path := self._scratch / name).parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8")
        if original:
            self._originals[str(path)] = str(original)
        return path


def python_request(file: PackageFile) -> str:
    """The Python that the project names in .python-version, if the file allows it, or else all that it allows."""
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    locked = {} if file.kind == "requirements" else _toml(file.path)
    required = locked.get("requires-python") or _toml(file.project / "pyproject.toml").get("project", {}).get(
        "requires-python", ANY_PYTHON
    )
    try:
        allowed = SpecifierSet(str(required))
    except InvalidSpecifier:
        raise StackError(f"its requires-python, '{required}', is not a range such as >=3.11", str(file.path)) from None
    for folder in (file.path.parent, file.project, *file.project.parents):
        if os.path.isfile(named := folder / ".python-version"):
            found = re.search(r"(?m)^(?:c?python[-@]?)?(3\.\d+)(\.\d+)?", read(named))
            if found and any(f"{found[1]}{patch}" in allowed for patch in (found[2] or ".0", ".99")):
                return found[1] if f"{found[1]}.0" in allowed else f"=={found[1]}.*,{allowed}"
            break
    return str(allowed & ANY_PYTHON)


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read(path)) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise StackError(f"it is not valid TOML: {error}", str(path)) from None


def _with_paths(toml: str, changed: Callable[[str], str]) -> str:
    pattern = r"""(?<![\w-])("?path"? *= *)["']([^"']*)["']"""
    return re.sub(pattern, lambda found: found[1] + _inline(changed(found[2])), toml)


def _from(home: Path, place: str) -> str:
    return place if "://" in place else str(home / place)


def _inline(value: Any) -> str:
    """A value as TOML."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_inline(key)} = {_inline(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return json.dumps(value, ensure_ascii=False, default=lambda date: date.isoformat())
