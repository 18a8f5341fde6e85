"""Spares a program the collections and the clean-up that take about half of the time of importing torch and exiting."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import sys
import weakref
from collections.abc import Iterator

MANY_OBJECTS = 20_000


def skip_finalizers() -> None:
    """Those that exist so far are not called at exit. torch's take each of its Python kernels out of the dispatcher."""
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False


def exit_quickly() -> None:
    """Called last as Python exits. It still flushes its streams, but destroys no module and no C++ object.

    Python would empty each module that it knows of. In a fork, that copies nearly every page of the libraries.
    """
    gc.freeze()
    known, sys.modules = sys.modules, dict(sys.modules)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(sys.modules))
    known.clear()
    known.update({name: sys.modules[name] for name in sys.builtin_module_names if name in sys.modules})  # C needs these
    libc = ctypes.CDLL(None)
    libc.on_exit(libc._exit, None)  # a handler gets the exit status, and the one registered last runs first


@contextlib.contextmanager
def not_collected() -> Iterator[None]:
    """For an import, which leaves little garbage. It moves later collections, so a timed run does without."""
    thresholds = gc.get_threshold()
    gc.set_threshold(0)
    try:
        yield
    finally:
        if gc.get_count()[0] > MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()  # the new objects now count as old, without having been looked at
        if gc.get_threshold()[0] == 0:
            gc.set_threshold(*thresholds)
