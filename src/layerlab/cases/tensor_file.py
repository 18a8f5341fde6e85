"""A tensor's real values, in a .npy or safetensors file. The lab reads only the header; the worker reads the bytes."""

import hashlib
import json
import math
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote

from layerlab.cases.values import BYTES_PER_ELEMENT, Kind, escaped, path_text
from layerlab.util.errors import suggest
from layerlab.worker.protocol import FileSpec, Shape

BUNDLE_FOLDER = "inputs"
MAX_HEADER_BYTES = 10**8  # the limit of the safetensors format
_NAME = re.compile(r"(.*\.(?:npy|safetensors))(?::(.+))?", re.IGNORECASE)
_SAFETENSORS_DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "C64": "complex64",
    "BOOL": "bool",
    "I64": "int64",
    "I32": "int32",
    "I16": "int16",
    "I8": "int8",
    "U8": "uint8",
}
Header = tuple[str, Shape, int, bool]  # the dtype, the shape, where the values start, and whether columns come first


@dataclass(frozen=True)
class TensorFile:
    path: Path
    tensor: str | None  # its name within a safetensors file, if one was given
    dtype: str
    shape: Shape
    start: int
    by_columns: bool
    digest: str  # of the dtype, the shape and the values

    @property
    def spec(self) -> FileSpec:
        return {"path": str(self.path), "dtype": self.dtype, "start": self.start, "by_columns": self.by_columns}

    @property
    def bundled_path(self) -> Path:
        return Path(BUNDLE_FOLDER, self.digest[:8] + self.path.suffix)

    def __str__(self) -> str:
        return path_text(self.path) + (f":{escaped(self.tensor)}" if self.tensor else "")


def names_a_file(text: str) -> bool:
    return _NAME.fullmatch(text.strip().strip("\"'")) is not None


def _parse(text: str) -> TensorFile:
    found = _NAME.fullmatch(unquote(text, errors="surrogateescape"))
    if not found:
        raise ValueError("expected a .npy or .safetensors file. Pickles, such as .pt files, are never opened")
    path = Path(os.path.expanduser(found[1])).absolute()
    try:
        status = path.stat()
        return _read(path, found[2], (status.st_mtime_ns, status.st_size))
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None


@cache
def _read(path: Path, tensor: str | None, version: tuple[int, int]) -> TensorFile:
    with path.open("rb") as file:
        dtype, shape, start, by_columns = _npy(file) if path.suffix.lower() == ".npy" else _safetensors(file, tensor)
        if dtype not in BYTES_PER_ELEMENT:
            raise ValueError(f"its dtype is {dtype}; layerlab reads {', '.join(BYTES_PER_ELEMENT)}")
        left = math.prod(shape) * BYTES_PER_ELEMENT[dtype]
        if start + left > version[1]:
            raise ValueError("the file is cut short")
        content = hashlib.sha256(repr((dtype, shape, by_columns)).encode())
        file.seek(start)
        while chunk := file.read(min(left, 2**24)):
            content.update(chunk)
            left -= len(chunk)
    return TensorFile(path, tensor, dtype, shape, start, by_columns, content.hexdigest()[:16])


def _npy(file: BinaryIO) -> Header:
    from numpy.lib import format

    try:
        read = format.read_array_header_1_0 if format.read_magic(file) == (1, 0) else format.read_array_header_2_0
        shape, by_columns, dtype = read(file)
    except ValueError:
        raise ValueError("it is not a .npy file; write one with numpy.save") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never opened")
    return str(dtype), shape, file.tell(), by_columns


def _safetensors(file: BinaryIO, tensor: str | None) -> Header:
    length = int.from_bytes(file.read(8), "little")
    try:
        entries = json.loads(file.read(min(length, MAX_HEADER_BYTES)))
        headers: dict[str, Header] = {
            name: (
                _SAFETENSORS_DTYPES.get(entry["dtype"], entry["dtype"]),
                tuple(map(int, entry["shape"])),
                8 + length + int(entry["data_offsets"][0]),
                False,
            )
            for name, entry in entries.items()
            if name != "__metadata__"
        }
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise ValueError("it is not a safetensors file") from None
    if tensor is None and len(headers) != 1:
        raise ValueError(f"it holds {len(headers)} tensors; name one, as in FILE:{next(iter(headers), 'NAME')}")
    if tensor is not None and tensor not in headers:
        raise ValueError(f"it has no tensor '{tensor}'. {suggest(tensor, headers)}")
    return headers[tensor or next(iter(headers))]


FILE = Kind(_parse, identify=lambda file: file.digest, is_path=True)
