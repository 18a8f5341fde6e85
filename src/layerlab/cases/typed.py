"""Keys and values as the user typed them, and their parsing against the keys that a kind of case declares."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layerlab.cases.ops.base import Op, Param
from layerlab.cases.values import from_home
from layerlab.util.errors import LabError, suggest


class Mistake(LabError):
    """Text that cannot be read as a case: an unknown op or key, or a value of the wrong kind."""


@dataclass(frozen=True)
class Form:
    """The text form of a case that is not made of layers: a name, followed by these keys."""

    name: str
    params: dict[str, Param]


@dataclass(frozen=True)
class Typed:
    """A key and its value as they were typed, and their place in the file."""

    key: str
    value: str
    place: str | None
    items: tuple[str, ...] | None = None  # set if the value was given as a list


@dataclass(frozen=True)
class Draft:
    """One part of a case as it was typed."""

    op: Op | Form
    pairs: tuple[Typed, ...]
    place: str | None


def normal_key(key: str) -> str:
    return key.lower().replace("-", "_")


def read_pair(pair: Typed, op: str, keys: Mapping[str, Param], home: Path) -> tuple[str, Any]:
    """Returns the key in its normal spelling, and its parsed value."""
    key, text = normal_key(pair.key), pair.value.strip().rstrip(",;").strip("\"'")
    if key not in keys:
        nearest = suggest(key, [known for known in keys if ("." in known) == ("." in key)])
        raise Mistake(f"{op} has no key '{pair.key}'. {nearest}", pair.place)
    param = keys[key]
    if text.lower() in ("none", "null") and param.default is None and not param.required:
        return key, None
    try:
        if param.kind.parse_from:
            return key, param.kind.parse_from(text, home)
        return key, param.kind.parse(from_home(text, home) if param.kind.is_path else text)
    except ValueError as error:
        raise Mistake(f"{param.name}={text}: {error}", pair.place) from None
