"""Gives an exception its status."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from typing import Any

from .protocol import Phase, Status

MAX_MESSAGE_CHARACTERS = 1500

_STATUS_BY_TEXT: list[tuple[Status, str]] = [
    (
        "out_of_memory",
        r"out of memory|can't allocate memory|bad_alloc|_ALLOC_FAILED|ALLOCATION_FAILED"
        r"|within workspace limit|insufficient workspace",
    ),
    (
        "crash",
        r"illegal memory access|illegal instruction|misaligned address|device-side assert triggered"
        r"|unspecified launch failure|launch timed out|hardware stack error|invalid program counter"
        r"|invalid address space|uncorrectable ECC",
    ),
    (
        "unsupported",
        r"not implemented|NotImplementedError|not[ _]supported|unsupported|(does not|doesn't|only) support"
        r"|no available kernel|no viable backend|unable to find an engine|no kernel image is available"
        r"|32.?bit.?index|does not have a deterministic implementation"
        r"|could not find any implementation",
    ),
]


class NotRun(Exception):
    """An engine was built, and cannot be run here."""


class WrongShape(Exception):
    pass


def require_shape(what: str, seen: Sequence[int], expected: Sequence[int]) -> None:
    if list(seen) != list(expected):
        raise WrongShape(f"{what} has shape {list(seen)}, not {list(expected)}")


def describe(error: Exception, phase: Phase) -> dict[str, Any]:
    if isinstance(error, NotRun):
        return {"status": "skipped", "phase": "build", "message": str(error)}
    if isinstance(error, WrongShape):
        return {"status": "wrong", "phase": phase, "message": str(error)}
    text = message(error)
    status = "out_of_memory" if isinstance(error, MemoryError) else classify(text)
    if phase == "check" and status != "crash":
        status, text = "skipped", f"it ran, but the reference could not be computed: {text}"
    return {"status": status, "phase": phase, "message": text, "traceback": traceback.format_exc(limit=-3)}


def classify(text: str) -> Status:
    return next((status for status, signs in _STATUS_BY_TEXT if re.search(signs, text, re.I)), "error")


def message(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()[:MAX_MESSAGE_CHARACTERS]
