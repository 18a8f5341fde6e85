"""Keeps the user's folders and secrets out of a record that is meant to be committed."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from layerlab.util.digest import digest
from layerlab.util.masking import map_strings, masked

_NAMES = r"(?:[^\s/'\"|,;]+/)+"
# The folders of an absolute path, or of a relative one that climbs so far that it may spell them out.
_FOLDERS = re.compile(rf"(?:(?<=file://)/|(?<![\w.:/~…)\]>])(?:/|(?:\.\./){{3,}})){_NAMES}")
MARK_DIGITS = 4


def without_folders(text: str, own: Iterable[Path] = ()) -> str:
    """A path within one of the `own` folders becomes relative. In any other, a mark stands for the folders."""
    if "/" not in text:
        return text
    for folder, short in [*((folder, ".") for folder in own), (Path.home(), "~")]:
        if len(folder.parts) > 1:
            text = re.sub(rf"(?<![\w./]){re.escape(str(folder))}(?![\w.-])", short, text)
    return _FOLDERS.sub(lambda found: f"…{digest(found[0])[:MARK_DIGITS]}/", text)


def scrubbed(value: Any, own: Collection[Path] = (), secrets: Collection[str] = ()) -> Any:
    """Every string in nested lists and dicts, and their keys."""
    return map_strings(value, lambda text: without_folders(masked(text, secrets), own), keys_too=True)
