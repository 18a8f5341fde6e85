"""The description of an op: its parameters, and a `plan` function that checks its rules and computes its shapes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from random import Random
from typing import Any, Literal

from layerlab.cases.values import Kind

Shape = tuple[int, ...]
Values = Mapping[str, Any]
Independent = Literal["samples", "rows"] | None


class Invalid(Exception):
    """A case breaks a documented rule. `key` is the one to change."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


@dataclass(frozen=True)
class Param:
    name: str
    kind: Kind
    default: Any = None
    required: bool = False
    per_dimension: bool = False  # a single value applies to every dimension
    implied: bool = False  # inferred from other keys when left out


@dataclass(frozen=True)
class Tensor:
    """A tensor that the lab generates, with the mean and std to use unless the case sets others."""

    shape: Shape
    mean: float = 0.0
    std: float = 1.0
    key: str | None = None  # the prefix of its attribute keys, as in KEY.mean, if not the tensor's own name
    differentiable: bool = True
    dtype_of: str | None = None  # the tensor whose dtype this one takes by default
    fill: str | None = None  # a boolean mask pattern, instead of pseudo-random values
    dtype: str | None = None  # set if the dtype is not the case's
    file: Any = None  # the TensorFile that holds its values, whatever the attributes say


@dataclass(frozen=True)
class Plan:
    args: dict[str, Any]  # for the op's call and reference in the worker
    tensors: dict[str, Tensor]  # all but the op's input
    outputs: dict[str, Shape]
    state: dict[str, Shape] = field(default_factory=dict)  # outputs that take no gradient


@dataclass(frozen=True)
class Op:
    name: str
    family: str  # the op's name in the worker
    params: dict[str, Param]
    tensors: tuple[str, ...]  # the tensors that take attributes; the first is the input
    plan: Callable[[Values], Plan]  # takes every parameter and setting; raises Invalid
    float32_parameters: bool = False  # parameters may be float32 when the input is float16 or bfloat16
    is_model: bool = False  # has its own inputs and dtypes, and cannot be part of a chain
    libraries: tuple[str, ...] = ()  # which of cudnn, onednn and blas torch may use; tensorrt if it can run the op
    # What the op computes independently, so that a workaround may split or pad it. Rows: all but the last dimensions.
    independent: Independent = None
    generate: Callable[[Random, str], dict[str, Any]] | None = (
        None  # returns random keys for the named op, not always valid
    )

    @property
    def input(self) -> str:
        return self.tensors[0]


def by_name(*params: Param) -> dict[str, Param]:
    return {param.name: param for param in params}


def require(holds: object, key: str, message: str) -> None:
    if not holds:
        raise Invalid(key, message)


def library_rule(values: Values, holds: object, key: str, message: str) -> None:
    """Checks a rule that `run --anyway` may skip, because the call can still be made and left to the library."""
    require(holds or values["anyway"], key, message)


def require_at_least(values: Values, minimum: int, *keys: str) -> None:
    for key in keys:
        value = values[key]
        lowest = min(value) if isinstance(value, tuple) else value
        require(lowest >= minimum, key, f"{key} must be at least {minimum}, not {lowest}")


def require_rank(shape: Shape, ranks: tuple[int, ...], meaning: str, key: str = "input") -> None:
    require(len(shape) in ranks, key, f"{key} has {len(shape)} dimensions, but must be {meaning}")


def require_fraction(values: Values, key: str) -> None:
    require(0 <= values[key] <= 1, key, f"{key} must be between 0 and 1, not {values[key]:g}")


def implied_size(values: Values, key: str, actual: int, meaning: str) -> int:
    """Returns a size that follows from the input. If the case also gives the size, checks that the two agree."""
    library_rule(
        values,
        values[key] in (None, actual),
        key,
        f"{key} is {values[key]}, but the input has {actual} {meaning}. "
        f"Set {key}={actual}, or give the layer an input with {values[key]} {meaning}",
    )
    return values[key] or actual


def dimension(values: Values, key: str) -> int:
    """Checks a key that names a dimension of the input, and returns it as a non-negative index."""
    rank = len(values["input"])
    require(-rank <= values[key] < rank, key, f"{key} must be from {-rank} to {rank - 1} for this input")
    return values[key] % rank


def broadcast(first: Shape, second: Shape) -> tuple[Shape, list[int]]:
    """Returns the broadcast shape, and the dimensions, counted from the end, whose sizes do not broadcast."""
    pairs = list(zip_longest(reversed(first), reversed(second), fillvalue=1))
    unequal = [place for place, (a, b) in enumerate(pairs) if a != b and 1 not in (a, b)]
    return tuple(0 if 0 in pair else max(pair) for pair in reversed(pairs)), unequal


def per_dimension(values: Values, key: str, dimensions: int) -> tuple[Any, ...]:
    return one_each(key, values[key], dimensions, f"{dimensions} spatial dimensions")


def one_each(key: str, given: tuple[Any, ...], count: int, counted: str) -> tuple[Any, ...]:
    require(
        len(given) in (1, count), key, f"{key} has {len(given)} values for {counted}; give one for all, or one each"
    )
    return given * (count // len(given))
