"""Splits an operator's call into smaller calls with the same results, so that each fits in the free memory."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from ...checking.reference import Observed
from ...operators.calling import is_pointwise, results
from ...operators.independence import ALONG_DIM, BY_ELEMENT, SIZES
from ...ops.base import Shapes, Tile
from .arguments import Arguments, by_name
from .operator_calls import tensors_in

SAMPLES, SAMPLE_ELEMENTS = 4, 2**16  # of a call that makes, fills or moves a tensor
_OF_LISTS = re.compile(r"_foreach_\w+|_fused_(adamw?|sgd|adagrad)_")
# Other operators whose output can be cut along one dimension: that dimension, and the arguments that are cut with it.
_BY_NAME = {
    "nll_loss_backward": (0, ["self", "target", "grad_output"]),
    "embedding": (-1, ["weight"]),
    "embedding_dense_backward": (-1, ["grad_output"]),
    "_grouped_mm": (-2, ["self"]),
    "_int_mm": (-1, ["mat2"]),
}


class Call(NamedTuple):
    before: dict[str, Any]  # the arguments by name, as they were
    after: dict[str, Any]  # and as the call left them
    returned: list[torch.Tensor]
    place: tuple[tuple[str, int], ...] = ()  # where it starts in the whole call, as ("dimension 1", 512)

    @classmethod
    def of(cls, func: Any, before: Arguments, after: Arguments, result: Any) -> Call:
        return cls(by_name(func, *before), by_name(func, *after), list(results(result)))

    @property
    def given(self) -> list[torch.Tensor]:
        return tensors_in((), self.before)

    @property
    def elements(self) -> int:
        """A call that returns nothing has its results in its arguments."""
        return sum(map(torch.numel, self.given + (self.returned or self.given)))

    @property
    def where(self) -> str:
        starts = " and ".join(f"{start:,} in {axis}" for axis, start in self.place if start)
        return starts and f", in the part from {starts}"

    def changed(self, change: Callable[[str | None, Any], Any], axis: str, start: int) -> Call:
        """`change` gets each argument's name and value, and None with the list of what was returned."""
        was, now = ({name: change(name, value) for name, value in group.items()} for group in (self.before, self.after))
        place = dict(self.place)
        return Call(was, now, change(None, self.returned), tuple((place | {axis: place.get(axis, 0) + start}).items()))


def parts(func: Any, call: Call, room: int) -> Iterator[Call]:
    """Yields calls of at most `room` elements each, or larger ones if they cannot be split."""
    if any(x.is_nested for x in call.given) and re.search("_transformer_|_multi_head_", func.__name__):
        smaller = list(_sequences(call))
    else:
        smaller = _halves(func, call) if call.elements > room else []
    for part in smaller:
        yield from parts(func, part, room)
    if not smaller:
        yield call


def samples(func: Any, call: Call) -> Iterator[Call]:
    """Yields a few small parts, evenly spread from the first to the last."""
    if call.elements <= SAMPLES * SAMPLE_ELEMENTS:
        yield call
        return
    for number in range(SAMPLES):
        part, share = call, number / (SAMPLES - 1)
        while part.elements > SAMPLE_ELEMENTS and (halves := _halves(func, part)):
            part, share = halves[share >= 0.5], 2 * share - (share >= 0.5)
        yield part


def with_some_tiles(layer: Observed) -> Observed:
    """A long range is sampled as a large fill is."""

    def tiles(shapes: Shapes, _: int) -> Iterator[Tile]:
        every = list(layer.op.tiles(shapes, max(SAMPLE_ELEMENTS, math.prod(shapes["output"]) // 2**10)))
        return (every[place] for place in sorted({n * (len(every) - 1) // (SAMPLES - 1) for n in range(SAMPLES)}))

    return replace(layer, op=replace(layer.op, tiles=tiles))


def _sequences(call: Call) -> Iterator[Call]:
    """A fused layer works on each sequence of a nested tensor alone. It pads the attention weights."""
    for number, first in enumerate(call.given[0].unbind()):

        def one(x: Any, number: int = number) -> Any:
            return x.unbind()[number][None] if isinstance(x, torch.Tensor) and x.is_nested else x

        part = call.changed(lambda _, value: tree_map(one, value), "the batch", number)
        weights = [y[number, None, ..., : len(first), : len(first)] for y in call.returned[1:]]
        yield part._replace(returned=[part.returned[0], *weights])


def _halves(func: Any, call: Call) -> list[Call]:
    name, first = func.overloadpacket.__name__, next(iter(call.before.values()), None)
    if _OF_LISTS.fullmatch(name) and isinstance(first, list) and (count := len(first)) > 1:
        return [
            call.changed(lambda _, x, cut=cut: x[cut] if isinstance(x, list) else x, "the list", cut.start)  # type: ignore[misc]
            for cut in (slice(0, count // 2), slice(count // 2, count))
        ]
    dimension_of, output = _free_dimension(func, call), (call.returned or call.given)[0]
    if not dimension_of or (dim := dimension_of(None, output)) is None or (size := output.shape[dim]) < 2:
        return []

    def half(start: int, length: int) -> Call:
        def cut(name: str | None, x: Any) -> Any:
            if name in SIZES:
                return [length if place == dim % len(x) else n for place, n in enumerate(x)]
            if isinstance(x, list):
                return [cut(name, item) for item in x]
            along = dimension_of(name, x) if isinstance(x, torch.Tensor) and x.dim() else None
            return x if along is None or x.shape[along] != size else x.narrow(along, start, length)

        return call.changed(cut, f"dimension {dim % output.dim()}", start)

    return [half(0, size // 2), half(size // 2, size - size // 2)]


def _free_dimension(func: Any, call: Call) -> Callable[[str | None, torch.Tensor], int | None] | None:
    """Finds a dimension along which the results do not depend on each other. Returns where each tensor has it."""
    name, output = func.overloadpacket.__name__, (call.returned or call.given)[0]
    if func.namespace != "aten" or not output.dim():
        return None
    if is_pointwise(func) or BY_ELEMENT.fullmatch(name):
        axis = next((dim for dim in range(-output.dim(), 0) if output.shape[dim] > 1), 0)
        return (lambda _, x: axis if x.dim() >= -axis else None) if axis else None
    if name in _BY_NAME:
        axis, names = _BY_NAME[name]
        if name == "_grouped_mm" and call.before["mat2"].dim() == 3:  # its rows are in groups
            axis, names = -1, ["mat2"]
        is_one_sample = name == "nll_loss_backward" and output.dim() < 2
        return None if is_one_sample else lambda key, _: axis if key is None or key in names else None
    default = next((argument.default_value for argument in func._schema.arguments if argument.name == "dim"), None)
    if not ALONG_DIM.fullmatch(name) or (dims := call.before.get("dim", default)) in (None, []):
        return None
    shape = call.given[0].shape
    used = {dim % len(shape) for dim in ([dims] if isinstance(dims, int) else dims)}
    alike = [x for x in call.given if x.dim() == len(shape)]
    free = (dim for dim, size in enumerate(shape) if dim not in used and all(1 < x.shape[dim] == size for x in alike))
    if (axis := next(free, -1)) < 0:
        return None
    reduced = axis - sum(dim < axis for dim in used)
    return lambda key, x: axis if x.dim() == len(shape) else reduced if key is None else None
