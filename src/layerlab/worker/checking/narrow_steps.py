"""Reruns in float64 whose inner steps are held to the range or the precision of the case's own dtype."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from .. import switches
from ..ops.base import Tensors
from .pieces import MARGIN
from .reference import is_inexact
from .rounding import FLOAT64_UNIT, HALF_UNITS, ROUNDINGS_IN_A_VALUE, Exact, Precision

LARGEST_FLOAT16 = 65504 * (1 - MARGIN * HALF_UNITS[torch.float16])  # a value so near the limit may round over it
NO_REDUCTION = 0  # as aten numbers a loss's `reduction`
_NORMS = ("norm", "linalg_vector_norm")
_PRODUCTS = ("prod", "cumprod", "cumprod_")


def reruns(tensors: Tensors, precision: Precision) -> Iterator[tuple[Exact, float]]:
    """Yields those that apply to a case, each with a weight for its departure."""
    half = next((dtype for dtype, unit in HALF_UNITS.items() if precision.stored == unit), None)
    if half == torch.float16:
        yield _Within(_in_float16), 1 / MARGIN
    if half:
        yield _Within(_step_by_step, half), 1.01 / MARGIN
        yield _Within(_RoundingExponents, half), 2 / MARGIN  # the power is then rounded too
    if precision.stored > FLOAT64_UNIT * ROUNDINGS_IN_A_VALUE:
        yield _Within(_LimitingProducts, half or torch.float32), 1.0
        yield _Within(_overflowing_norms, half or torch.float32), 1 / MARGIN
    elif not all(map(is_inexact, tensors.values())):
        # A step that is given only integers computes in float32, even where a later one meets a float64 tensor.
        yield _Within(switches.default_dtype, torch.float32), 2 / MARGIN


class _Within(Exact):
    """Runs each pass of an operator inside `context(*args)`."""

    def __init__(self, context: Callable[..., contextlib.AbstractContextManager[object]], *args: Any) -> None:
        self.context, self.args = context, args

    def inside(self) -> contextlib.AbstractContextManager[object]:
        return self.context(*self.args)


def _in_float16() -> TorchDispatchMode:
    """Many gradients are formulas of several operators. One of those may overflow where the whole does not."""
    return _ChangingTerms(lambda y: y.masked_fill(y.abs() > LARGEST_FLOAT16, math.inf).copysign_(y))


def _step_by_step(dtype: torch.dtype) -> TorchDispatchMode:
    """An operator that is made of others stores each one's result. That rounding may cross a step, as of a hinge."""
    return _ChangingResults(lambda y: y.to(dtype).double())


def _overflowing_norms(dtype: torch.dtype) -> TorchDispatchMode:
    """A norm with a small `p` may itself be too large for the dtype, though a loss that is made of it is not."""
    return _ChangingResults(lambda y: y.masked_fill(y > torch.finfo(dtype).max, math.inf), only=_NORMS)


class _ChangingResults(TorchDispatchMode):
    def __init__(self, change: Callable[[torch.Tensor], torch.Tensor], only: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.change, self.only = change, only

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = func(*args, **kwargs or {})
        if self.only and func.overloadpacket.__name__ not in self.only:
            return y
        is_new = isinstance(y, torch.Tensor) and not func._schema.returns[0].alias_info
        return self.change(y) if is_new and y.dtype == torch.float64 and y.layout == torch.strided else y


class _ChangingTerms(_ChangingResults):
    """Also changes the terms of a loss, which its kernel may store before it takes their mean."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = super().__torch_dispatch__(func, types, args, kwargs)
        names = [one.name for one in func._schema.arguments]
        if "reduction" not in names or "backward" in func._schema.name or not isinstance(y, torch.Tensor) or y.dim():
            return y
        terms = func(args[0], **{**dict(zip(names[1:], args[1:])), **(kwargs or {}), "reduction": NO_REDUCTION})
        return y + torch.where(terms.isfinite(), self.change(terms) - terms, 0).mean()


class _RoundingExponents(TorchDispatchMode):
    """torch's `pow` rounds a Python number to the tensor's dtype. That shows where the base is far from 1."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_power = func in (torch.ops.aten.pow.Tensor_Scalar, torch.ops.aten.pow_.Scalar)
        if is_power and isinstance(args[1], float) and not args[1].is_integer():  # a whole one also decides the sign
            args = args[0], float(torch.tensor(args[1]).to(self.dtype))
        return func(*args, **kwargs or {})


class _LimitingProducts(TorchDispatchMode):
    """Makes a product infinite once its factors so far overflow, and takes off what their underflow loses."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        limits = torch.finfo(dtype)
        self.log_largest, self.log_smallest = math.log(limits.max), math.log(limits.tiny * limits.eps)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket.__name__ not in _PRODUCTS or not args[0].numel():
            return func(*args, **kwargs or {})
        factors, dim = (args[0], args[1]) if args[1:] else (args[0].flatten(), 0)
        logs = (factors * 1.0).abs().log().nan_to_num_(0, 0, 0).cumsum(dim)  # a kernel may meet a zero last
        kept = (1 - (self.log_smallest - logs.cummin(dim).values).exp()).clamp_(min=0)
        kept.masked_fill_(logs.cummax(dim).values > self.log_largest, math.inf)
        y = func(*args, **kwargs or {})
        if y.numel() != kept.numel():
            kept = kept.select(dim, -1)
        return y.mul_(kept.reshape(y.shape)) if y.is_floating_point() or y.is_complex() else y
