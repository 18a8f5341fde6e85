"""Follows the functions and classes that libraries' modules hold, to tell when one has been replaced."""

from __future__ import annotations

import operator
import sys
from collections import defaultdict
from collections.abc import Iterable
from types import ModuleType
from typing import Any, NamedTuple

from .imports import is_installed


def file_of(name: str) -> str:
    return path if isinstance(path := _namespace(name).get("__file__"), str) else ""


def namespace_of(name: str) -> dict[str, Any]:
    """That of an installed module, or else an empty one."""
    return _namespace(name) if is_installed(file_of(name)) else {}


def _namespace(name: str) -> dict[str, Any]:
    """A lazy module loads at any attribute, and a cffi library only claims to be a module."""
    module = sys.modules.get(name)
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _callables(namespace: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in list(namespace.items()) if callable(value)}


class Snapshot:
    def __init__(self) -> None:
        self._modules: list[tuple[dict[str, Any], dict[str, Any]]] = []

    def add(self, names: Iterable[str]) -> None:
        self._modules += [(namespace, _callables(namespace)) for namespace in map(namespace_of, names) if namespace]

    def refresh(self) -> bool:
        """Returns whether anything has been replaced since the last call."""
        has_changed = False
        for namespace, held in self._modules:
            if not all(map(operator.is_, map(namespace.get, held), held.values())):
                has_changed = True
                held.clear()
                held.update(_callables(namespace))
        return has_changed


class _Holder(NamedTuple):
    package: str
    namespace: dict[str, Any]
    key: str


class Aliases:
    """The functions that one package has taken from another, as by `from safetensors.torch import save_file`.

    An observer replaces some functions as soon as their module is imported. In a preloader, other packages have
    taken the real ones by then.
    """

    def __init__(self) -> None:
        holders: dict[int, list[_Holder]] = defaultdict(list)
        for name in list(sys.modules):
            for key, value in _callables(namespace := namespace_of(name)).items():
                holders[id(value)].append(_Holder(name.partition(".")[0], namespace, key))
        shared = (group for group in holders.values() if len({holder.package for holder in group}) > 1)
        self._groups = [(group[0].namespace[group[0].key], group) for group in shared]

    def follow_replacements(self) -> None:
        for real, group in self._groups:
            if owner := next((holder for holder in group if holder.namespace.get(holder.key, real) is not real), None):
                for holder in (holder for holder in group if holder.package != owner.package):
                    holder.namespace[holder.key] = owner.namespace[owner.key]
