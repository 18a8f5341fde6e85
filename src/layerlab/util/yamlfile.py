"""Reads a YAML file into nodes, with limits on its size and depth, and explains why a file cannot be read."""

import re
from pathlib import Path
from typing import Any

import yaml

from layerlab.util.errors import LabError
from layerlab.util.yamlnode import Node

MAX_FILE_BYTES = 4 * 2**20
MAX_VALUES = 500_000
MAX_DEPTH = 32

_TOO_MANY = f"over the limit of {MAX_VALUES:,} values, with aliases expanded"
_HINTS = {
    b"\t": "Indent with spaces, not tabs",
    "\xa0".encode(): "There is a no-break space, perhaps copied from a web page; type a plain space",
    b"```": "Remove the ``` lines of the Markdown code block",
    b"{version}": "Inside [ ] or { }, put quotes around a value that holds {version}",
}


def read(path: Path) -> Node:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise LabError(f"the file is over the limit of {MAX_FILE_BYTES >> 20} MiB; split it", str(path))
        source = path.read_bytes()
        _check_limits(source, path)
        root = yaml.compose(source, Loader=yaml.CBaseLoader)
        if root is None:
            raise LabError("the file is empty", str(path))
        return _Converter(path).convert(root, root.start_mark.line, 0)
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


def _check_limits(source: bytes, path: Path) -> None:
    """Checks the limits before any node is built: that takes seconds for a large file, and libyaml recurses in C."""
    shares = [1.0]  # how much each item counts as a value: half in a mapping, where every other item is a key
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
        explicit: dict[str, Node] = {}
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
                explicit[key] = value
        return {key: value for key, value in merged.items() if key not in seen} | explicit


def _rejoined(parent: yaml.Node, pairs: list[tuple[Any, yaml.Node]]) -> list[tuple[Any, yaml.Node]]:
    """Rejoins a value such as (2,3,8,8), which YAML splits at its commas inside [ ] and { }.

    The pieces arrive as items of a list, or as keys with no value.
    """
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
    _refuse_cut_values(whole)
    return whole


def _refuse_cut_values(pairs: list[tuple[Any, yaml.Node]]) -> None:
    """Rejects values that a comma split by accident: YAML reads [1,024] as two numbers, and {A: 0,1} as two keys."""
    end = None  # where the previous value ends
    for key, value in pairs:
        start, cause = value.start_mark.index, None
        if key is not None and value.value == "" and start == key.end_mark.index:
            cause = f"'{key.value}' has no value. Write 'key: value' with a space, and put quotes around any commas"
        elif end == start - 1 and isinstance(value.value, str) and re.match(r"0\d\d(?![\d.])", value.value):
            cause = f"the comma before {value.value} starts a new value; leave it out of a number"
        if cause:
            raise yaml.MarkedYAMLError(problem=cause, problem_mark=value.start_mark)
        end = value.end_mark and value.end_mark.index
