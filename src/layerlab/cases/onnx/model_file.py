"""Reads the content hash and the inputs of an ONNX file."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from layerlab.util.digest import digest
from layerlab.worker.protocol import needed_by

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit; larger models keep their weights in other files
RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class Port:
    dtype: str
    shape: tuple[int | str, ...] | None  # a string is the name of a dynamic size


@dataclass(frozen=True)
class ModelFile:
    path: Path  # absolute
    digest: str  # hash of the file and of its external weight files
    inputs: dict[str, Port]
    random_outputs: tuple[str, ...] = ()  # those that depend on random numbers
    has_floats: bool = True


def read_model(path: Path) -> ModelFile:
    """Hashes a model and reads its inputs. Raises ValueError if the model cannot be read."""
    try:
        model, weights = _parse(*_stamped(path))
        hashes = [_hash(*_stamped(file)) for file in (path, *(path.parent / name for name in weights))]
    except OSError as error:
        raise ValueError(f"cannot read {error.filename}: {error.strerror}") from None
    return replace(model, digest=digest(hashes))


def load_model(path: Path) -> Any:
    """Loads a model without its external weight files. Raises ValueError if the file is not a usable model."""
    import onnx
    from google.protobuf.message import DecodeError

    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError("the file is over ONNX's limit of 2 GiB; save its weights as external data")
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise ValueError("this is not an ONNX model, or it was cut off") from None
    if not model.graph.output:
        raise ValueError("this is not an ONNX model: it has no outputs")
    return model


def weight_files(path: Path) -> list[str]:
    """Returns the model's external weight files, relative to its folder."""
    return _parse(*_stamped(path))[1]


def _stamped(path: Path) -> tuple[Path, int, int]:
    """Returns a cache key for the file, so that a file named by many cases is read only once."""
    stat = path.stat()
    return path.absolute(), stat.st_mtime_ns, stat.st_size


@cache
def _hash(path: Path, *_stamp: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _parse(path: Path, *_stamp: int) -> tuple[ModelFile, list[str]]:
    graph = load_model(path).graph
    external = {entry.value for tensor in _tensors(graph) for entry in tensor.external_data if entry.key == "location"}
    constant = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: port_of(value.type) for value in graph.input if value.name not in constant}
    return ModelFile(path, "", inputs, _random_outputs(graph), _has_floats(graph)), sorted(external)


def _random_outputs(graph: Any) -> tuple[str, ...]:
    drawn: set[str] = set()
    for node in graph.node:
        if any(inner.op_type in RANDOM for inner in _with_inner(node)) or drawn.intersection(needed_by(node)):
            drawn.update(node.output)
    return tuple(value.name for value in graph.output if value.name in drawn)


def _with_inner(node: Any) -> Iterator[Any]:
    yield node
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _with_inner(inner)


def _has_floats(graph: Any) -> bool:
    import onnx

    nodes = (inner for node in graph.node for inner in _with_inner(node))
    casts = (attribute.i for node in nodes for attribute in node.attribute if attribute.name == "to")
    ports = (value.type.tensor_type.elem_type for value in (*graph.input, *graph.output))
    names = map(onnx.TensorProto.DataType.Name, {*casts, *ports, *(tensor.data_type for tensor in _tensors(graph))})
    return any("FLOAT" in name or name == "DOUBLE" for name in names)


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield attribute.t
        if attribute.HasField("g"):
            yield from _tensors(attribute.g)


def port_of(kind: Any) -> Port:
    """Returns the dtype and shape in an ONNX TypeProto."""
    import onnx

    tensor = kind.tensor_type
    name = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
    shape = tuple(dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in tensor.shape.dim)
    return Port({"float": "float32", "double": "float64"}.get(name, name), shape if tensor.HasField("shape") else None)
