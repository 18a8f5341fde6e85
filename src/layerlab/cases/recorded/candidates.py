"""The cases that may reproduce one call of a script, the simplest first."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from layerlab.cases.interface import Case
from layerlab.cases.recorded.keys import of_layer, of_operator
from layerlab.cases.recorded.writing import case_of
from layerlab.cases.values import path_text
from layerlab.worker.described_calls import Description

_GENERATING = ("mean", "std", "range")


class Candidate(NamedTuple):
    op: str
    keys: dict[str, Any]
    files: dict[str, str]  # the names of the saved files to use, by tensor


def candidates(call: Description) -> Iterator[Candidate]:
    if layer := call.get("layer"):
        keys, files = of_layer(layer, json.dumps(layer["gradient"]) if layer["gradient"] else None), layer["files"]
        yield Candidate(layer["op"], keys, {})
        if "mask" in files:
            yield Candidate(layer["op"], keys, {"mask": files["mask"]})
        if files:
            yield Candidate(layer["op"], keys, files)
    if operator := call.get("operator"):
        if operator["op"].startswith("aten."):  # another package's kernel may take a random value for an address
            yield Candidate(operator["op"], of_operator(operator), {})
        if operator["files"]:
            yield Candidate(operator["op"], of_operator(operator), operator["files"])


def as_case(candidate: Candidate, folder: Path) -> Case | None:
    """Builds the candidate's case. `folder` holds its saved tensors."""
    op, keys, files = candidate
    replaced = {f"{name.partition('.')[0]}.{key}" for name in files for key in _GENERATING}
    replaced |= {"mask"} if "mask" in files and not op.startswith("aten.") else set()
    saved = {f"{name}.file": path_text(folder / file) for name, file in files.items()}
    return case_of(op, {key: value for key, value in keys.items() if key not in replaced} | saved)
