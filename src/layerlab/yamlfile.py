"""Reads YAML so that every value knows its line, and every scalar stays the text that was typed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import yaml

from layerlab.errors import LabError, suggest

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_FILE_BYTES = 4 * 2**20
MAX_VALUES = 500_000
MAX_DEPTH = 32

_TOO_MANY = f"over the limit of {MAX_VALUES:,} values, with aliases expanded"
_HINTS = {
    b"\t": "Indent with spaces, not tabs",
    "\xa0".encode(): "There is a no-break space, as web pages have; type a plain one",
    b"```": "Remove the ``` lines that were copied with it",
    b"{version}": "Inside [ ] or { }, put quotes around a value that holds {version}",
}

Model = TypeVar("Model", bound="BaseModel")


@dataclass(frozen=True)
class Node:
    value: str | list[Node] | dict[str, Node]
    place: str  # file:line; for a value in a mapping, the line of its key
    size: int = 1  # values in it, with aliases expanded

    def text(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise LabError(f"{what} must be a single value", self.place)
        return self.value

    def items(self, what: str) -> list[Node]:
        """A list; a single value stands for a list of one."""
        if isinstance(self.value, dict):
            raise LabError(f"{what} must be a list", self.place)
        return self.value if isinstance(self.value, list) else [self] if self.value else []

    def mapping(self, what: str) -> dict[str, Node]:
        """A mapping whose keys ignore letter case."""
        if not isinstance(self.value, dict):
            raise LabError(f"{what} must be a mapping of 'key: value' lines", self.place)
        return {key.lower(): node for key, node in self.value.items()}

    def keyed(self, what: str) -> dict[str, Node]:
        """A mapping whose keys are our own words, in which - stands for _."""
        found: dict[str, Node] = {}
        for key, node in self.mapping(what).items():
            if found.setdefault(key.replace("-", "_"), node) is not node:
                raise LabError(f"the key '{key}' is given twice", node.place)
        return found

    def fields(self, what: str, known: set[str]) -> dict[str, Node]:
        """A mapping that may hold only the known keys."""
        found = self.keyed(what)
        for key, node in found.items():
            if key not in known:
                raise LabError(f"unknown key '{key}' in {what}. {suggest(key, known)}", node.place)
        return found

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value

    def model(self, model: type[Model], what: str) -> Model:
        from pydantic import ValidationError

        found = self.fields(what, set(model.model_fields))
        try:
            return model.model_validate({key: node.plain() for key, node in found.items() if node.value})
        except ValidationError as error:
            first = error.errors()[0]
            key = str(first["loc"][0]) if first["loc"] else what
            cause = first["msg"].removeprefix("Value error, ")
            raise LabError(f"{key}: {cause}", found.get(key, self).place) from None


def names(text: str) -> list[str]:
    """Those that a single value lists between commas, unless it is a path or a case."""
    return [text] if {"/", "="} & set(text) else [word.strip() for word in text.split(",") if word.strip()]


def read(path: Path) -> Node:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LabError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB; split it", str(path))
        source = path.read_bytes()
        _refuse_excess(source, path)
        root = yaml.compose(source, Loader=yaml.CBaseLoader)
    except OSError as error:
        raise LabError(f"cannot be read: {error.strerror}", str(path)) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = ", ".join(filter(None, [error.context, error.problem]))
        nearby = b"".join(source.splitlines()[max(0, line - 2) : line])  # the parser may notice a line late
        cause += "".join(f". {hint}" for sign, hint in _HINTS.items() if sign in nearby)
        raise LabError(f"not valid YAML: {cause}", f"{path}:{line}") from None
    except yaml.reader.ReaderError as error:
        raise LabError(f"not text ({error.reason}); save it as UTF-8", str(path)) from None
    if root is None:
        raise LabError("the file is empty", str(path))
    return _Converter(path).convert(root, root.start_mark.line, 0)


def _refuse_excess(source: bytes, path: Path) -> None:
    """Before any node is made: that takes seconds for a large file, and libyaml's composer recurses in C."""
    shares = [1.0]  # of a value that each scalar is: in a mapping, every other one is a key
    values = 0.0
    event: Any
    for event in iter(yaml.CBaseLoader(source).get_event, None):
        if type(event) is yaml.ScalarEvent:
            values += shares[-1] if event.value else 0
        elif isinstance(event, yaml.CollectionStartEvent):
            values += shares[-1]
            shares.append(0.5 if isinstance(event, yaml.MappingStartEvent) else 1)
        elif isinstance(event, yaml.CollectionEndEvent):
            shares.pop()
        if values > MAX_VALUES or len(shares) > MAX_DEPTH + 1:
            excess = _TOO_MANY if values > MAX_VALUES else f"nested more than {MAX_DEPTH} deep"
            raise LabError(excess, f"{path}:{event.start_mark.line + 1}")


class _Converter:
    """Converts each aliased node once, so that counting what aliases expand to is quick."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.converted: dict[int, Node] = {}

    def convert(self, node: yaml.Node, line: int, depth: int) -> Node:
        place = f"{self.path}:{line + 1}"
        if isinstance(node, yaml.ScalarNode):
            return Node(node.value.strip(), place)
        if depth > MAX_DEPTH:
            raise LabError(f"aliases nest more than {MAX_DEPTH} deep, or refer to themselves", place)
        if id(node) not in self.converted:
            value: list[Node] | dict[str, Node]
            if isinstance(node, yaml.SequenceNode):
                items = [item for _, item in _rejoined(node, [(None, item) for item in node.value])]
                children = [self.convert(item, item.start_mark.line, depth + 1) for item in items]
                value = [child for child in children if child.value != ""]
            else:
                value = self._mapping(node, depth + 1)
                children = list(value.values())
            size = 1 + sum(child.size for child in children)
            if size > MAX_VALUES:
                raise LabError(_TOO_MANY, place)
            self.converted[id(node)] = Node(value, place, size)
        known = self.converted[id(node)]
        return Node(known.value, place, known.size)

    def _mapping(self, node: yaml.Node, depth: int) -> dict[str, Node]:
        merged: dict[str, Node] = {}
        own: dict[str, Node] = {}
        seen: set[str] = set()
        for key_node, value_node in _rejoined(node, node.value):
            line = key_node.start_mark.line
            key = self.convert(key_node, line, depth).text("a key")
            value = self.convert(value_node, line, depth)
            if key.lower() in seen:
                raise LabError(f"the key '{key}' is given twice", value.place)
            seen.add(key.lower())
            if key == "<<":
                for source in value.value if isinstance(value.value, list) else [value]:
                    merged = source.mapping("what '<<' merges") | merged
            else:
                own[key] = value
        return {key: value for key, value in merged.items() if key not in seen} | own


def _rejoined(parent: yaml.Node, pairs: list[tuple[Any, yaml.Node]]) -> list[tuple[Any, yaml.Node]]:
    """Inside [ ] and { }, YAML cuts (2,3,8,8) at its commas. The pieces are items of a list, or keys with no value."""
    if not getattr(parent, "flow_style", False):
        return pairs
    whole: list[tuple[Any, yaml.Node]] = []
    opened = None
    for key, value in pairs:
        piece = value if key is None else None if value.value else key
        if opened is not None and isinstance(piece, yaml.ScalarNode) and ")" in piece.value:
            first_key, first = whole[opened]
            text = ",".join([first.value, *((k or v).value for k, v in whole[opened + 1 :]), piece.value])
            key, value = first_key, yaml.ScalarNode(first.tag, text, first.start_mark)
            del whole[opened:]
            opened = None
        elif not isinstance(piece, yaml.ScalarNode):
            opened = None
        if isinstance(value, yaml.ScalarNode) and not value.style and value.value.rfind("(") > value.value.rfind(")"):
            opened = len(whole)
        whole.append((key, value))
    return whole
