"""Keeps the module and attribute names of earlier releases working. They are listed in table.py.

This runs on Python 3.9 too, since the worker can be imported within a stack.
"""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import sys
from functools import partial
from types import ModuleType
from typing import Any

from layerlab.old_names.table import OLD_NAMES

_OLD_MODULES = {f"layerlab.{name.partition(':')[0]}" for name in OLD_NAMES}
_unpatched: dict[tuple[ModuleType, str], Any] = {}


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


def _home(module: str, name: str) -> tuple[ModuleType, str]:
    """Returns the module that now holds an old module's attribute, and the attribute's name there."""
    module = module.removeprefix("layerlab.")
    place = OLD_NAMES.get(f"{module}:{name}") or (None if name.startswith("__") else OLD_NAMES.get(module))
    if place is not None:
        new_module, _, new_name = place.partition(":")
        home = importlib.import_module(f"layerlab.{new_module}")
        if hasattr(home, new_name or name):
            return home, new_name or name
    raise AttributeError(f"module 'layerlab.{module}' has no attribute '{name}'")


def _get(module: str, name: str) -> Any:
    return getattr(*_home(module, name))


class _MovedModule(ModuleType):
    """Stands in for a module that no longer exists. Setting an attribute sets it in the module that now holds it."""

    def __getattr__(self, name: str) -> Any:
        return [one for one in dir(self) if not one.startswith("_")] if name == "__all__" else _get(self.__name__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        try:
            home = _home(self.__name__, name)
        except AttributeError:
            super().__setattr__(name, value)
        else:
            _unpatched.setdefault(home, getattr(*home))
            setattr(*home, value)

    def __delattr__(self, name: str) -> None:
        """Restores the original value. mock and pytest undo a patch this way if the module did not own the name."""
        if name in vars(self):
            super().__delattr__(name)
        elif (home := _home(self.__name__, name)) in _unpatched:
            setattr(*home, _unpatched.pop(home))

    def __dir__(self) -> list[str]:
        own = self.__name__.removeprefix("layerlab.")
        listed = [name.partition(":")[2] for name in OLD_NAMES if name.startswith(f"{own}:")]
        return sorted({*listed, *dir(importlib.import_module(f"layerlab.{OLD_NAMES[own]}"))})


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name not in _OLD_MODULES:
            return None
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path)
        if spec is None or spec.loader is None:  # a folder with only stale bytecode in it has no loader
            return importlib.machinery.ModuleSpec(
                name, self, is_package=any(m.startswith(f"{name}.") for m in _OLD_MODULES)
            )
        load = spec.loader.exec_module

        def load_with_old_names(module: ModuleType) -> None:
            load(module)
            vars(module)["__getattr__"] = partial(_get, name)

        spec.loader.exec_module = load_with_old_names
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _MovedModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass
