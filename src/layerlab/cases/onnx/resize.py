"""Reads ONNX's Resize, by finding the mode of `interpolate` that reads the very same coordinates."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from layerlab.cases.onnx.node import Node, NodeLayer, expressible

MAX_COMPARED = 4096  # coordinates at each end of a dimension
_CLOSE = 1e-4  # of a pixel

Place = Callable[[int, int, int, float], float]  # an output index, both sizes and the scale -> an input coordinate
_PLACES: dict[str, Place] = {
    "half_pixel": lambda i, old, new, scale: (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, old, new, scale: (i + 0.5) / scale - 0.5 if new > 1 else 0,
    "half_pixel_symmetric": lambda i, old, new, scale: (old - new / scale) / 2 + (i + 0.5) / scale - 0.5,
    "align_corners": lambda i, old, new, scale: i * (old - 1) / max(1, new - 1),
    "asymmetric": lambda i, old, new, scale: i / scale,
    "tf_half_pixel_for_nn": lambda i, old, new, scale: (i + 0.5) / scale,
}
_ROUNDINGS: dict[str, Callable[[float], float]] = {
    "floor": lambda x: math.floor(x + _CLOSE),
    "ceil": lambda x: math.ceil(x - _CLOSE),
    "round_prefer_floor": lambda x: math.ceil(x - 0.5 - _CLOSE),
    "round_prefer_ceil": lambda x: math.floor(x + 0.5 + _CLOSE),
    "none": float,
}


def from_resize(node: Node) -> NodeLayer:
    shape, mode, is_old = node.shape(), node.get("mode", "nearest"), node.values.opset < 11
    expressible(3 <= len(shape) <= 5 and node.output[:2] == shape[:2], "of the batch or channel dimension")
    old, new, scales = shape[2:], node.output[2:], _scales(node, is_old)
    place = "asymmetric" if is_old else node.get("coordinate_transformation_mode", "half_pixel")
    expressible(place in _PLACES, f"with {place}")
    expressible(not is_old or min(scales) >= 1, "that shrinks, in an opset before 11")
    rounding = node.get("nearest_mode", "floor" if is_old else "round_prefer_floor")
    node.ignore(1, 3, "extrapolation_value")
    keys = _filter_keys(node, mode, len(old))

    def coordinates(place: str, rounding: str, scales: list[float]) -> Iterator[float]:
        for size, count, scale in zip(old, new, scales, strict=True):
            for index in (*range(count)[:MAX_COMPARED], *range(count)[MAX_COMPARED:][-MAX_COMPARED:]):
                found = _ROUNDINGS[rounding if mode == "nearest" else "none"](_PLACES[place](index, size, count, scale))
                yield found if mode == "cubic" or keys["antialias"] else min(max(found, 0), size - 1)

    wanted, by_size = list(coordinates(place, rounding, scales)), [b / a for a, b in zip(old, new, strict=True)]
    ways: list[tuple[dict[str, Any], str, str]] = [
        ({}, "half_pixel", ""),
        ({"align_corners": True}, "align_corners", ""),
    ]
    if mode == "nearest":
        ways = [({}, "asymmetric", "floor"), ({"mode": "nearest-exact"}, "half_pixel", "round_prefer_ceil")]
    sizings: list[tuple[dict[str, Any], list[float]]] = [({"size": new}, by_size)]
    # torch disregards a scale in a dimension that keeps or doubles its size.
    if all(
        math.floor(a * s) == b and (b not in (a, 2 * a) or a * s == b) for a, b, s in zip(old, new, scales, strict=True)
    ):
        sizings.append(({"scale_factor": scales}, scales))
    fitting = [
        keys | sizing | way
        for sizing, own_scales in sizings[-1 if keys["antialias"] and scales != by_size else 0 :]
        for way, *rules in ways[: 1 if keys["antialias"] else None]
        if all(abs(a - b) < _CLOSE for a, b in zip(wanted, coordinates(rules[0], rules[1], own_scales), strict=True))
    ]
    expressible(fitting, f"with {place}{f' and {rounding}' if mode == 'nearest' else ''}, which torch lacks")
    return "interpolate", fitting[0]


def _scales(node: Node, is_old: bool) -> list[float]:
    """One scale for each spatial dimension."""
    shape = node.shape()
    scales = [new / old for old, new in zip(shape, node.output, strict=True)]
    given = node.constant(1 if is_old else 2, "scales", [])
    for axis, scale in zip(node.get("axes", range(len(shape))), given, strict=False):
        scales[axis] = scale
    expressible(scales[:2] == [1, 1], "of the batch or channel dimension")
    return scales[2:]


def _filter_keys(node: Node, mode: str, dimensions: int) -> dict[str, Any]:
    is_smoothed, coefficient = bool(node.get("antialias")), node.get("cubic_coeff_a", -0.75)
    drops_outside = bool(node.get("exclude_outside"))
    if mode == "nearest":
        return {"antialias": False}
    if mode == "cubic":
        expressible(coefficient == (-0.5 if is_smoothed else -0.75), "with a cubic_coeff_a that differs from torch's")
    expressible(drops_outside == is_smoothed, "that treats the edges differently from torch")
    name = "bicubic" if mode == "cubic" else ("linear", "bilinear", "trilinear")[dimensions - 1]
    return {"mode": name, "antialias": is_smoothed}
