"""Computes a layer's float64 reference in parts that fit in memory."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import torch

from ..ops.base import Index, Op, Results, Tensors, Tile
from .large_tensors import copied
from .rounding import Exact

OWN = "layerlab"  # the name of a reference that is spelled out in primitives
_SUMMED = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128)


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

    def of(self, tensors: Tensors) -> Tensors:
        """Returns the slices that this part reads or computes."""
        return {name: _sliced(x, self.index.get(name)) for name, x in tensors.items()}


def _sliced(x: torch.Tensor, index: Index | None) -> torch.Tensor:
    return x[index] if index else x


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def as_real(tensor: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def are_finite(tensors: Iterable[torch.Tensor]) -> bool:
    """A finite sum shows it in a tenth of the time that a look at each element takes."""
    floats = filter(is_inexact, tensors)
    return all((x.dtype in _SUMMED and cmath.isfinite(x.sum().item())) or bool(x.isfinite().all()) for x in floats)


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the tensor in float64 or complex128, unless it holds whole numbers."""
    if not is_inexact(tensor):
        return tensor
    dtype = _widest(tensor)
    return tensor.to(memory_format=torch.contiguous_format) if tensor.dtype == dtype else copied(tensor, dtype)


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
        compute = partial(_outputs, layer, tile, cache(partial(_inputs, layer, tile)))
        yield Part(compute, tile.index, tile if len(tiles) > 1 else None)
    if layer.gradients:
        yield Part(partial(_gradients, layer, tiles), {})


def _inputs(layer: Observed, tile: Tile) -> Tensors:
    return {name: widened(_sliced(x.detach(), tile.index.get(name))) for name, x in layer.tensors.items()}


def _outputs(layer: Observed, tile: Tile, inputs: Callable[[], Tensors], r: Exact) -> Tensors:
    return _evaluate(layer, tile, inputs(), r, backward=False)[0]


def _everything(layer: Observed, tile: Tile, r: Exact) -> Tensors:
    outputs, gradients = _evaluate(layer, tile, _inputs(layer, tile), r, backward=True)
    return {**(outputs if layer.compares_outputs else {}), **_add_up(layer, [(tile, gradients)])}


def _gradients(layer: Observed, tiles: list[Tile], r: Exact) -> Tensors:
    return _add_up(layer, ((tile, _evaluate(layer, tile, _inputs(layer, tile), r, backward=True)[1]) for tile in tiles))


def _add_up(layer: Observed, pieces: Iterable[tuple[Tile, Tensors]]) -> Tensors:
    totals = {name: seen.new_zeros(seen.shape, dtype=_widest(seen)) for name, seen in layer.gradients.items()}
    for tile, gradients in pieces:
        for name, gradient in gradients.items():
            totals[name][tile.index.get(name, ())].add_(gradient)
    return {f"grad_{name}": total for name, total in totals.items()}


def _evaluate(layer: Observed, tile: Tile, inputs: Tensors, r: Exact, backward: bool) -> tuple[Tensors, Tensors]:
    leaves = {name: x.detach().requires_grad_() if name in layer.gradients else x for name, x in inputs.items()}
    with torch.set_grad_enabled(backward):
        given = {name: r.given(x, layer.tensors[name].dtype) if is_inexact(x) else x for name, x in leaves.items()}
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
