"""One layer of a case: an op, and the keys given to it."""

from dataclasses import dataclass
from functools import cache
from typing import Any

from layerlab.cases import values as kinds
from layerlab.cases.ops import OPS
from layerlab.cases.ops.base import Op, Param
from layerlab.cases.settings import ATTRIBUTES


@dataclass(frozen=True)
class Layer:
    op: Op
    given: dict[str, Any]  # parameters, and tensor attributes such as "input.mean"

    def written(self) -> dict[str, str]:
        return write(self.given, layer_keys(self.op.name))

    def identity(self) -> dict[str, str]:
        """As written, but with a file known by its content."""
        keys = layer_keys(self.op.name)
        return {key: (keys[key].kind.identify or keys[key].kind.write)(value) for key, value in self.given.items()}


@cache
def layer_keys(op_name: str) -> dict[str, Param]:
    """Every key that an op takes, in the order of the text form."""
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
