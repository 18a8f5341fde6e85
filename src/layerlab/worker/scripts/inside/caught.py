"""Counts the exceptions that the script's own code catches: those that enter it, less those that leave it again.

This slows Python down, so only the checked run does it.
"""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any

from ..journal import Caught
from . import exceptions
from .imports import is_library

MAX_KINDS = 20
_TOOL = 4  # one of sys.monitoring's ids that Python has not set aside
# These end loops and waits, so how often they come says nothing.
_ROUTINE = ("StopIteration", "StopAsyncIteration", "Empty", "Full", "TimeoutError", "timeout", "BlockingIOError")
# Scripts use these to ask what a release or an object has.
_FEATURE_TESTS = (AttributeError, ImportError, LookupError, TypeError, OSError)

_first: dict[tuple[str, str], Caught] = {}  # by line and type
_times = Counter[tuple[str, str]]()


def records() -> list[Caught]:
    return [_first[key]._replace(times=times) for key, times in list(_times.items()) if times > 0]


def watch() -> None:
    os.register_at_fork(after_in_child=_times.clear)
    if monitoring := getattr(sys, "monitoring", None):  # from Python 3.12, where it costs nothing until one is raised
        monitoring.use_tool_id(_TOOL, "layerlab")
        monitoring.register_callback(_TOOL, monitoring.events.RAISE, _on_raise)
        monitoring.set_events(_TOOL, monitoring.events.RAISE)
    else:
        threading.settrace(_on_call)
        sys.settrace(_on_call)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For work in which none of the script's own code runs, or only under Dynamo."""
    if is_on := sys.gettrace() is _on_call:
        sys.settrace(None)
    try:
        yield
    finally:
        if is_on:
            sys.settrace(_on_call)


def _on_call(frame: FrameType, event: str, argument: Any) -> Any:
    if is_library(frame.f_code.co_filename):
        return None
    frame.f_trace_lines = False
    return _on_event


def _on_event(frame: FrameType, event: str, argument: Any) -> Any:
    if event == "exception" and isinstance(argument[1], Exception):
        _count(argument[1].with_traceback(argument[2]))
        if frame.f_back and frame.f_back.f_trace is None and not is_library(frame.f_code.co_filename):
            frame.f_back.f_trace, frame.f_back.f_trace_lines = _on_event, False  # to see whether it gets there
    return _on_event


def _on_raise(code: CodeType, offset: int, error: BaseException) -> None:
    if isinstance(error, Exception):
        _count(error)


def _count(error: Exception) -> None:
    """Call it when the exception has arrived in a frame, which then heads its traceback."""
    if (head := error.__traceback__) is None or type(error).__name__ in _ROUTINE:
        return
    is_in_user_code, was_in_user_code = (
        bool(entry and not is_library(entry.tb_frame.f_code.co_filename)) for entry in (head, head.tb_next)
    )
    if is_in_user_code == was_in_user_code:
        return
    frames = exceptions.frames_of(error)
    key = exceptions.user_line(frames), type(error).__name__
    if key not in _first and len(_first) < MAX_KINDS:
        is_in_torch = "torch" in exceptions.packages_in(frames) and not isinstance(error, _FEATURE_TESTS)
        is_from_torch = exceptions.user_raise(error) is None and (is_in_torch or isinstance(error, RuntimeError))
        with contextlib.suppress(Exception):  # its __str__ may fail, and the script must not see that
            text = exceptions.public_text(error, frames).strip().partition("\n")[0]
            _first[key] = Caught(*key, text, is_from_torch)
    if key in _first:
        _times[key] += 1 if is_in_user_code else -1
