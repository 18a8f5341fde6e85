"""Computes a layer's float64 reference in parts that fit in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from ..ops.base import Index, Op, Results, Tensors, Tile
from .rounding import Exact

OWN = "layerlab"  # the name of a reference that is spelled out in primitives


@dataclass
class Reference:
    """One way to compute an operator's exact results."""

    name: str
    compute: Callable[..., Results]  # (r, t, **args), with the arguments of a tile
    shared: set[str] = field(default_factory=set)  # the operators whose kernels it runs too. A run may add to them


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
    references: list[Reference] = field(default_factory=list)  # an operator's, in place of `op.reference`
    always_cross_check: bool = True  # if False, the first reference is enough if it agrees and shares no kernel
    remarks: list[str] = field(default_factory=list)  # on what is not compared at all
    is_sketched: bool = False  # only torch defines the results, and another stack should give the same ones
    eager: Callable[[], Tensors] | None = None  # for compiled code: returns eager's results, as a witness
    places: dict[str, tuple[int, str]] = field(default_factory=dict)  # for a whole chain: each result's layer and name
    compares_outputs: bool = True  # if False, only the gradients are compared
    bias_cancels: bool = False  # the next layer subtracts each channel's mean, so the bias's gradient is about zero

    def results(self) -> Tensors:
        return {**self.outputs, **{f"grad_{name}": value for name, value in self.gradients.items()}}


@dataclass
class Part:
    """Computes the reference for some of `Observed.results`: the slice in `index`, or else the whole tensor."""

    compute: Callable[[Exact], Tensors]
    index: dict[str, Index]
    tile: Tile | None = None  # set only if the layer is split into several tiles


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def are_finite(tensors: Iterable[torch.Tensor]) -> bool:
    return all(bool(x.isfinite().all()) for x in tensors)


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the tensor in float64 or complex128, unless it holds whole numbers."""
    return tensor.to(_widest(tensor), memory_format=torch.contiguous_format) if is_inexact(tensor) else tensor


def _widest(tensor: torch.Tensor) -> torch.dtype:
    return torch.complex128 if tensor.is_complex() else torch.float64


def parts(layer: Observed, tile_elements: int) -> Iterator[Part]:
    """Yields parts that together cover every element of every output and gradient exactly once."""
    shapes = {name: tuple(tensor.shape) for name, tensor in {**layer.tensors, **layer.outputs}.items()}
    tiles = list(layer.op.tiles(shapes, tile_elements, **layer.args))
    if len(tiles) == 1 and layer.gradients:
        yield Part(partial(_everything, layer, tiles[0]), {})
        return
    for tile in tiles if layer.compares_outputs else ():
        yield Part(partial(_outputs, layer, tile), tile.index, tile if len(tiles) > 1 else None)
    if layer.gradients:
        yield Part(partial(_gradients, layer, tiles), {})


def _outputs(layer: Observed, tile: Tile, r: Exact) -> Tensors:
    return _evaluate(layer, tile, r, backward=False)[0]


def _everything(layer: Observed, tile: Tile, r: Exact) -> Tensors:
    outputs, gradients = _evaluate(layer, tile, r, backward=True)
    return {**(outputs if layer.compares_outputs else {}), **_add_up(layer, [(tile, gradients)])}


def _gradients(layer: Observed, tiles: list[Tile], r: Exact) -> Tensors:
    return _add_up(layer, ((tile, _evaluate(layer, tile, r, backward=True)[1]) for tile in tiles))


def _add_up(layer: Observed, pieces: Iterable[tuple[Tile, Tensors]]) -> Tensors:
    totals = {name: seen.new_zeros(seen.shape, dtype=_widest(seen)) for name, seen in layer.gradients.items()}
    for tile, gradients in pieces:
        for name, gradient in gradients.items():
            totals[name][tile.index.get(name, ())].add_(gradient)
    return {f"grad_{name}": total for name, total in totals.items()}


def _evaluate(layer: Observed, tile: Tile, r: Exact, backward: bool) -> tuple[Tensors, Tensors]:
    leaves, given = {}, {}
    with torch.set_grad_enabled(backward):
        for name, tensor in layer.tensors.items():
            given[name] = piece = tensor.detach()[tile.index.get(name, ())]
            if is_inexact(piece):
                leaves[name] = widened(piece)
                given[name] = r.given(leaves[name].requires_grad_(name in layer.gradients), piece.dtype)
        computed = layer.op.reference(r, given, **{**layer.args, **tile.args})
        outputs = {name: r.result(y) if is_inexact(y) else y for name, y in zip(layer.outputs, computed)}
    gradients: Tensors = {}
    if backward:
        flowing = [name for name in layer.incoming if name in outputs and outputs[name].requires_grad]
        found = torch.autograd.grad(
            [outputs[name] for name in flowing],
            [leaves[name] for name in layer.gradients],
            [layer.incoming[name][tile.index.get(name, ())].to(outputs[name].dtype) for name in flowing],
            allow_unused=True,
        )
        gradients = {name: gradient for name, gradient in zip(layer.gradients, found) if gradient is not None}
    return {name: output.detach() for name, output in outputs.items()}, gradients
