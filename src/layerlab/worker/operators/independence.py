"""Which operators compute parts of their results independently, so that a large call can be checked in pieces."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..checking.comparison import BLOCKS_IN_A_TILE
from ..ops.base import Shapes, Tensors, Tile, boxes, serving
from .calling import Values
from .float8 import is_float8

# Those that work by element, and lack torch's tag for that in some release.
BY_ELEMENT = re.compile(
    r"_foreach_(?!norm|max$|powsum|mm)\w+|_fused_(adamw?|sgd|adagrad)_|_to_copy|clone|(copy|fill|zero|masked_fill)_?"
    r"|randn?(_like)?|uniform_|normal_"
    r"|(new_)?(zeros|ones|full)(_like)?|native_dropout(_backward)?|(gelu|silu|mish|elu|threshold)(_backward)?"
)
ALONG_DIM = re.compile(
    r"_(log_|safe_)?softmax(_backward_data)?|cumsum|sort|topk|cat|gather|sum|mean|(a|arg)?(max|min)|var(_mean)?|std"
    r"|logsumexp|linalg_vector_norm|glu(_backward)?|(scatter(_add)?|index_(add|select))_?|slice_backward"
)
SIZES = ("size", "input_sizes")  # arguments that give the output's shape


def whole_dimensions(name: str, v: Values, is_pointwise: bool, given: Tensors, made: Tensors) -> list[int] | None:
    """The dimensions that a tile must not cut, or None unless the call's results have the shape of its inputs."""
    every = {**given, **made}
    if any("." in key or x.is_complex() or is_float8(x.dtype) for key, x in every.items()) or v.keys() & SIZES:
        return None
    shape = next(iter(made.values())).shape
    if not shape.numel() or any(y.shape != shape for y in made.values()):
        return None
    if is_pointwise or BY_ELEMENT.fullmatch(name):
        fits = (x.dim() <= len(shape) and _broadcasts(x.shape, shape) for x in given.values())
        return [] if all(fits) else None
    is_along = ALONG_DIM.fullmatch(name) and isinstance(v.get("dim"), int) and len(shape) > 1
    return [v["dim"] % len(shape)] if is_along and all(x.shape == shape for x in given.values()) else None


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    return all(size in (1, whole) for size, whole in zip(shape[::-1], to[::-1]))


def tiles(whole: list[int], output: tuple[int, ...], shapes: Shapes, elements: int) -> Iterator[Tile]:
    """Each tile is one block of the comparison, so tolerances and sketches are the same as without tiles."""
    blocks = list(boxes(output, elements // BLOCKS_IN_A_TILE))
    if len(blocks) == 1 or any(blocks[0][dim].stop < output[dim] for dim in whole):
        yield Tile({})
    else:
        yield from (Tile({name: serving(box, output, shape) for name, shape in shapes.items()}) for box in blocks)
