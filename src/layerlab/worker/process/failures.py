"""Maps an exception to a result's status."""

from __future__ import annotations

import re
import traceback
from collections.abc import Sequence
from typing import Any

from ..outcome import Outcome
from ..protocol import NO_ROOM_FOR_REFERENCE, Job, Phase, Status

MAX_MESSAGE_CHARACTERS = 1500

_STATUS_BY_TEXT: list[tuple[Status, str]] = [
    (
        "out_of_memory",
        r"out of memory|can't allocate memory|bad_alloc|_ALLOC_FAILED|ALLOCATION_FAILED"
        r"|within workspace limit|insufficient workspace|OutOfMemory|OUT_OF_MEMORY",
    ),
    (
        "crash",
        r"illegal memory access|illegal instruction|misaligned address|device-side assert triggered"
        r"|unspecified launch failure|launch timed out|hardware stack error|invalid program counter"
        r"|invalid address space|uncorrectable ECC",
    ),
    (
        "invalid",
        r"cudnn RNN backward can only be called in training mode|depends on this (quantity|phase term), .* ill-defined",
    ),
    # This counts as an error even if the log also mentions unsupported tactics, because TensorRT reports its own
    # bugs this way too (NVIDIA/TensorRT#1917, #1765).
    ("error", r"could not find any implementation"),
    (
        "unsupported",
        r"not implemented|NotImplementedError|not[ _](yet )?supported|unsupport(ed| memory)"
        r"|(does not|doesn't|only) support|no available kernel|no viable backend|unable to find an engine"
        r"|no kernel image is available"
        r"|32.?bit.?index|does not have a deterministic implementation|can not be handled with current algorithm"
        r"|cannot copy between CPU and CUDA tensors during CUDA graph capture|mixed dtype \(CPU\)"
        r"|contains HW-specific datatypes|elements within given the first two dimensions must be > 1"
        r"|rnn: [hc]x is not contiguous",
    ),
]


class NotRun(Exception):
    """A TensorRT engine was built, but cannot be run here."""


class MissingTool(Exception):
    """The case needs a program or a package that is not installed. The message says what to install."""


class InvalidCall(Exception):
    """A case breaks a rule that only torch knows, such as an operator's schema."""


class WrongShape(Exception):
    """An output has the wrong shape or dtype."""

    dtype: dict[str, Any] | None = None


def require_shape(what: str, seen: Sequence[int], expected: Sequence[int]) -> None:
    if list(seen) != list(expected):
        raise WrongShape(f"{what} has shape {list(seen)}, not {list(expected)}")


def require_dtype(owner: str, name: str, seen: object, allowed: Sequence[object], layer: int = 0) -> None:
    if seen not in allowed:
        found, *right = (str(dtype).removeprefix("torch.") for dtype in (seen, *dict.fromkeys(allowed)))
        error = WrongShape(f"{owner}'s {name} has dtype {found}, not {' or '.join(right)}")
        error.dtype = {"layer": layer, "name": name, "right": right}
        raise error


def describe(error: Exception, phase: Phase, forced_attention: str = "auto", job: Job | None = None) -> Outcome:
    if isinstance(error, NotRun):
        return {"status": "skipped", "phase": "build", "message": str(error)}
    if isinstance(error, MissingTool):
        return {"status": "skipped", "phase": "set-up", "message": str(error)}
    if isinstance(error, InvalidCall):
        return {"status": "invalid", "phase": "forward", "message": str(error)[:MAX_MESSAGE_CHARACTERS]}
    if isinstance(error, WrongShape):
        return {"status": "wrong", "phase": phase, "message": str(error), "wrong_dtype": error.dtype}
    text = message(error)
    status = "out_of_memory" if isinstance(error, MemoryError) else classify(text)
    if (
        (phase, status) == ("forward", "error")
        and re.search(r"\b(scalar ?|d)?types?\b", text, re.I)
        and job
        and _mixes_dtypes(job)
    ):
        status = "unsupported"
    if forced_attention != "auto" and text.endswith("Invalid backend"):  # torch has run out of backends to try
        status, text = "unsupported", f"{text}: the {forced_attention} backend does not take this case"
    if phase == "check" and status != "crash":
        cause = (
            NO_ROOM_FOR_REFERENCE if status == "out_of_memory" else "it ran, but the reference could not be computed"
        )
        status, text = "skipped", f"{cause}: {text}"
    return {"status": status, "phase": phase, "message": text, "traceback": traceback.format_exc(limit=-3)}


def _mixes_dtypes(job: Job) -> bool:
    """Whether a layer gets several float dtypes that autocast does not unite. Devices differ in the mixes they take."""
    each = ({spec["dtype"] for spec in layer["tensors"].values()} for layer in job.get("layers", ()))
    mixes = [dtypes for dtypes in each if sum("float" in dtype for dtype in dtypes) > 1]
    return any(job["settings"]["autocast"] == "off" or "float64" in dtypes for dtypes in mixes)


def classify(text: str) -> Status:
    return next((status for status, signs in _STATUS_BY_TEXT if re.search(signs, text, re.I)), "error")


def message(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".strip()[:MAX_MESSAGE_CHARACTERS]
