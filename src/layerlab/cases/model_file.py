"""Reads what the lab must know of an ONNX file: its content's hash, and its inputs."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit; larger models keep their weights in other files


@dataclass(frozen=True)
class Port:
    dtype: str
    shape: tuple[int | str, ...] | None  # a name stands for a dynamic size


@dataclass(frozen=True)
class ModelFile:
    path: Path  # absolute
    digest: str  # of the file, and of the weight files that it names
    inputs: dict[str, Port]


def read_model(path: Path) -> ModelFile:
    """Raises ValueError with the cause."""
    try:
        stat = path.stat()
        if stat.st_size > MAX_FILE_BYTES:
            raise ValueError("the file is over ONNX's limit of 2 GiB; save its weights as external data")
        return _read(path.absolute(), stat.st_mtime_ns, stat.st_size)
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None


@cache
def _read(path: Path, *_stamp: int) -> ModelFile:
    import onnx
    from google.protobuf.message import DecodeError

    content = path.read_bytes()
    try:
        graph = onnx.load_model_from_string(content).graph
    except DecodeError:
        raise ValueError("this is not an ONNX model, or it was cut off") from None
    if not graph.output:
        raise ValueError("this is not an ONNX model: it has no outputs")
    digest = hashlib.sha256(content)
    external = {entry.value for tensor in _tensors(graph) for entry in tensor.external_data if entry.key == "location"}
    for name in sorted(external):
        with (path.parent / name).open("rb") as weights:
            digest.update(hashlib.file_digest(weights, "sha256").digest())
    constant = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: _port(value) for value in graph.input if value.name not in constant}
    return ModelFile(path, digest.hexdigest(), inputs)


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield attribute.t
        if attribute.HasField("g"):
            yield from _tensors(attribute.g)


def _port(value: Any) -> Port:
    import onnx

    tensor = value.type.tensor_type
    name = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
    shape = tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in tensor.shape.dim)
    return Port({"float": "float32", "double": "float64"}.get(name, name), shape if tensor.HasField("shape") else None)
