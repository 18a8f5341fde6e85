"""Errors that are the user's to fix, and so are shown without a traceback."""

import difflib
import errno
from collections.abc import Iterable


class LabError(Exception):
    """Bad usage or an unreadable file. The message names the place and the cause."""

    def __init__(self, message: str, place: str | None = None) -> None:
        super().__init__(f"{place}: {message}" if place else message)


class StackError(LabError):
    """A stack cannot be built, cannot start, or loaded something other than its pins."""


def from_os_error(error: OSError, place: object = None, doing: str = "") -> LabError:
    is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    remedy = ". What was stored is safe: free some space, and run again to resume" if is_full else ""
    cause = ": ".join(filter(None, [doing, error.strerror or str(error)]))
    return LabError(cause + remedy, str(place or error.filename or ""))


def suggest(word: str, known: Iterable[str]) -> str:
    """Returns a sentence that suggests the closest known word, or else lists all known words."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
