"""Hooks into imports: to act when torch is loaded, and to subtract the time and memory that libraries take to load."""

from __future__ import annotations

import functools
import glob
import importlib
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

from ...protocol import COMMANDS_FOLDER, PACKAGES_VARIABLE

# The worker that starts a program is loaded from memory, and has no __file__.
_WORKER = os.path.dirname(os.path.dirname(os.path.dirname(sys._getframe().f_code.co_filename)))
_BIN = os.path.dirname(sys.executable)
# The stack's import path. What the program adds to it is the program's own, and goes into a bundle with it.
_PATH = [os.path.join(os.path.abspath(entry), "") for entry in sys.path]


@functools.cache
def is_library(path: str) -> bool:
    """Whether a file is Python's, an installed package's or layerlab's, and so not one of the user's own."""
    folder, name = os.path.split(path)
    is_command = os.path.basename(folder) == COMMANDS_FOLDER or (folder == _BIN and not name.endswith(".py"))
    is_startup = name in ("sitecustomize.py", "usercustomize.py")
    is_in_python = path.startswith(("<", os.path.dirname(os.__file__) + os.sep, _WORKER + os.sep))
    is_cython = name.endswith((".pyx", ".pxd", ".pxi"))  # such a frame has no folder to tell by
    return is_in_python or is_installed(path) or is_command or is_startup or is_cython


@functools.cache
def is_installed(path: str) -> bool:
    """`pip install --target` may put a package in any folder on PYTHONPATH, also among the user's own files."""
    if not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep)):
        return True
    if (added := os.environ.get(PACKAGES_VARIABLE)) and path.startswith(added + os.sep):
        return True
    folders = (folder for folder in _PATH if path.startswith(folder))
    return any(path.removeprefix(folder).partition(os.sep)[0] in _installed_in(folder) for folder in folders)


@functools.cache
def _installed_in(folder: str) -> set[str]:
    """The files and folders that an installer has put there."""
    names = set[str]()
    for record in glob.glob(f"{glob.escape(folder)}*.dist-info/RECORD"):
        with suppress(OSError), open(record, encoding="utf-8", errors="replace") as lines:
            names |= {line.partition(",")[0].partition("/")[0] for line in lines}
    return names


def user_line() -> str:
    """The innermost line of the user's own files that is running, or ""."""
    frame: Any = sys._getframe(1)
    while frame and is_library(frame.f_code.co_filename):
        frame = frame.f_back
    return line_of(frame) if frame else ""


def line_of(frame: Any) -> str:
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"


def distributions(modules: list[str]) -> list[str]:
    """The names under which top-level modules are installed, as pillow for PIL."""
    installed: dict[str, list[str]] = _packages_distributions() if set(modules) - {"torch"} else {}
    return [name for module in modules for name in installed.get(module, [module])]


@functools.cache
def _packages_distributions() -> dict[str, list[str]]:
    from importlib import metadata

    return getattr(metadata, "packages_distributions", dict)()


def memory(name: str) -> int:
    """One of the sizes in /proc/self/status, in bytes."""
    with open("/proc/self/status") as lines:
        return next((int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{name}:")), 0)


class Imports:
    def __init__(
        self, around: Callable[[str], AbstractContextManager[None]], on_error: Callable[[Exception], None]
    ) -> None:
        """`around` surrounds each import of a library, and gets its name. `on_error` gets what a hook raises."""
        self.loaded: list[str] = []  # the modules, in the order in which their imports ended
        self.seconds, self.memory, self._around, self._on_error = 0.0, 0, around, on_error
        self._held_at_start = memory("RssAnon")
        self._waiting: dict[str, list[Callable[[], None]]] = {}
        self._importer: int | None = None  # the thread that is importing a library

    @property
    def is_running(self) -> bool:
        return self._importer == threading.get_ident()

    def after(self, module: str, then: Callable[[], None]) -> None:
        """`then` is called once, as soon as the module is imported. Its cost counts as part of that import."""
        if module in sys.modules:  # the stack's own start-up code has imported it
            self._call_hook(then)
        else:
            self._waiting.setdefault(module, []).append(then)

    def start_counting(self) -> None:
        """Called when the program's own code is about to run."""
        self.seconds, self.memory = 0.0, memory("RssAnon") - self._held_at_start

    def watch(self) -> None:
        machinery: Any = importlib._bootstrap
        real = machinery._find_and_load

        def load(name: str, *rest: Any) -> Any:
            is_new = name not in sys.modules
            if is_new and name == "torch":
                from ...libraries import preload_cudnn

                preload_cudnn()
            module = real(name, *rest)
            if is_new:
                self.loaded.append(name)
            for then in self._waiting.pop(name, ()) if is_new else ():
                self._call_hook(then)
            return module

        def find_and_load(name: str, *rest: Any) -> Any:
            if self._importer is not None or name in sys.modules or not _names_a_library(name):
                return load(name, *rest)
            self._importer, began, held = threading.get_ident(), time.perf_counter(), memory("RssAnon")
            try:
                with self._around(name):
                    return load(name, *rest)
            finally:
                self.memory += memory("RssAnon") - held
                self._importer, self.seconds = None, self.seconds + time.perf_counter() - began

        machinery._find_and_load = find_and_load

    def _call_hook(self, hook: Callable[[], None]) -> None:
        try:
            hook()
        except Exception as error:
            self._on_error(error)
            raise


def _names_a_library(name: str) -> bool:
    top = name.partition(".")[0]
    spec = getattr(sys.modules.get(top), "__spec__", None) or importlib.machinery.PathFinder.find_spec(top)
    path = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), ""))
    return not path or is_library(path)
