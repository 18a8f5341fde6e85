"""Samples the main thread's stack between operators, to tell which Python code that time belongs to."""

from __future__ import annotations

import _thread
import os
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

import torch

from ... import protocol
from ..inside.imports import is_library, line_of

INTERVAL_SECONDS = 0.002
_WORKER, _STANDARD = (os.path.dirname(module.__file__ or "") + os.sep for module in (protocol, os))


class Site(NamedTuple):
    """Where a sample was taken, from the outside in."""

    own_line: str  # the innermost in the user's own files
    module: str  # the class of the innermost module whose `forward` is running
    function: str  # the innermost outside the standard library, with its file


class Sampler:
    def __init__(self, steps_so_far: Callable[[], int]) -> None:
        self._seconds: dict[tuple[Site, int], float] = defaultdict(float)
        self._steps_so_far, self._main, self._is_stopped = steps_so_far, _thread.get_ident(), False
        sys.setswitchinterval(INTERVAL_SECONDS / 4)  # or most samples would wait for an operator to release the GIL
        _thread.start_new_thread(self._run, ())  # unlike a Thread, it is not among those that the program sees

    def stop(self) -> dict[tuple[Site, int], float]:
        """Returns the seconds by site and by `steps_so_far`."""
        self._is_stopped = True
        return dict(self._seconds)

    def _run(self) -> None:
        last = time.perf_counter()
        while not self._is_stopped:
            time.sleep(INTERVAL_SECONDS)
            site, now = _site_of(sys._current_frames().get(self._main)), time.perf_counter()
            if site:
                self._seconds[site, self._steps_so_far()] += now - last
            last = now


def _site_of(frame: FrameType | None) -> Site | None:
    """None within an operator, an import or the wait for a batch, whose time is counted elsewhere."""
    own_line = module = function = ""
    while frame:
        code, path = frame.f_code, frame.f_code.co_filename
        is_ours = path.startswith(_WORKER)
        if (path.startswith("<frozen importlib") and not own_line) or (
            is_ours and code.co_name in ("see", "call_graph")
        ):
            return None
        if not function and path == torch.utils.data.dataloader.__file__:  # it waits for its workers
            return None
        is_standard = path.startswith(("<", _STANDARD)) and "-packages" not in path
        if not (function or is_ours or is_standard):
            function = f"{getattr(code, 'co_qualname', code.co_name)} ({os.path.basename(path)})"
        if not module and code.co_name == "forward" and isinstance(frame.f_locals.get("self"), torch.nn.Module):
            module = type(frame.f_locals["self"]).__name__
        if not own_line and not is_library(path):
            own_line = line_of(frame)
        frame = frame.f_back
    return Site(own_line, module, function) if function else None
