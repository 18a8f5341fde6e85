"""A value from a YAML file, with its line number. A scalar is kept as the text that was typed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from layerlab.util.errors import LabError, suggest

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")


@dataclass(frozen=True)
class Node:
    value: str | list[Node] | dict[str, Node]
    place: str  # file:line; for a value in a mapping, the line of its key
    size: int = 1  # the number of values in this node, with aliases expanded

    def text(self, what: str) -> str:
        if not isinstance(self.value, str):
            raise LabError(f"{what} must be a single value", self.place)
        return self.value

    def items(self, what: str) -> list[Node]:
        """Returns the items of a list. A single value counts as a list of one."""
        if isinstance(self.value, dict):
            raise LabError(f"{what} must be a list", self.place)
        return self.value if isinstance(self.value, list) else [self] if self.value else []

    def mapping(self, what: str) -> dict[str, Node]:
        """Returns a mapping, with its keys in lower case."""
        if not isinstance(self.value, dict):
            raise LabError(f"{what} must be a mapping of 'key: value' lines", self.place)
        return {key.lower(): node for key, node in self.value.items()}

    def keyed(self, what: str) -> dict[str, Node]:
        """Returns a mapping whose keys are layerlab's own keywords, with - read as _."""
        found: dict[str, Node] = {}
        for key, node in self.mapping(what).items():
            if found.setdefault(key.replace("-", "_"), node) is not node:
                raise LabError(f"the key '{key}' is given twice", node.place)
        return found

    def fields(self, what: str, known: set[str]) -> dict[str, Node]:
        """Returns a mapping, and rejects any key that is not in `known`."""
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
    """Splits a comma-separated list of names. A path or a case's text form is not split."""
    return [text] if {"/", "="} & set(text) else [word.strip() for word in text.split(",") if word.strip()]
