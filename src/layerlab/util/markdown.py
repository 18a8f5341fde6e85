"""Escapes users' text for Markdown, so that it is never read as markup."""

import re

from layerlab.util.printable import printable


def as_text(text: object) -> str:
    """Escapes text for use in a sentence or a table cell."""
    return re.sub(
        r"[\\`*<>\[\]|&~$@#]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", " ".join(printable(str(text)).split())
    )


def as_code(text: str) -> str:
    text = printable(text)
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def as_block(text: str) -> str:
    text = printable(text)
    return f"{_fence(text, 3)}\n{text.rstrip()}\n{_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
