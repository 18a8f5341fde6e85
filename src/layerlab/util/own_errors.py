"""Tells bugs in layerlab from errors that are the user's to fix, and describes them."""

import contextlib
import tempfile
import traceback
from collections.abc import Iterator

from layerlab.util.errors import LabError

_FROM_A_CALLBACK = "This was raised by a function that was given to layerlab."


def is_own(error: Exception) -> bool:
    """Bad input, a broken stack and a full disk are the user's to fix. Any other exception is a bug in layerlab."""
    return not isinstance(error, LabError | OSError) and _FROM_A_CALLBACK not in getattr(error, "__notes__", ())


def describe(error: Exception) -> str:
    """Saves the traceback, and returns a message that says where it is."""
    text = f"layerlab itself failed; this is not a finding about your stacks: {type(error).__name__}: {error}"
    with (
        contextlib.suppress(OSError),
        tempfile.NamedTemporaryFile("w", prefix="layerlab-", suffix=".log", delete=False) as file,
    ):
        traceback.print_exception(error, file=file)
        text += f". Please report it, with the traceback in {file.name}"
    return text


@contextlib.contextmanager
def user_callback() -> Iterator[None]:
    """Wraps a user's callback, so that its errors reach the caller and are not reported as layerlab's bugs."""
    try:
        yield
    except Exception as error:
        error.add_note(_FROM_A_CALLBACK)
        raise
