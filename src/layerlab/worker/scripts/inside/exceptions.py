"""Describes an exception of the script for its result. Results are published, so the script's data is left out."""

from __future__ import annotations

import ast
import contextlib
import dis
import functools
import linecache
import os
import re
import sys
import time
import traceback
from types import FrameType, ModuleType

from ..journal import Failure
from .imports import distributions, is_installed, is_library

MAX_CHARACTERS = 4000
LEFT_OUT = "…"
_QUOTED = re.compile(r"""(?<!\w)(b?(['"]))(.*?)\2(?!\w)""")

Frames = list[tuple[FrameType, int]]  # with their lines, the innermost last


def frames_of(error: BaseException) -> Frames:
    return list(traceback.walk_tb(error.__traceback__))


def uncaught() -> BaseException | None:
    """The exception that is ending this process. pytest and debuggers also leave theirs in `sys.last_value`."""
    error: BaseException | None = getattr(sys, "last_value", None)
    outermost = None if error is None else error.__traceback__
    return None if outermost and outermost.tb_frame.f_back else error


def user_frames(frames: Frames) -> Frames:
    return [(frame, line) for frame, line in frames if not is_library(frame.f_code.co_filename)]


def user_line(frames: Frames) -> str:
    """Returns the innermost file:line in the user's own code, or "" if there is none."""
    lines = [f"{os.path.basename(frame.f_code.co_filename)}:{line}" for frame, line in user_frames(frames)]
    return lines[-1] if lines else ""


def packages_in(frames: Frames) -> list[str]:
    """The top-level modules of the libraries in a traceback, the innermost first."""
    names = (frame.f_globals.get("__name__", "") for frame, _ in frames[::-1] if is_library(frame.f_code.co_filename))
    return list(dict.fromkeys(name.partition(".")[0] for name in names))


def failure(who: str, error: BaseException) -> Failure:
    frames = frames_of(error)
    origin = None
    with contextlib.suppress(Exception):  # it looks at the program's objects, whose attributes may raise anything
        origin = _origin(error, frames)
    packages = distributions(list(dict.fromkeys(filter(None, [origin, *packages_in(frames)]))))
    return Failure(
        who,
        user_line(frames),
        type=type(error).__name__,
        text=str(error)[:MAX_CHARACTERS],
        public_text=public_text(error, frames),
        is_from_a_kernel=isinstance(error, (RuntimeError, MemoryError)),
        packages=packages,
        missing=missing_module(error),
        raised_in=packages[0] if origin else None,
        at=time.monotonic(),
    )


def _origin(error: BaseException, frames: Frames) -> str | None:
    """The top-level module of the library that raised the exception, or that lacks what the user's line asked for."""
    for frame, _ in frames[::-1]:
        if not is_library(path := frame.f_code.co_filename):
            break
        if is_installed(path) or is_installed(str(frame.f_globals.get("__file__"))):
            return str(frame.f_globals.get("__name__", "")).partition(".")[0]
    else:
        return None
    owner = getattr(error, "obj", None) if isinstance(error, AttributeError) else None
    if isinstance(error, TypeError) and (called := re.match(r"(\w+)[\w.]*\(\) (got|missing|takes)", str(error))):
        names = {**frame.f_globals, **frame.f_locals}
        modules = [vars(value) for value in names.values() if isinstance(value, ModuleType)]
        owner = next((scope[called[1]] for scope in [names, *modules] if called[1] in scope), None)
    name = owner.__name__ if isinstance(owner, ModuleType) else getattr(owner, "__module__", type(owner).__module__)
    top = str(error.name if isinstance(error, ImportError) else name).partition(".")[0]
    return top if is_installed(getattr(sys.modules.get(top), "__file__", None) or "") else None


def missing_module(error: BaseException | None) -> str | None:
    """Returns the missing package that caused an exception. A module that a package has dropped does not count."""
    while error is not None and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__
    return error.name if error is not None and error.name and "." not in error.name else None


def user_raise(error: BaseException) -> str | None:
    """The source of the `raise` or `assert` in the user's own code that made the exception, if one did."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or is_library((code := last.tb_frame.f_code).co_filename):
        return None
    is_raise = dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"  # and not a call on the same line
    return _raising_statements(code.co_filename).get(last.tb_lineno, "") if is_raise else None


def public_text(error: BaseException, frames: Frames) -> str:
    """Returns the message without the user's data.

    Of a message that the script wrote, only the words in its source stay. From a KeyError or a ValueError, the quoted
    value is removed.
    """
    text = str(error)[:MAX_CHARACTERS]
    if (statement := user_raise(error)) is not None:
        text = text.partition("\n + ")[0]  # pytest goes on with the values of the statement's parts
        words = set(re.findall(r"\w+", statement))
        text = re.sub(r"\w+", lambda word: word[0] if word[0] in words else LEFT_OUT, text)
        return re.sub(rf"{LEFT_OUT}(\W*{LEFT_OUT})+", LEFT_OUT, text)
    if isinstance(error, (KeyError, ValueError)) and packages_in(frames)[:1] != ["torch"]:
        source = "".join(linecache.getline(frame.f_code.co_filename, line) for frame, line in frames)
        for frame, line in frames[-1:]:  # a library's message may quote its remedy, on any line of the statement
            source += _raising_statements(frame.f_code.co_filename).get(line, "")
        return _QUOTED.sub(lambda found: found[0] if found[3] in source else f"{found[1]}{LEFT_OUT}{found[2]}", text)
    return text


@functools.cache
def _raising_statements(path: str) -> dict[int, str]:
    """Maps each line of a `raise` or `assert` statement to that statement's source."""
    lines = linecache.getlines(path)
    try:
        nodes = [node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, (ast.Raise, ast.Assert))]
    except (SyntaxError, ValueError):
        return {}
    spans = (range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in nodes)
    return {line: "".join(lines[span.start - 1 : span.stop - 1]) for span in spans for line in span}
