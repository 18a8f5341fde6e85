"""Reads the text form: `op key=value ... | op key=value ...`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from layerlab.cases.case import Case, Problem, shortest_form, telling_settings, without_defaults
from layerlab.cases.job import InvalidCase
from layerlab.cases.layer import Layer, layer_keys
from layerlab.cases.ops import ALIASES, OPS
from layerlab.cases.ops.base import Op, Param
from layerlab.cases.ops.model import PATH, from_home
from layerlab.cases.settings import SETTINGS
from layerlab.errors import LabError, suggest

MAX_CHAIN = 32

_KEY = re.compile(r"(?<![^\s,;])([A-Za-z_][\w.-]*)\s*=")


class Mistake(LabError):
    """Text that cannot be read as a case: an unknown op or key, or a value of the wrong kind."""


@dataclass(frozen=True)
class Typed:
    """A key and its value as they were typed, and where."""

    key: str
    value: str
    place: str | None


@dataclass(frozen=True)
class Draft:
    """A layer as it was typed."""

    op: Op
    pairs: tuple[Typed, ...]
    place: str | None


def parse_case(text: str, place: str | None = None) -> Case:
    """A case that breaks a rule is returned with its `problem`; unreadable text raises Mistake."""
    return build_case(split(text, place))


def split(text: str, place: str | None) -> list[Draft]:
    parts = text.split("|")
    if len(parts) > MAX_CHAIN:
        raise Mistake(f"a chain is over the limit of {MAX_CHAIN} layers", place)
    drafts = []
    for part in parts:
        head, *rest = _KEY.split(part)
        name, *stray = head.replace(",", " ").split() or [""]
        if not name:
            raise Mistake("a layer starts with its op, as in 'linear input=8x16 out_features=4'", place)
        op = find_op(name, place)
        if stray:
            raise Mistake(f"expected key=value after '{name}', but found '{stray[0]}'", place)
        pairs = [Typed(key, value, place) for key, value in zip(rest[::2], rest[1::2], strict=True)]
        drafts.append(Draft(op, tuple(pairs), place))
    return drafts


def find_op(name: str, place: str | None) -> Op:
    word = name.lower().rpartition(".")[2]  # torch.nn.Conv2d is conv2d
    word = ALIASES.get(word, word)
    if word not in OPS:
        raise Mistake(f"unknown op '{name}'. {suggest(word, OPS)}", place)
    return OPS[word]


def normal_key(key: str) -> str:
    return key.lower().replace("-", "_")


def build_case(drafts: Sequence[Draft], home: Path = Path()) -> Case:
    """Relative paths start from `home`."""
    settings: dict[str, Any] = {}
    given: list[dict[str, Any]] = [{} for _ in drafts]
    places: dict[tuple[int | None, str], str | None] = {}
    for index, draft in enumerate(drafts):
        keys = layer_keys(draft.op.name) | SETTINGS
        for pair in draft.pairs:
            key = normal_key(pair.key)
            if key not in keys:
                raise Mistake(f"{draft.op.name} has no key '{pair.key}'. {_nearest(key, keys)}", pair.place)
            if index > 0 and key.startswith(f"{draft.op.input}."):
                raise Mistake(f"{key}: only a chain's first layer makes its {draft.op.input}", pair.place)
            owner = None if key in SETTINGS else len(drafts) - 1 if key.startswith("grad_output.") else index
            target = settings if owner is None else given[owner]
            value = _parse_value(keys[key], pair, home)
            if repr(target.setdefault(key, value)) != repr(value):
                raise Mistake(f"{key} is given twice, with different values", pair.place)
            places[owner, key] = pair.place
        _require_keys(draft, given[index], first=index == 0)

    layers = tuple(without_defaults(Layer(d.op, keys)) for d, keys in zip(drafts, given, strict=True))
    settings = telling_settings(layers, settings)
    try:
        return Case(shortest_form(layers, settings), settings)
    except InvalidCase as error:
        place = places.get((error.layer, error.key)) or places.get((None, error.key)) or drafts[0].place
        return Case(layers, settings, Problem(str(error), error.key, place))


def _parse_value(param: Param, pair: Typed, home: Path) -> Any:
    text = pair.value.strip().rstrip(",;").strip("\"'")
    if text.lower() in ("none", "null") and param.default is None and not param.required:
        return None
    try:
        return param.kind.parse(from_home(text, home) if param.kind is PATH else text)
    except ValueError as error:
        raise Mistake(f"{param.name}={text}: {error}", pair.place) from None


def _require_keys(draft: Draft, given: dict[str, Any], first: bool) -> None:
    missing = [
        name
        for name, param in draft.op.params.items()
        if param.required and name not in given and (first or name != draft.op.input)
    ]
    if missing:
        raise Mistake(f"{draft.op.name} needs {' and '.join(missing)}", draft.place)


def _nearest(key: str, keys: dict[str, Param]) -> str:
    return suggest(key, [known for known in keys if ("." in known) == ("." in key)])
