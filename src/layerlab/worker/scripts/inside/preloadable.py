"""Notes the libraries that a program imports, and which of them could be imported ahead of it to the same effect."""

from __future__ import annotations

import contextlib
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ...protocol import CHANGES_FILE
from ..journal import Imported, Journal
from .imports import Imports, is_library
from .namespaces import Snapshot, file_of, namespace_of

# torch imports these at any point of any program, so they cannot depend on what the program has done.
_TORCHS_LATE_IMPORTS = ("torch._", "torch.fx")
_TORCHS_FLAGS = (
    *("_get_cublas_allow_tf32", "_get_cudnn_allow_tf32", "_get_cudnn_enabled", "_get_cudnn_benchmark"),
    *("_get_cudnn_deterministic", "_get_mkldnn_enabled", "_get_deterministic_algorithms", "get_default_dtype"),
    *("_get_float32_matmul_precision", "is_grad_enabled", "_len_torch_function_stack", "_get_default_device"),
)


class _State(NamedTuple):
    """Of the process, before or after an import."""

    variables: dict[str, str]
    path: list[str]
    resources: set[object]
    flags: list[object]
    generators: dict[str, object]  # of numpy and torch
    random: object  # Python's own generator
    modules: int  # how many have been loaded


class ImportNotes:
    """Once one import cannot be moved ahead, neither can those after it, since they may depend on it."""

    def __init__(self, imports: Imports, journal: Journal, scratch: str, has_compiled: Callable[[], bool]) -> None:
        self._has_compiled = has_compiled
        self._changes_file = os.path.join(scratch, CHANGES_FILE)
        self._file_changes = os.path.getsize(self._changes_file)
        self._imports, self._journal, self._pid = imports, journal, os.getpid()
        self._variables = dict(os.environ)  # as they would be if the program itself set none
        self._cwd, self._noted, self._is_in_order = os.getcwd(), 0, True
        self._snapshot = Snapshot()
        self._has_torch = "torch" in sys.modules  # whether a preloader will have it
        self._first_flags: list[object] = []
        self._generators: dict[str, Callable[[], object]] = {}
        self._random: object = random.getstate()  # as the imports have left it. None once the program has used it
        self._first_states: dict[str, object] = {}
        imports.after("numpy.random", self._watch_numpy)
        imports.after("torch", self._watch_torch)
        self._snapshot.add(imports.loaded)

    @contextlib.contextmanager
    def around(self, name: str) -> Iterator[None]:
        if os.getpid() != self._pid or name.partition(".")[0] in getattr(sys, "stdlib_module_names", ()):
            yield
            return
        before, is_late = None, name.startswith(_TORCHS_LATE_IMPORTS)
        with self._giving_up_on_error():
            self._is_in_order = self._is_in_order and not self._has_program_changed_anything()
            before = self._state(is_late)
        yield
        with self._giving_up_on_error():
            if before and namespace_of(name):
                self._note(name, is_late, before, self._state(is_late))

    @contextlib.contextmanager
    def _giving_up_on_error(self) -> Iterator[None]:
        """The program may have replaced or removed anything that is looked at here, and its import must not fail."""
        try:
            yield
        except Exception:
            self._is_in_order = False

    def _state(self, is_late: bool) -> _State:
        """torch's late imports draw nothing, and may come under a dispatch mode that would see the state being read."""
        generators = {name: read() for name, read in self._generators.items() if self._is_in_order and not is_late}
        path, count = list(map(str, sys.path)), len(self._imports.loaded)
        return _State(dict(os.environ), path, resources(), _flags(), generators, random.getstate(), count)

    def _note(self, name: str, is_late: bool, before: _State, after: _State) -> None:
        new = self._imports.loaded[before.modules :]
        own, theirs = changes(self._variables, before.variables), changes(before.variables, after.variables)
        self._random = after.random if before.random == self._random else None
        is_harmless = (
            after.resources <= before.resources
            and after.flags == (before.flags or self._first_flags)
            and all(state == (self._first_states | before.generators)[key] for key, state in after.generators.items())
            and after.random in (before.random, self._random)  # rich draws from it, and transformers imports rich
            and own.keys().isdisjoint(theirs)
            and not self._has_compiled()  # the compiler's modules read its settings, and observers wrap torch.compile
            and not any(_is_the_users(module, before.path) for module in new)
        )
        can_be_preloaded = is_harmless and (self._is_in_order or (is_late and self._has_torch))
        self._has_torch |= can_be_preloaded and "torch" in new
        self._is_in_order = self._is_in_order and is_harmless
        if self._is_in_order:
            self._snapshot.refresh()
            self._snapshot.add(new)
        apply(theirs, self._variables)
        self._file_changes = os.path.getsize(self._changes_file)
        loaded, self._noted = self._imports.loaded[self._noted :], after.modules
        self._journal.add(Imported(name, loaded, can_be_preloaded, own, before.path))

    def _has_program_changed_anything(self) -> bool:
        """Since the last import, and apart from its variables and its path, which a preloader sets too."""
        is_elsewhere = threading.current_thread() is not threading.main_thread() or os.getcwd() != self._cwd
        has_written = os.path.getsize(self._changes_file) != self._file_changes
        return is_elsewhere or has_written or _flags() != self._first_flags or self._snapshot.refresh()

    def _watch(self, name: str, read: Callable[[], object]) -> None:
        self._generators[name], self._first_states[name] = read, read()

    def _watch_numpy(self) -> None:
        def state() -> object:
            keys = sys.modules["numpy.random"].get_state()
            return keys[1].tobytes(), keys[2:]

        self._watch("numpy", state)

    def _watch_torch(self) -> None:
        torch: Any = sys.modules["torch"]
        self._first_flags = _flags()
        self._watch("torch", lambda: torch.default_generator.get_state().tolist())


def _is_the_users(module: str, path: list[str]) -> bool:
    """Some libraries write a module into a temporary folder, and add that to the path. It is not the user's."""
    file = file_of(module)
    return (
        bool(file)
        and not is_library(file)
        and file.startswith(tuple(os.path.abspath(entry) + os.sep for entry in path))
    )


def changes(before: dict[str, str], after: dict[str, str]) -> dict[str, str | None]:
    return {name: after.get(name) for name in {*before, *after} if before.get(name) != after.get(name)}


def apply(changed: dict[str, str | None], variables: Any) -> None:
    for name, value in changed.items():
        if value is None:
            variables.pop(name, None)
        else:
            variables[name] = value


def open_files() -> set[str]:
    """With what each descriptor stands for. A GPU that has been used is among them."""
    found = set()
    for number in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):  # the listing's own
            if not (target := os.readlink(f"/proc/self/fd/{number}")).endswith(".journal"):
                found.add(f"{number} {target}")
    return found


def resources() -> set[object]:
    """A fork would lose a thread, and share a file. After a root logger's handler, `basicConfig` does nothing."""
    handlers = sys.modules["logging"].root.handlers if "logging" in sys.modules else ()
    return {*open_files(), *threading.enumerate(), *handlers}


def _flags() -> list[object]:
    """torch's global settings, or none before it is imported."""
    flags: list[object] = []
    for name in _TORCHS_FLAGS if "torch" in sys.modules else ():
        with contextlib.suppress(AttributeError, RuntimeError):  # it raises if the program set TF32 in the newer way
            flags.append(getattr(sys.modules["torch"]._C, name)())
    return flags
