"""The values that a tensor gets unless its case says otherwise, for arguments that cannot take just any number."""

from __future__ import annotations

import math
import re
from typing import Any

from ..protocol import Shape

_CLASS_LOSSES = ("cross_entropy", "nll_loss", "multi_margin_loss", "multilabel_margin_loss")
_NARROW_PRODUCTS = re.compile(r"(_scaled|(_scaled)?_grouped|_int|_weight_int8pack)_mm(_v2)?")
_POSITIVE = {"range": (0.5, 1.5)}
_SIGNS = {"range": (0.01, 0.99), "requires_grad": False}


def usual(operator: str, name: str, shapes: dict[str, Shape], dim: int) -> dict[str, Any]:
    """Returns default attributes for the tensor `name`. `dim` is the operator's argument of that name, or 0."""
    parameter, _, place = name.partition(".")
    first, is_first = next(iter(shapes.values())), name == next(iter(shapes))
    if _NARROW_PRODUCTS.fullmatch(operator) and all(len(shapes.get(key, ())) > 1 for key in ("self", "mat2")):
        return _of_narrow_product(operator, parameter, shapes)
    if parameter in ("mask", "condition"):
        return {"dtype": "bool"}
    if operator.startswith("embedding") and parameter in ("input", "indices") and "weight" in shapes:
        return _indices(shapes["weight"][:1])
    if operator in ("mvlgamma", "special_multigammaln"):
        return {"range": (5, 9)}
    if operator == "one_hot":
        return _indices((4,))
    if parameter == "offsets":
        return _indices((1,))
    if parameter in ("index", "indices"):
        along = int(place) if place else dim
        return _indices((math.prod(first),) if operator in ("take", "put") else first[along:][:1])
    if parameter == "target" and operator.startswith(_CLASS_LOSSES):
        scores = shapes.get("self") or first
        is_soft = operator.startswith("cross_entropy") and shapes[name] == scores
        return _SIGNS if is_soft else _indices(scores[len(scores) > 1 :][:1])
    if operator == "binary_cross_entropy" and is_first:
        return {"range": _SIGNS["range"]}
    if parameter == "target" and operator.startswith(("binary_cross_entropy", "kl_div")):
        return _SIGNS
    if parameter == "target" and operator == "soft_margin_loss":
        return {"requires_grad": False}
    if parameter in ("weight", "pos_weight") and ("loss" in operator or "entropy" in operator):
        return {**_POSITIVE, "requires_grad": False}
    return _POSITIVE if parameter in ("running_var", "var") or parameter.endswith("exp_avg_sqs") else {}


def _of_narrow_product(operator: str, parameter: str, shapes: dict[str, Shape]) -> dict[str, Any]:
    left, right, is_scaled = shapes["self"], shapes["mat2"], "scaled" in operator
    if parameter == "offs" and len(shapes["offs"]) == 1 and shapes["offs"][0]:
        return {"dtype": "int32", "groups_end": right[-1] if left[2:] else left[0] if right[2:] else left[-1]}
    if parameter.startswith("scale") and is_scaled:
        return {**_POSITIVE, "dtype": "float32"}
    if parameter in ("self", "mat2") and is_scaled:  # the second matrix must be stored by columns
        by_columns = (math.prod(right[1:]), 1, right[-2])[-len(right) :] if parameter == "mat2" else None
        return {"dtype": "float8_e4m3fn", "strides": by_columns}
    is_int8 = operator == "_int_mm" or (operator, parameter) == ("_weight_int8pack_mm", "mat2")
    return {"dtype": "int8", "range": (-128, 128)} if is_int8 else {}


def _indices(size: Shape) -> dict[str, Any]:
    return {"dtype": "int64", "range": (0, max((1, *size)))}
