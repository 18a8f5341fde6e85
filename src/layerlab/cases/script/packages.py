"""Reads the packages that a script needs: those under `with`, and those in its own PEP 723 block."""

import os
import re
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from layerlab.cases.values import path_text

_BLOCK = re.compile(r"(?m)^# /// script[ \t]*\n((?:^#(?: .*)?\n)+?)^# ///[ \t]*$")
# A comma may also join the bounds of one requirement, and a space may follow the @ before its URL.
_BETWEEN = re.compile(r"(?<![@\s])[\s,]+(?=[A-Za-z_~/]|\.+/)(?!~=)(?![^\[]*\])")


def declared(source: str) -> tuple[str, ...]:
    """Returns the dependencies in a script's PEP 723 block. Raises ValueError if the block cannot be read."""
    if not (block := _BLOCK.search(source.replace("\r\n", "\n"))):
        return ()
    try:
        listed = tomllib.loads(re.sub(r"(?m)^# ?", "", block[1])).get("dependencies", [])
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"its '# /// script' block is not valid TOML: {error}") from None
    if not isinstance(listed, list):
        raise ValueError("in its '# /// script' block, dependencies must be a list")
    return tuple(sorted(_without_torch(_requirement(str(dependency)) for dependency in listed)))


def added(texts: Sequence[str], home: Path) -> tuple[list[str], list[str]]:
    """Returns each package or file as it is written in a case, and the requirements that they stand for."""
    written, read = [], []
    for item in (part.strip() for text in texts for part in _items(text.strip(" ,"), home)):
        if item.lower().endswith((".txt", ".in")):
            path = Path(os.path.abspath(home / os.path.expanduser(unquote(item))))
            written.append(path_text(path))
            read += _without_torch(_of_file(path))
        elif item:
            if not (requirements := _without_torch([_requirement(item)])):
                raise ValueError(f"the stack decides which torch is used. To choose it, give -s {item}")
            written, read = written + requirements, read + requirements
    return written, read


def _items(text: str, home: Path) -> list[str]:
    return [text] if ";" in text or os.path.isfile(home / text) else _BETWEEN.split(text)


def _of_file(path: Path) -> list[Requirement]:
    try:
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    found = []
    for number, line in enumerate(text.splitlines(), 1):
        if line := re.sub(r"(^|\s)(#|--hash[= ]).*|\\$", "", line).strip():
            if line.startswith("-"):
                raise ValueError(f"line {number} is an option of pip, and only requirements are read: {line}")
            found.append(_requirement(line, f"line {number}: "))
    return found


def _requirement(text: str, place: str = "") -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise ValueError(f"{place}'{text}' is not a requirement such as timm or timm==1.0.9") from None
    requirement.name = canonicalize_name(requirement.name)
    return requirement


def _without_torch(requirements: Iterable[Requirement]) -> list[str]:
    return [str(requirement) for requirement in requirements if requirement.name != "torch"]
