"""A model's inputs: the files that give real ones, and the values of the others."""

import math
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from layerlab.cases.tensor_file import FILE, TensorFile, every_tensor
from layerlab.cases.values import Kind, escaped, from_home, path_text
from layerlab.worker.protocol import TensorSpec

_ITEM = re.compile(r"(?:(.+?):)?([^:]+\.(?:np[yz]|safetensors)(?::.+)?)", re.IGNORECASE)


@dataclass(frozen=True)
class InputFiles:
    files: tuple[tuple[str, TensorFile], ...]  # by input. An empty name stands for the model's only input

    def bundled(self) -> "InputFiles":
        places = {file.path: file.bundled_path for _, file in self.files}
        return InputFiles(tuple((name, replace(file, path=places[file.path])) for name, file in self.files))

    def __str__(self) -> str:
        paths = {file.path for _, file in self.files}
        if len(paths) == 1 and all(name == (file.tensor or "") for name, file in self.files):
            return path_text(paths.pop())
        return ",".join(f"{escaped(name)}:{file}".removeprefix(":") for name, file in self.files)


def read_inputs(text: str, home: Path = Path()) -> InputFiles:
    """Reads NAME:FILE,NAME:FILE, or one file that names its tensors. Raises ValueError."""
    files: dict[str, TensorFile] = {}
    for item in re.split(r"\s*[,;]\s*", text):
        name, path = found.groups() if (found := _ITEM.fullmatch(item)) else (None, item)
        path = from_home(path.strip(), home)
        of_item = {unquote(name.strip()): FILE.parse(path)} if name else every_tensor(path)
        if twice := files.keys() & of_item.keys():
            raise ValueError(f"the input '{min(twice)}' is given twice" if any(twice) else "name each file's input")
        files |= of_item
    return InputFiles(tuple(sorted(files.items())))


INPUTS = Kind(
    read_inputs,
    identify=lambda inputs: ",".join(f"{name}:{file.digest}" for name, file in inputs.files),
    parse_from=read_inputs,
)


def arrays(tensors: Mapping[str, TensorSpec], seed: int) -> dict[str, Any]:
    """The same values that the worker makes with torch."""
    return {name: _array(spec, f"{seed} 0 {name}") for name, spec in tensors.items()}


def _array(spec: TensorSpec, stream: str) -> Any:
    import numpy as np

    shape, dtype = spec["shape"], spec["dtype"]
    if file := spec.get("file"):
        source = TensorFile(Path(file["path"]), None, file["dtype"], shape, file["start"], file["by_columns"], "")
        return source.array().astype(dtype)
    bits = (np.arange(math.prod(shape), dtype="uint64") + (zlib.crc32(stream.encode()) << 31)) * 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> shift) * factor
    if ends := spec.get("range"):
        exact = (bits >> 11) * ((ends[1] - ends[0]) / 2**53) + ends[0]
    else:
        exact = (bits.view("int16").reshape(-1, 4).sum(1) + 2) * (spec["std"] * math.sqrt(3) / 2**16) + spec["mean"]
    return exact.astype("float64" if dtype == "float64" else "float32").astype(dtype).reshape(shape)
