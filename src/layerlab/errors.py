"""Errors that are the user's to fix, and so are shown without a traceback."""

import difflib
from collections.abc import Iterable


class LabError(Exception):
    """Bad usage or an unreadable file. The message names the place and the cause."""

    def __init__(self, message: str, place: str | None = None) -> None:
        super().__init__(f"{place}: {message}" if place else message)


class StackError(LabError):
    """A stack cannot be built, cannot start, or loaded something other than its pins."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    choices = sorted(known)
    nearest = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
