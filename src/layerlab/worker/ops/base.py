"""The types and helpers that define an op in the worker. An op's module registers it in up to three tables.

OPS, by family: `make(t, **args)` returns the layer as a function of its input, where `t` holds the tensors by name.
`reference(r, t, **args)` computes the same with elementwise ops, indexing, sums and float64 matmul, and marks through
`r` where a correct kernel may round.

READERS, by the name of a torch function: takes that function's arguments, and returns a Call for `import script`.
A key such as "torch.batch_norm" is for the built-in function, where F has one of the same name with other arguments.

TENSORRT, by family: `add(network, x, t, output_shape, **args)` adds the op to a network, and returns its output.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, Literal, NamedTuple, Optional

import torch

Tensors = dict[str, torch.Tensor]
Shapes = dict[str, tuple[int, ...]]
Index = tuple[slice, ...]
Function = Callable[..., Any]  # takes the layer's input; attention also takes key, value and mask, an RNN its state
Results = tuple[torch.Tensor, ...]
# A reason, and a mask for each result of the elements that it leaves undecided. With None for the masks, there is no
# single right answer, and the values need only be finite. With no mask, they are compared, but none counts as right.
Uncompared = tuple[Optional[str], Optional[Tensors]]
# How far the error of a witness at one element widens the tolerance. It is "element" for results that may jump.
Scope = Literal["element", "row", "tensor"]

ALL = slice(None)
PRODUCT_SWITCHES = ("matmul_tf32", "fp16_accumulation")
DROPOUT: Uncompared = ("with dropout, values have no reference, and need only be finite and consistent", None)


@dataclass(frozen=True)
class Tile:
    """A subproblem that computes one block of the outputs. A tensor that is not in `index` is used whole."""

    index: dict[str, Index]
    args: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Identity:
    """A consistency check between the forward and backward pass: the two tensors must have equal column sums."""

    gradient: str  # the result that is wrong if they differ
    forward_terms: torch.Tensor
    backward_terms: torch.Tensor


def all_compared(t: Tensors, **_: Any) -> Uncompared:
    return None, {}


def one_reading(t: Tensors, **_: Any) -> list[dict[str, Any]]:
    return [{}]


def no_identities(t: Tensors, results: Tensors, incoming: Tensors, **_: Any) -> list[Identity]:
    return []


@dataclass(frozen=True)
class Op:
    make: Callable[..., Function]
    reference: Callable[..., Results]
    tiles: Callable[..., Iterator[Tile]]  # (shapes, elements, **args); their outputs partition the whole
    tf32_switches: tuple[str, ...] = ()  # the settings that let it use TF32, or add in float16
    uncompared: Callable[..., Uncompared] = all_compared
    # Some arguments are interpreted differently by different kernels. This returns argument overrides for each
    # interpretation. The output shows which one the kernel used, and its gradients are checked against the same one.
    readings: Callable[..., list[dict[str, Any]]] = one_reading
    identities: Callable[..., list[Identity]] = no_identities  # check gradients when there is no reference (dropout)
    scope: Scope = "row"
    rounds: bool = True  # False if its results must be exact
    # It multiplies no value by a zero that a kernel may skip, so even a NaN in its input has one right output.
    only_selects: bool = False
    takes_maxima: bool = False  # so its gradient is not unique where inputs are tied
    is_pointwise: bool = False  # each output element comes from one element of each input
    masks: tuple[str, ...] = ()  # the tensors that are meant to hold -inf
    may_meet_only_padding: tuple[str, ...] = ()  # the tensors whose NaN need not show in the output, for that reason


def boxes(shape: Sequence[int], elements: int) -> Iterator[Index]:
    """Splits a shape into blocks of at most this many elements (at least one), cutting leading dimensions first."""
    steps = [min(size, max(1, elements // math.prod(shape[dim + 1 :]))) for dim, size in enumerate(shape)]
    for starts in itertools.product(*(range(0, size, step) for size, step in zip(shape, steps))):
        yield tuple(slice(start, min(start + step, size)) for start, step, size in zip(starts, steps, shape))


def leading_tiles(shapes: Shapes, elements: int, leading: int) -> Iterator[Tile]:
    """Yields tiles for an op whose first `leading` dimensions are independent, like batch dimensions."""
    cost = math.prod(shapes["input"][leading:]) + math.prod(shapes["output"][leading:])
    for box in boxes(shapes["input"][:leading], elements // cost):
        yield Tile({"input": box, "output": box})


def tiles_across(shapes: Shapes, elements: int, dim: int) -> Iterator[Tile]:
    """Yields tiles for an op that works along `dim`, and independently across the other dimensions."""
    output = shapes["output"]
    for box in boxes((*output[:dim], *output[dim + 1 :]), elements // (2 * output[dim])):
        yield Tile(dict.fromkeys(shapes, (*box[:dim], ALL, *box[dim:])))


def one_tile(shapes: Shapes, elements: int, **_: Any) -> Iterator[Tile]:
    yield Tile({})


def serving(box: Sequence[slice], whole: Sequence[int], shape: Sequence[int]) -> Index:
    """Returns the slices of a broadcast or grouped tensor of this `shape` that `box`, a block of `whole`, reads."""
    skipped = len(whole) - len(shape)
    return tuple(
        slice(part.start * size // length, -(-part.stop * size // length))
        for part, length, size in zip(box[skipped:], whole[skipped:], shape)
    )


@cache
def is_before(minor: int) -> bool:
    return [int(part) for part in torch.__version__.split(".")[:2]] < [2, minor]


def needs_torch(minor: int, what: str) -> None:
    if is_before(minor):
        raise NotImplementedError(f"{what} only from torch 2.{minor} on")


class Call(NamedTuple):
    op: str
    params: dict[str, Any]
    tensors: dict[str, torch.Tensor | None]  # the first is the input


class Inexpressible(Exception):
    """No case can describe this call of a known function. The message is shown after the function's name."""


def by_rank(reader: Callable[..., Call], name: str, ending: str = "") -> dict[str, Callable[..., Call]]:
    return {f"{name}{n}d{ending}": partial(reader, f"{name}{n}d") for n in (1, 2, 3)}
