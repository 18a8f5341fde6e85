"""One layer of a case: an op, and the keys given to it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from layerlab.cases import values as kinds
from layerlab.cases.layers.operator import is_argument, operator_key
from layerlab.cases.ops import OPS
from layerlab.cases.ops.base import Op, Param
from layerlab.cases.settings import ATTRIBUTES
from layerlab.worker.protocol import OPERATOR, LayerSpec, Shape

_NOT_SIZES = ("dim", "blank")


@dataclass(frozen=True)
class Layer:
    op: Op
    given: dict[str, Any]  # parameters, and tensor attributes such as "input.mean"

    @property
    def is_operator(self) -> bool:
        return self.op.family == OPERATOR

    @property
    def keys(self) -> dict[str, Param]:
        """The keys that the op takes, in the order of the text form. For an operator, those that were given."""
        if not self.is_operator:
            return layer_keys(self.op.name)
        ordered = sorted(self.given, key=lambda key: not is_argument(key))
        return {key: param for key in ordered if (param := operator_key(key))}

    def written(self) -> dict[str, str]:
        return write(self.given, self.keys)

    def identity(self) -> dict[str, str]:
        """Like `written`, but a file is identified by the hash of its content."""
        keys = self.keys
        return {key: (keys[key].kind.identify or keys[key].kind.write)(value) for key, value in self.given.items()}

    def sizes(self, spec: LayerSpec) -> dict[str, Shape]:
        """Returns the keys that hold sizes, with one value per dimension. `spec` is this layer's part of the job."""
        found = {}
        for key, param in self.keys.items():
            if key in self.given and key not in _NOT_SIZES:
                value = self.given[key]
                sizes = param.kind.sizes(value) if param.kind.sizes else value if isinstance(value, tuple) else (value,)
                if sizes and all(type(size) is int for size in sizes) and max(sizes) >= 0:
                    is_for_all = param.per_dimension and len(sizes) == 1 and not key.endswith("lengths")
                    found[key] = sizes * len(spec["args"].get(key) or spec["args"]["stride"]) if is_for_all else sizes
        return found

    def resized(self, key: str, sizes: Shape) -> Any:
        """Returns the key's value with its sizes replaced. Raises ValueError if a size is too small."""
        kind, value = self.keys[key].kind, self.given[key]
        if kind.minimum is not None and min(sizes) < kind.minimum:
            raise ValueError(f"{key} must be at least {kind.minimum}")
        return kind.resized(value, sizes) if kind.resized else sizes if isinstance(value, tuple) else sizes[0]


def key_of(op: Op, key: str) -> Param | None:
    return operator_key(key) if op.family == OPERATOR else layer_keys(op.name).get(key)


@cache
def layer_keys(op_name: str) -> dict[str, Param]:
    """Returns every key that an op takes, in the order of the text form."""
    op = OPS[op_name]
    attributes = {
        f"{tensor}.{name}": Param(f"{tensor}.{name}", param.kind, implied=True)
        for tensor in (*op.tensors, "grad_output")
        for name, param in ATTRIBUTES.items()
    }
    if "mask" in op.tensors:
        attributes["mask.dtype"] = Param("mask.dtype", kinds.MASK_DTYPE, implied=True)
    return op.params | attributes


def write(given: dict[str, Any], keys: dict[str, Param]) -> dict[str, str]:
    return {key: param.kind.write(given[key]) for key, param in keys.items() if key in given}
