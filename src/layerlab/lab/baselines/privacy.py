"""Keeps the user's folders and secrets out of a baseline, which is meant to be committed."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from layerlab.util.masking import masked

_FOLDERS = re.compile(r"(?<![\w.:/~…)\]>])(?:file://|~|(?:\.\./){2,}\.\.)?/(?:[^\s/'\"|,;]+/)+|(?<=file://)/(?:[^\s/'\"|,;]+/)+")


def without_folders(text: str, own: Iterable[Path] = ()) -> str:
    """A path within the program's `own` folders becomes relative. Of any other, only the last part stays."""
    for folder in (folder for folder in own if len(folder.parts) > 1):
        text = re.sub(rf"(?<![\w./]){re.escape(str(folder))}(?:/(?=\w)|(?![\w.-]))", lambda x: "" if x[0][-1] == "/" else ".", text)
    return _FOLDERS.sub("…/", text)


def scrubbed(value: Any, own: Collection[Path], secrets: Collection[str]) -> Any:
    """Every string in nested lists and dicts, and their keys."""
    if isinstance(value, dict):
        return {scrubbed(key, own, secrets): scrubbed(item, own, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [scrubbed(item, own, secrets) for item in value]
    return without_folders(masked(value, secrets), own) if isinstance(value, str) else value
