"""Builds a case from keys and values, and finds the keys that give a tensor its layout."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake


def case_of(op: str, keys: Mapping[str, Any]) -> LayerCase | None:
    return _parsed(" ".join([op, *(f"{key}={_text(value)}" for key, value in keys.items() if value is not None)]))


def layout_keys(name: str, shape: Sequence[int], strides: Sequence[int]) -> dict[str, Any]:
    """Returns the attribute keys that give a tensor these strides."""
    dense = _dense(shape, range(len(shape)))
    if len(shape) in (4, 5) and list(strides) != dense:
        last = _dense(shape, [0, *range(2, len(shape)), 1])
        if list(strides) == last or (_agree(shape, strides, last) and not _agree(shape, strides, dense)):
            return {f"{name}.layout": "channels_last"}
    return {} if _agree(shape, strides, dense) else {f"{name}.strides": list(strides)}


def with_shared_layout(keys: dict[str, Any], images: Sequence[str]) -> dict[str, Any]:
    """Uses one `layout` setting if all `images`, the tensors with four or five dimensions, are channels_last."""
    of_images = [f"{name}.layout" for name in images]
    if not of_images or not all(key in keys for key in of_images):
        return keys
    return {key: value for key, value in keys.items() if key not in of_images} | {"layout": "channels_last"}


def _dense(shape: Sequence[int], order: Sequence[int]) -> list[int]:
    return [math.prod(shape[later] for later in order[order.index(dim) + 1 :]) for dim in range(len(shape))]


def _agree(shape: Sequence[int], strides: Sequence[int], other: Sequence[int]) -> bool:
    return all(size == 1 or a == b for size, a, b in zip(shape, strides, other, strict=True))


@cache
def _parsed(text: str) -> LayerCase | None:
    try:
        case = parse_case(text)
    except Mistake:
        return None
    return case if isinstance(case, LayerCase) else None


def _text(value: Any) -> str:
    return ",".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)
