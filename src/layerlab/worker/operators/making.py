"""References for the operators that make a tensor from numbers alone. Each computes one block of it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import torch

from ..checking.rounding import Exact
from ..ops.base import Results, Shapes, Tensors, Tile, boxes
from ..process.failures import require_shape
from .calling import Values

Box = Sequence[tuple[int, int]]  # the start and the end in each dimension
_WHOLE = [(0, 2**63 - 1)] * 2


def arange(r: Exact, v: Values, box: Box = _WHOLE) -> Results:
    start, _, step = _range(v)
    places = _places(v, box[0], _length(v))
    if _is_whole(v):
        return ((start + step * places).to(v["dtype"] or torch.int64),)
    return (r.stored(start + r.stored(step * places.double())),)


def cuts_off_fractions(v: Values, t: Tensors) -> bool:
    dtype = v["out"].dtype if "out" in v else v["dtype"]
    is_whole = dtype is not None and not (dtype.is_floating_point or dtype.is_complex)
    return is_whole and ("steps" in v or not all(isinstance(x, int) for x in _range(v)))


def has_real_ends(v: Values, t: Tensors) -> bool:
    is_real = "out" not in v and not (v["dtype"] and v["dtype"].is_complex)
    return is_real and all(type(x) in (int, float) for x in _range(v))


def _range(v: Values) -> tuple[float, float, float]:
    return v.get("start", 0), v["end"], v.get("step", 1)


def _is_whole(v: Values) -> bool:
    return not v["dtype"].is_floating_point if v["dtype"] else all(isinstance(x, int) for x in _range(v))


def _length(v: Values) -> int:
    start, end, step = _range(v)
    return int(-((start - end) // step)) if _is_whole(v) else math.ceil((float(end) - float(start)) / step)


def linspace(r: Exact, v: Values, box: Box = _WHOLE) -> Results:
    """Kernels count from the nearer end. With a `base`, it is logspace."""
    places, last = _places(v, box[0], v["steps"]).double(), max(1, v["steps"] - 1)
    is_late, step = 2 * places > last, (v["end"] - v["start"]) / last
    nearer = torch.where(is_late, places.new_tensor(v["end"]), places.new_tensor(v["start"]))
    y = r.stored(r.stored(nearer) + r.stored(step * (places - last * is_late)))
    return (v["base"] ** y if "base" in v else y,)


def eye(r: Exact, v: Values, box: Box = _WHOLE) -> Results:
    y = _places(v, box[0], v["n"])[:, None] == _places(v, box[1], v["m" if "m" in v else "n"])
    return (y.to(v["dtype"] or torch.float64),)


def _places(v: Values, ends: tuple[int, int], size: int) -> torch.Tensor:
    """Counts without the operator that is being checked."""
    first, end, _ = slice(*ends).indices(size)
    return torch.ones(end - first, dtype=torch.int64, device=v["self"].device).cumsum(0) + (first - 1)


def tiles(v: Values, shapes: Shapes, elements: int) -> Iterator[Tile]:
    shape = [v["n"], v["m" if "m" in v else "n"]] if "n" in v else [v["steps"] if "steps" in v else _length(v)]
    require_shape("output", shapes["output"], shape)
    for box in boxes(shape, elements) if all(shape) else [()]:
        yield Tile({"output": box}, {"box": [(cut.start, cut.stop) for cut in box]} if box else {})
