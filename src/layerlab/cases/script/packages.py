"""Reads the packages that a script needs: those under `with`, and those in its own PEP 723 block.

Each is a requirement, or else a reference to a file that uv must read, which changes whenever the file does.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from packaging.utils import canonicalize_name

from layerlab.cases.values import path_text
from layerlab.util.errors import LabError
from layerlab.util.masking import masked
from layerlab.util.package_files import PackageFile, read

if TYPE_CHECKING:
    from packaging.requirements import Requirement

_BLOCK = re.compile(r"(?m)^# /// script[ \t]*\n((?:^#(?: .*)?\n)+?)^# ///[ \t]*$")
# A comma may also join the bounds of one requirement, and a space may follow the @ before its URL.
_BETWEEN = re.compile(r"(?<![@\s])[\s,]+(?=[A-Za-z_~/]|\.+/)(?!~=)(?![^\[]*\])")
_REFERENCE = "-r "
_WITH_TORCH = re.compile(
    r"torch|(pytorch-)?triton|nvidia-(cu(blas|da-(cupti|nvrtc|runtime)|dnn|fft|file|rand|solver|sparse(lt)?)"
    r"|nccl|nvjitlink|nvshmem|nvtx)(-cu\d+)?"
)


def declared(source: str, script: Path) -> tuple[str, ...]:
    """Returns the dependencies in a script's PEP 723 block. Raises ValueError if the block cannot be read."""
    found = _BLOCK.search(source.replace("\r\n", "\n"))
    text = re.sub(r"(?m)^# ?", "", found[1]) if found else ""
    try:
        block = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"its '# /// script' block is not valid TOML: {error}") from None
    if not isinstance(listed := block.get("dependencies", []), list):
        raise ValueError("in its '# /// script' block, dependencies must be a list")
    requirements = _without_torch(parse_requirement(str(dependency)) for dependency in listed)
    if requirements and _has_uv_settings(block):
        return (_reference(PackageFile(script, script.parent, block=text)),)
    return tuple(sorted(requirements))


def added(texts: Sequence[str], home: Path) -> tuple[list[str], list[str]]:
    """Returns each package or file as it is written in a case, and the requirements that they stand for."""
    written, needed = [], []
    for item in (part.strip() for text in texts for part in _items(text.strip(" ,"), home)):
        if "://" not in item and (file := PackageFile.named(unquote(item), home)):
            written.append(path_text(file.path) + file.suffix)
            needed += _of_file(file)
        elif item:
            if not (requirements := _without_torch([parse_requirement(item)])):
                raise ValueError(f"the stack decides which torch is used. To choose it, give -s {item}")
            written, needed = written + requirements, needed + requirements
    return written, needed


def file_of(requirement: str) -> PackageFile | None:
    """The file that a requirement refers to, if it is a reference."""
    if not requirement.startswith(_REFERENCE):
        return None
    path, project, extras, block, _ = json.loads(requirement.removeprefix(_REFERENCE))
    return PackageFile(Path(os.path.abspath(path)), Path(os.path.abspath(project)), tuple(extras), block)


def shown(requirements: Iterable[str]) -> str:
    return ", ".join(f"the packages of {file.path.name}" if (file := file_of(r)) else masked(r) for r in requirements)


def comes_with_torch(name: str) -> bool:
    """Whether a package is torch or one of its CUDA libraries. A file's pins of these give way to the stack."""
    return bool(_WITH_TORCH.fullmatch(canonicalize_name(name)))


def _items(text: str, home: Path) -> list[str]:
    return [text] if ";" in text or os.path.isfile(home / text) else _BETWEEN.split(text)


def _of_file(file: PackageFile) -> list[str]:
    """A plain list of packages is the same case as those packages named one by one. Any other file is left to uv."""
    try:
        listed = _plain_list(read(file.path)) if file.kind == "requirements" else None
        return [_reference(file)] if listed is None else listed
    except LabError as error:
        raise ValueError(str(error).removeprefix(f"{file.path}: ")) from None


def _plain_list(text: str) -> list[str] | None:
    try:
        listed = [parse_requirement(line) for line in re.sub(r"(?m)(^|\s)#.*", "", text).splitlines() if line.strip()]
    except ValueError:
        return None
    is_plain = not any(
        item.url or item.name.endswith(("-whl", "-gz", "-zip", "pkg-resources")) for item in listed
    ) and not any(comes_with_torch(item.name) for item in listed if item.name != "torch")
    return _without_torch(listed) if is_plain else None


def _reference(file: PackageFile) -> str:
    """Its paths start from the working folder, as a case's do, so that a moved folder keeps its results."""
    paths = [unquote(path_text(path), errors="surrogateescape") for path in (file.path, file.project)]
    return _REFERENCE + json.dumps([*paths, file.extras, file.block, file.stamp()])


def _has_uv_settings(block: dict[str, Any]) -> bool:
    tools = block.get("tool", {})
    settings = tools.get("uv", {}) if isinstance(tools, dict) else None
    kinds = {"sources": dict, "index": list, "find-links": list}
    if not isinstance(settings, dict) or not all(
        isinstance(settings.get(key, kind()), kind) for key, kind in kinds.items()
    ):
        raise ValueError("in its '# /// script' block, write [tool.uv.sources] and [[tool.uv.index]] as tables")
    if not all(isinstance(index, dict) and isinstance(index.get("url"), str) for index in settings.get("index", [])):
        raise ValueError("in its '# /// script' block, each [[tool.uv.index]] needs a url")
    return bool(settings)


def parse_requirement(text: str) -> "Requirement":
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise ValueError(f"'{text}' is not a requirement such as timm or timm==1.0.9") from None
    requirement.name = canonicalize_name(requirement.name)
    return requirement


def _without_torch(requirements: Iterable["Requirement"]) -> list[str]:
    return [str(requirement) for requirement in requirements if requirement.name != "torch"]
