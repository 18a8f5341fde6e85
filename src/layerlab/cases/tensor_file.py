"""A tensor's real values, in a .npy, .npz or safetensors file. Parsing a case reads only the header."""

import hashlib
import math
import os
import re
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from layerlab.cases.values import BYTES_PER_ELEMENT, Kind, escaped, path_text
from layerlab.util.errors import suggest
from layerlab.util.folder import INPUTS_FOLDER
from layerlab.worker.protocol import SAFETENSORS_DTYPES, FileSpec, Shape

_NAME = re.compile(r"(.*\.(?:np[yz]|safetensors))(?::(.+))?", re.IGNORECASE)


class Header(NamedTuple):
    dtype: str
    shape: Shape
    start: int  # the offset of the first value, from which a worker reads the values with torch alone
    by_columns: bool = False


@dataclass(frozen=True)
class TensorFile:
    path: Path
    tensor: str | None  # its name within a .npz or safetensors file, if one was given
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
        return Path(INPUTS_FOLDER, self.digest[:8] + self.path.suffix)

    def array(self) -> Any:
        import numpy as np

        is_bfloat16 = self.dtype == "bfloat16"  # numpy has no such dtype; it is the upper half of a float32
        flat = np.fromfile(self.path, "uint16" if is_bfloat16 else self.dtype, math.prod(self.shape), offset=self.start)
        flat = (flat.astype("uint32") << 16).view("float32") if is_bfloat16 else flat
        return flat.reshape(self.shape, order="F" if self.by_columns else "C")

    def __str__(self) -> str:
        return path_text(self.path) + (f":{escaped(self.tensor)}" if self.tensor else "")


def names_a_file(text: str) -> bool:
    return _NAME.fullmatch(text.strip().strip("\"'")) is not None


def _parse(text: str) -> TensorFile:
    found = _NAME.fullmatch(unquote(text, errors="surrogateescape"))
    if not found:
        raise ValueError("expected a .npy, .npz or .safetensors file. Pickles, such as .pt files, are never opened")
    path = Path(os.path.expanduser(found[1])).absolute()
    try:
        status = path.stat()
        return _read(path, found[2], (status.st_mtime_ns, status.st_size))
    except OSError as error:
        raise ValueError(f"cannot read it: {error.strerror}") from None


@cache
def _read(path: Path, tensor: str | None, version: tuple[int, int]) -> TensorFile:
    with path.open("rb") as file:
        dtype, shape, start, by_columns = _npy(file) if path.suffix.lower() == ".npy" else _one_of(path, file, tensor)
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
    return Header(str(dtype), shape, file.tell(), by_columns)


def _npz(file: BinaryIO) -> dict[str, Header]:
    try:
        archive = zipfile.ZipFile(file)
    except zipfile.BadZipFile:
        raise ValueError("it is not a .npz file; write one with numpy.savez") from None
    headers = {}
    for member in archive.infolist():
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError("it is compressed; write it with numpy.savez, not savez_compressed")
        with archive.open(member):  # this moves `file` to the member's first byte
            headers[member.filename.removesuffix(".npy")] = _npy(file)
    return headers


def _safetensors(path: Path) -> dict[str, Header]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            tensors = {name: file.get_slice(name) for name in file.offset_keys()}
    except SafetensorError as error:
        raise ValueError(f"it is not a safetensors file, or it is cut short ({error})") from None
    # The library gives no offsets, but it has checked that the tensors fill the end of the file, in this order.
    headers, start = {}, path.stat().st_size
    for name, tensor in reversed(tensors.items()):
        code, shape = tensor.get_dtype(), tuple(tensor.get_shape())
        bits = int(found[0]) if (found := re.search(r"\d+", code)) else 8  # a code is like F32, F8_E4M3 or BOOL
        start -= math.prod(shape) * bits // 8
        headers[name] = Header(SAFETENSORS_DTYPES.get(code, code), shape, start)
    return dict(reversed(headers.items()))


def _headers(path: Path, file: BinaryIO) -> dict[str, Header]:
    return _npz(file) if path.suffix.lower() == ".npz" else _safetensors(path)


def _one_of(path: Path, file: BinaryIO, tensor: str | None) -> Header:
    headers = _headers(path, file)
    if tensor is None and len(headers) != 1:
        raise ValueError(f"it holds {len(headers)} tensors; name one, as in FILE:{next(iter(headers), 'NAME')}")
    if tensor is not None and tensor not in headers:
        raise ValueError(f"it has no tensor '{tensor}'. {suggest(tensor, headers)}")
    return headers[tensor or next(iter(headers))]


def every_tensor(text: str) -> dict[str, TensorFile]:
    """Returns a file's tensors by name. The only tensor of a .npy file has an empty name."""
    path = Path(os.path.expanduser(unquote(text, errors="surrogateescape")))
    if path.suffix.lower() not in (".npz", ".safetensors") or not path.is_file():
        return {"": _parse(text)}
    with path.open("rb") as file:
        return {name: _parse(f"{text}:{escaped(name)}") for name in _headers(path, file)}


FILE = Kind(_parse, identify=lambda file: file.digest, is_path=True)
