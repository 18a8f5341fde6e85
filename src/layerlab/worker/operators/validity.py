"""Decides whether an operator's exception is the case's fault or torch's."""

from __future__ import annotations

import re
from typing import Any

import torch

from ..checking.reference import widened
from ..ops.base import Tensors
from ..process.failures import InvalidCall, classify, message
from .calling import as_function, results, values_of

MAX_ELEMENTS_TRIED_ON_CPU = 2**24
MAX_VETTED_ELEMENTS = 2**22  # in the outputs
MAX_VETTED_OUTPUTS = 64
# Complaints about the values in a tensor, which the meta device cannot see.
_ABOUT_VALUES = re.compile(
    r"out of (range|bounds?)|LinAlgError|ZeroDivisionError|should be between|Class values must|probability|non-negative"
    r"|p_in >= 0|offsets\[|invalid (max )?index|not differentiable with respect to",
    re.IGNORECASE,
)
# The operators that hand their matrices to a library such as LAPACK or cuSOLVER.
_SOLVES = re.compile(
    r"_?(linalg_)?(cholesky|cond|(s?log)?det(?!ach)|eig|geqrf|householder|p?inv(?!_)|inv_ex|ldl|lstsq|lu(?!_unpack)|orgqr|ormqr|qr"
    r"|solve|svd|tensor(inv|solve)|triangular_solve|matrix_(norm|power|rank)|nuclear_norm)\w*"
)


def raise_if_invalid(error: Exception, args: dict[str, Any], tensors: Tensors) -> None:
    """Raises InvalidCall if the values are at fault, or if torch's own rules for shapes and dtypes reject the call.

    Otherwise the exception is torch's: a kernel that fails on what its rules accept has a bug.
    """
    text = message(error)
    if isinstance(error, InvalidCall) or classify(text) != "error" or "INTERNAL ASSERT" in text:
        return
    if not _ABOUT_VALUES.search(text) and not _is_rejected(text, args, tensors):
        return
    remedy = ". Give that tensor .requires_grad=false" if "not differentiable" in text else ""
    raise InvalidCall(f"torch rejects {args['call']}: {text}{remedy}") from None


def require_valid_indices(args: dict[str, Any], tensors: Tensors) -> None:
    """Tries a GPU call that has integer tensors on the CPU first: on a GPU, a bad index looks like a crash."""
    is_indexed = any(x.is_cuda and x.dtype in (torch.int64, torch.int32) for x in tensors.values())
    is_bounded = args["name"].rstrip("_") in ("binary_cross_entropy", "multinomial", "bernoulli", "poisson")
    if (is_indexed or is_bounded) and sum(map(torch.numel, tensors.values())) <= MAX_ELEMENTS_TRIED_ON_CPU:
        text = _failure(args, {name: x.detach().to("cpu", copy=True) for name, x in tensors.items()}, "cpu")
        if text and _ABOUT_VALUES.search(text):
            raise InvalidCall(f"torch rejects {args['call']}: {text}")


def require_acceptable(args: dict[str, Any], tensors: Tensors) -> None:
    """Asks the meta device before any kernel runs, since a kernel may crash on a call that breaks torch's rules."""
    shapes, source = _on_meta(tensors), tensors.get("src")
    if "index" in shapes and source is not None and source.requires_grad and source.shape != shapes["index"].shape:
        raise InvalidCall("scatter has a gradient only if src and index have one shape")
    if "index" in shapes and shapes["index"].numel() and _indexes_an_empty_dimension(values_of(args, shapes)):
        raise InvalidCall("no index lies within a dimension of size 0")
    if args["name"] == "binary_cross_entropy" and shapes["self"].shape != shapes["target"].shape:
        raise InvalidCall("binary_cross_entropy takes an input and a target of one shape")
    if _SOLVES.fullmatch(args["name"]) and not all(x.is_meta or bool(x.isfinite().all()) for x in tensors.values()):
        raise InvalidCall("torch's linear algebra may do anything, even crash, with values that are not finite")
    try:
        outputs = results(as_function(args["call"])(shapes[args["input"]], shapes, "meta"))
    except Exception as error:
        if _is_broken_rule(text := message(error)):
            raise InvalidCall(f"torch rejects {args['call']}: {text}") from None
        return
    if sum(map(torch.numel, outputs)) > MAX_VETTED_ELEMENTS or len(outputs) > MAX_VETTED_OUTPUTS:
        raise InvalidCall("its outputs are too large or too many for a random case")


def _indexes_an_empty_dimension(v: dict[str, Any]) -> bool:
    """Some kernels return early for an empty tensor, and only their backward pass turns the index down."""
    return isinstance(v.get("dim"), int) and v["self"].shape[v["dim"] :][:1] == (0,)


def _on_meta(tensors: Tensors) -> Tensors:
    return {name: torch.empty_strided(x.shape, x.stride(), dtype=x.dtype, device="meta") for name, x in tensors.items()}


def _is_broken_rule(failure_on_meta: str) -> bool:
    return classify(failure_on_meta) == "error" and "meta" not in failure_on_meta.lower()


def _is_rejected(text: str, args: dict[str, Any], tensors: Tensors) -> bool:
    if (on_meta := _failure(args, _on_meta(tensors), "meta")) and _is_broken_rule(on_meta):
        return True
    # The meta device skips some rules. A complaint about an argument is one of them, if every kernel makes it.
    wide = {name: widened(x.detach().cpu()).clone() for name, x in tensors.items()}
    is_alike = len({x.dtype for x in tensors.values()}) < 2
    return (not is_alike or bool(_failure({**args, "call": args["exact_call"]}, wide, "cpu"))) and bool(
        re.search(r"\b(expected|expects?|must|should|invalid (?!argument|conf)|requires?|cannot|can't)", text, re.I)
    )


def _failure(args: dict[str, Any], tensors: Tensors, device: str) -> str | None:
    try:
        as_function(args["call"])(tensors[args["input"]], tensors, device)
    except Exception as error:
        return message(error)
    return None
