"""F.grid_sample, which samples an input at the coordinates in a grid."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F

from ..checking.rounding import Exact
from .base import ALL, Call, Function, Op, Results, Shapes, Tensors, Tile, Uncompared, boxes
from .interpolate import cubic_kernel

Tap = tuple[torch.Tensor, Any]  # an input index in one dimension, and its weight
MAX_TAPS = 16
REFLECTION_STEPS = 3


def grid_sample(t: Tensors, **options: Any) -> Function:
    grid = t["grid"]
    return lambda x: F.grid_sample(x, grid, **options)


def grid_sample_reference(r: Exact, t: Tensors, mode: str, padding_mode: str, align_corners: bool) -> Results:
    x, grid = t["input"], t["grid"]
    # The CUDA kernel accumulates a grid point's gradient in the grid's dtype, over every channel and pixel it reads.
    sizes, reach = x.shape[2:], 4 if mode == "bicubic" else 2
    points = r.scattered(grid, x.shape[1] * reach ** len(sizes)).flatten(1, -2)
    # Any number of grid points may read the same pixel. At an edge, so may all of a bicubic point's taps.
    x = r.scattered(x, points.shape[1] * (MAX_TAPS if mode == "bicubic" and padding_mode != "zeros" else 1)).flatten(2)
    x = r.misplaced(x, place_scale(points, max(sizes), padding_mode))
    by_dimension = [
        taps(r, coordinate, size, mode, padding_mode, align_corners)
        for coordinate, size in zip(reversed(points.unbind(-1)), sizes)
    ]
    y = 0 * points.sum(-1)[:, None]  # with mode=nearest, the grid's gradient is zero
    for corner in itertools.product(*by_dimension):
        weight = torch.ones_like(points[..., 0])
        index = torch.zeros_like(weight, dtype=torch.int64)
        for (place, share), size in zip(corner, sizes):
            index = index * size + place.long().clamp(0, size - 1)
            weight = weight * share * ((place >= 0) & (place < size))
        y = y + r.stored(x.gather(2, index[:, None].expand(-1, x.shape[1], -1)) * weight[:, None])
    return (y.unflatten(2, grid.shape[1:-1]),)


def taps(r: Exact, coordinate: torch.Tensor, size: int, mode: str, padding_mode: str, align: bool) -> list[Tap]:
    """Returns the indices and weights read along one dimension. Kernels compute coordinates in the input's dtype."""
    place = r.stored((coordinate + 1) / 2 * (size - align)) - (0 if align else 0.5)
    scale = place_scale(coordinate, size, padding_mode)
    if mode == "nearest":
        place = r.across_step(place.detach() + 0.5, scale) - 0.5
        return [(brought_in(place, size, padding_mode, align).round(), 1.0)]
    if mode == "bicubic":
        around = [place.detach().floor() + step for step in range(-1, 3)]
        # An outer weight is a small difference of numbers near 3, which kernels round first. So is each slope, near 6.
        lifts = [lift + 6 * (place - place.detach()) for lift in (3, 0, 0, 3)]
        weights = [r.stored(cubic_kernel(p - place, -0.75) + lift) - lift for p, lift in zip(around, lifts)]
        return [(brought_in(p, size, padding_mode, align), weight) for p, weight in zip(around, weights)]
    place = brought_in(r.across_step(place, scale), size, padding_mode, align)
    low = place.detach().floor()
    return [(low, low + 1 - place), (low + 1, place - low)]


def place_scale(coordinate: torch.Tensor, size: int, padding_mode: str) -> torch.Tensor:
    """What a place's rounding error grows with. Reflection brings a far coordinate inside, rounding at each step."""
    far = (coordinate.detach().abs() + 1) / 2 * REFLECTION_STEPS * (padding_mode == "reflection")
    return far.nan_to_num(0, 0).clamp(min=1) * size


def brought_in(place: torch.Tensor, size: int, padding_mode: str, align: bool) -> torch.Tensor:
    if padding_mode == "reflection" and size > 1:
        edge, span = (0.0, size - 1) if align else (-0.5, size)
        place = edge + span - ((place - edge) % (2 * span) - span).abs()
    if padding_mode == "zeros":
        return place
    return torch.where((place > 0) & (place < size - 1), place, place.detach().clamp(0, size - 1))


def grid_sample_uncompared(t: Tensors, **_: Any) -> Uncompared:
    if not (is_lost := ~t["grid"].isfinite().all()):
        return None, {}
    reason = "a coordinate is not finite, so no pixel is the right one"
    return reason, dict.fromkeys(("output", "grad_input", "grad_grid"), is_lost)


def grid_sample_tiles(shapes: Shapes, elements: int, **_: Any) -> Iterator[Tile]:
    batch, channels, *size = shapes["output"]
    cost = MAX_TAPS * channels + math.prod(shapes["input"][1:]) // math.prod(size)
    for samples, *places in boxes([batch, *size], elements // cost):
        yield Tile({"input": (samples,), "grid": (samples, *places), "output": (samples, ALL, *places)})


def _read_grid_sample(input: Any, grid: Any, **options: Any) -> Call:
    return Call("grid_sample", {"grid": grid.shape, **options}, {"input": input, "grid": grid})


OPS = {"grid_sample": Op(grid_sample, grid_sample_reference, grid_sample_tiles, (), grid_sample_uncompared)}
READERS = {"grid_sample": _read_grid_sample}
