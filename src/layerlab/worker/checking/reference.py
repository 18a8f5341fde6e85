"""Computes a layer's float64 reference in parts that fit in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from ..ops.base import Index, Op, Tensors, Tile
from .rounding import Exact


@dataclass
class Observed:
    """What went into one layer, and what came out."""

    op: Op
    args: dict[str, Any]
    tensors: Tensors
    outputs: Tensors
    incoming: Tensors = field(default_factory=dict)  # grad_outputs, by output name
    gradients: Tensors = field(default_factory=dict)  # the computed gradients, by tensor name
    least_unit: float = 0.0  # a floor on the relative rounding error, if the backend may compute in lower precision
    tolerance: float | None = None  # a fixed fraction of the largest value, instead of one derived from rounding

    def results(self) -> Tensors:
        return {**self.outputs, **{f"grad_{name}": value for name, value in self.gradients.items()}}


@dataclass
class Part:
    """Computes the reference for some of `Observed.results`: the slice in `index`, or else the whole tensor."""

    compute: Callable[[Exact], Tensors]
    index: dict[str, Index]
    tile: Tile | None = None  # set only if the layer is split into several tiles


def parts(layer: Observed, tile_elements: int) -> Iterator[Part]:
    """Yields parts that together cover every element of every output and gradient exactly once."""
    shapes = {name: tuple(tensor.shape) for name, tensor in {**layer.tensors, **layer.outputs}.items()}
    tiles = list(layer.op.tiles(shapes, tile_elements, **layer.args))
    if len(tiles) == 1 and layer.gradients:
        yield Part(partial(_everything, layer, tiles[0]), {})
        return
    for tile in tiles:
        yield Part(partial(_outputs, layer, tile), tile.index, tile if len(tiles) > 1 else None)
    if layer.gradients:
        yield Part(partial(_gradients, layer, tiles), {})


def _outputs(layer: Observed, tile: Tile, r: Exact) -> Tensors:
    return _evaluate(layer, tile, r, backward=False)[0]


def _everything(layer: Observed, tile: Tile, r: Exact) -> Tensors:
    outputs, gradients = _evaluate(layer, tile, r, backward=True)
    return {**outputs, **_add_up(layer, [(tile, gradients)])}


def _gradients(layer: Observed, tiles: list[Tile], r: Exact) -> Tensors:
    return _add_up(layer, ((tile, _evaluate(layer, tile, r, backward=True)[1]) for tile in tiles))


def _add_up(layer: Observed, pieces: Iterable[tuple[Tile, Tensors]]) -> Tensors:
    totals = {name: seen.new_zeros(seen.shape, dtype=torch.float64) for name, seen in layer.gradients.items()}
    for tile, gradients in pieces:
        for name, gradient in gradients.items():
            totals[name][tile.index.get(name, ())].add_(gradient)
    return {f"grad_{name}": total for name, total in totals.items()}


def _evaluate(layer: Observed, tile: Tile, r: Exact, backward: bool) -> tuple[Tensors, Tensors]:
    leaves, given = {}, {}
    with torch.set_grad_enabled(backward):
        for name, tensor in layer.tensors.items():
            given[name] = piece = tensor.detach()[tile.index.get(name, ())]
            if piece.is_floating_point():
                leaves[name] = piece.to(torch.float64, memory_format=torch.contiguous_format)
                given[name] = r.given(leaves[name].requires_grad_(name in layer.gradients), piece.dtype)
        computed = layer.op.reference(r, given, **{**layer.args, **tile.args})
        outputs = dict(zip(layer.outputs, map(r.result, computed)))
    gradients: Tensors = {}
    if backward:
        flowing = [name for name in layer.incoming if outputs[name].requires_grad]
        found = torch.autograd.grad(
            [outputs[name] for name in flowing],
            [leaves[name] for name in layer.gradients],
            [layer.incoming[name][tile.index.get(name, ())].double() for name in flowing],
        )
        gradients = dict(zip(layer.gradients, found))
    return {name: output.detach() for name, output in outputs.items()}, gradients
