"""F.interpolate. Each output is a weighted sum of a few inputs, computed one dimension at a time."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F

from ..checking.rounding import Exact
from .base import Call, Function, Op, Results, Shapes, Tensors, Tile, leading_tiles

Taps = tuple[torch.Tensor, torch.Tensor]  # for each output, the input indices that it reads and their weights
TAPS_PER_TILE_ELEMENT = 4


def interpolate(t: Tensors, size: list[int], scale_factor: list[float] | None, **options: Any) -> Function:
    target = {"scale_factor": scale_factor} if scale_factor else {"size": size}
    return lambda x: F.interpolate(x, **target, **options)


def interpolate_reference(
    r: Exact,
    t: Tensors,
    size: list[int],
    scale_factor: list[float] | None,
    mode: str,
    align_corners: bool | None,
    antialias: bool,
) -> Results:
    x = t["input"]
    reach = {"bicubic": 4, "area": 1, "nearest": 1, "nearest-exact": 1}.get(mode, 2)
    x = r.scattered(x, math.prod(reach * max(1, new / old) for new, old in zip(size, x.shape[2:])))
    for dim, new in enumerate(size, 2):
        old = x.shape[dim]
        if align_corners:
            scale = (old - 1) / (new - 1) if new > 1 else 0.0
        else:
            scale = 1 / scale_factor[dim - 2] if scale_factor else old / new
        outputs = torch.arange(new, dtype=torch.float64, device=x.device)[:, None]
        if mode == "area":
            places, weights = area_taps(outputs, old)
        elif mode.startswith("nearest"):
            places, weights = nearest_taps(outputs + 0.5 * (mode == "nearest-exact"), scale)
        elif antialias:
            places, weights = antialias_taps(r.wide((outputs + 0.5) * scale), scale, old, mode == "bicubic")
        else:
            centres = r.wide(outputs * scale) if align_corners else r.wide((outputs + 0.5) * scale) - 0.5
            places, weights = smooth_taps(centres, mode == "bicubic")
        taken = x.index_select(dim, places.long().clamp(0, old - 1).flatten()).unflatten(dim, places.shape)
        x = (taken * r.stored(weights).view(*weights.shape, *[1] * (x.dim() - dim - 1))).sum(dim + 1)
    return (x,)


def nearest_taps(outputs: torch.Tensor, scale: float) -> Taps:
    """torch computes the nearest index in float32, and that rounding decides ties."""
    places = (outputs.float() * outputs.new_tensor(scale).float()).floor()
    return places, torch.ones_like(outputs)


def area_taps(outputs: torch.Tensor, old: int) -> Taps:
    new = len(outputs)
    first, last = outputs.long() * old // new, ((outputs.long() + 1) * old - 1) // new
    places = first + torch.arange(old // new + 2, device=outputs.device)
    return places, (places <= last).double() / (last - first + 1)


def smooth_taps(centres: torch.Tensor, cubic: bool) -> Taps:
    places = centres.floor() + torch.arange(-cubic, 2 + cubic, device=centres.device)
    return places, cubic_kernel(places - centres, -0.75) if cubic else linear_kernel(places - centres)


def antialias_taps(centres: torch.Tensor, scale: float, old: int, cubic: bool) -> Taps:
    stretch = max(scale, 1.0)
    radius = math.ceil((1 + cubic) * stretch) + 1
    places = centres.floor() + torch.arange(-radius, radius + 1, device=centres.device)
    distance = (places + 0.5 - centres) / stretch
    weights = (cubic_kernel(distance, -0.5) if cubic else linear_kernel(distance)) * (places >= 0) * (places < old)
    return places, weights / weights.sum(1, keepdim=True)


def linear_kernel(distance: torch.Tensor) -> torch.Tensor:
    return (1 - distance.abs()).clamp(min=0)


def cubic_kernel(distance: torch.Tensor, a: float) -> torch.Tensor:
    d = distance.abs().clamp(max=2)
    return torch.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a)


def interpolate_tiles(shapes: Shapes, elements: int, **_: Any) -> Iterator[Tile]:
    return leading_tiles(shapes, elements // TAPS_PER_TILE_ELEMENT, 2)


def interpolate_readings(
    t: Tensors, size: list[int], scale_factor: list[float] | None, mode: str, **_: Any
) -> list[dict[str, Any]]:
    """Lists the scale factors a kernel may use: the given one, or output size / input size in some fast paths."""
    short_cuts = {"area": (), "nearest": (1, 2)}.get(mode, (1,))
    factors = [
        [factor, new / old] if new / old in short_cuts and factor != new / old else [factor]
        for old, new, factor in zip(t["input"].shape[2:], size, scale_factor or ())
    ]
    return [{}, *({"scale_factor": list(each)} for each in list(itertools.product(*factors))[1:])]


def _read_interpolate(
    input: Any, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Call:
    size = None if scale_factor else size
    return Call("interpolate", {"size": size, "scale_factor": scale_factor, "mode": mode, **options}, {"input": input})


OPS = {"interpolate": Op(interpolate, interpolate_reference, interpolate_tiles, readings=interpolate_readings)}
READERS = {"interpolate": _read_interpolate}
