"""Operators with several right answers: ties between indices, factorizations, and writes that collide."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch

from ..ops.base import Results, Tensors

Values = dict[str, Any]
EDGE_ROUNDING = 2.0**-21  # of a histogram's range
MAX_POOL = re.compile(r"max_pool(\d)d(_with_indices)?$")
_ORDERING = ("sort", "argsort", "topk")
_CHOOSING = (
    *_ORDERING,
    "argmax",
    "argmin",
    "max",
    "min",
    "median",
    "nanmedian",
    "kthvalue",
    "mode",
    "cummax",
    "cummin",
)


def chooses_indices(name: str, v: Values, seen: Results) -> bool:
    """Whether the last output holds indices into `self`, of which equal values may give any."""
    has_indices = name in _CHOOSING and (len(seen) == 2 or name.startswith("arg"))
    return has_indices and not v.get("stable") and seen[-1].numel() > 0


def with_ties(name: str, v: Values, seen: Results, expected: Results) -> Results:
    """Returns the expected results, with the kernel's own indices wherever they point at an equal value."""
    x, dim = (v["self"].flatten(), 0) if v["dim"] is None or not v["self"].dim() else (v["self"], v["dim"])
    shape = [-1 if place == dim % x.dim() else size for place, size in enumerate(x.shape)]
    own, right = seen[-1].reshape(shape), expected[-1].reshape(shape)
    inside = own.clamp(0, x.shape[dim] - 1)
    taken = x.gather(dim, inside)
    if name == "topk" and not v["sorted"]:
        right = right.scatter(dim, taken.argsort(dim), right.gather(dim, x.gather(dim, right).argsort(dim)))
    wanted = x.gather(dim, right)
    is_tie = (own == inside) & _are_tied(taken, wanted)
    if name in _ORDERING:
        is_tie &= (own.sort(dim).values.diff(dim=dim) != 0).all(dim, keepdim=True)
    if name.startswith("cum"):
        is_tie &= own < torch.ones_like(own).cumsum(dim)
    indices = torch.where(is_tie, own, right)
    return tuple(one.reshape(seen[-1].shape) for one in (x.gather(dim, indices), indices))[-len(seen) :]


def with_pool_ties(dimensions: int, v: Values, seen: Results, expected: Results) -> Results:
    """The same for the indices of a max pool, which count through each plane."""
    if len(seen) != 2 or seen[1].shape != expected[1].shape or not seen[1].numel():
        return expected
    x, own, right = (one.flatten(-dimensions) for one in (v["self"], seen[1], expected[0]))
    inside = own.clamp(0, x.shape[-1] - 1)
    is_tie = (own == inside) & _are_tied(x.gather(-1, inside), right)
    return expected[0], torch.where(is_tie.reshape(seen[1].shape), seen[1], expected[1])


def _are_tied(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a == b) | (a.isnan() & b.isnan())


def _svd(v: Values, u: torch.Tensor, s: torch.Tensor, vh: torch.Tensor) -> Results:
    if not v.get("compute_uv", True):
        return (s,)
    rank = s.shape[-1]
    return s, (u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :], u.mH @ u, vh @ vh.mH


def _eigh(v: Values, values: torch.Tensor, vectors: torch.Tensor) -> Results:
    if not v.get("compute_v", True):
        return (values,)
    return values, (vectors * values[..., None, :]) @ vectors.mH, vectors.mH @ vectors


def _eigvals(v: Values, values: torch.Tensor) -> Results:
    return values.real.sort().values, values.imag.sort().values


def _eig(v: Values, values: torch.Tensor, vectors: torch.Tensor) -> Results:
    residual = v["self"].to(vectors.dtype) @ vectors - vectors * values[..., None, :]
    size = (
        v["self"].abs().sum((-1, -2), keepdim=True).to(vectors.dtype)
    )  # gives the residual a scale to be small against
    return *_eigvals(v, values), size + residual, torch.linalg.vector_norm(vectors, dim=-2)


def _qr(v: Values, q: torch.Tensor, r: torch.Tensor) -> Results:
    return (r.mH @ r,) if v.get("mode") == "r" else (q @ r.triu(), q @ r, q.mH @ q)


def _lu(v: Values, p: torch.Tensor, lower: torch.Tensor, upper: torch.Tensor) -> Results:
    return tuple(p @ one if p.numel() else one for one in (lower @ upper, lower.tril() @ upper.triu()))


def _lu_factor(v: Values, both: torch.Tensor, pivots: torch.Tensor, *_: torch.Tensor) -> Results:
    return _lu(v, *torch.lu_unpack(both, pivots))[:1]


def _unique(v: Values, values: torch.Tensor, inverse: torch.Tensor, *counts: torch.Tensor) -> Results:
    order = values.argsort()
    return values[order], values[inverse], *(one[order] if one.numel() else one for one in counts)


# By operator: the quantities that every right answer shares, from the arguments and the outputs.
DEFINITIONS: dict[str, Callable[..., Results]] = {
    **dict.fromkeys(["linalg_svd", "_linalg_svd"], _svd),
    "svd": lambda v, u, s, right: _svd(v, u, s, right.mH),
    **dict.fromkeys(["linalg_eigh", "_linalg_eigh"], _eigh),
    **dict.fromkeys(["linalg_eigvals", "_linalg_eigvals"], _eigvals),
    "linalg_eig": _eig,
    **dict.fromkeys(["linalg_qr", "qr"], _qr),
    "linalg_lu": _lu,
    **dict.fromkeys(["linalg_lu_factor", "linalg_lu_factor_ex", "_lu_with_info"], _lu_factor),
    **dict.fromkeys(["_unique", "_unique2"], _unique),
}


def failed_matrices(name: str, outputs: Tensors) -> Tensors:
    """By output: the elements of each matrix whose `info` says that it failed. A library may leave anything there."""
    if not re.fullmatch("_?linalg_(cholesky|inv|solve)_ex", name):
        return {}
    *results, (_, info) = outputs.items()
    failed = info != 0
    if not failed.any():
        return {}
    if name.endswith("solve_ex"):  # one matrix may serve a batch of right-hand sides
        failed = failed.any()
    return {key: failed.reshape(failed.shape + (1,) * (one.dim() - failed.dim())) for key, one in results}


def bins_beside_zero(name: str, v: Values, counts: torch.Tensor) -> torch.Tensor | None:
    """The two bins that may get a histogram's zeros, if their edge is computed to be 0. No rounded rerun moves a 0."""
    if name not in ("histc", "histogram") or not isinstance(v["bins"], int) or not bool((v["self"] == 0).any()):
        return None
    low, high = v.get("range") or (v.get("min", 0), v.get("max", 0))
    if low == high and not v.get("range"):
        low, high = float(v["self"].min()), float(v["self"].max())
    place = v["bins"] * (-low / (high - low) if high > low else 0.5)
    if not 0 < place < v["bins"] or abs(place - round(place)) > EDGE_ROUNDING * v["bins"]:
        return None
    return (torch.arange(v["bins"], device=counts.device) + 0.5 - round(place)).abs() < 1


def collisions(name: str, v: Values, output: torch.Tensor) -> torch.Tensor | None:
    """Returns the elements that several indices write, if the last writer wins. Which one is last is not defined."""
    counts = torch.zeros(output.shape, dtype=torch.int64, device=output.device)
    one = counts.new_ones(())
    if name == "scatter" and "src" in v and not v.get("reduce"):
        counts.scatter_add_(v["dim"], v["index"].long(), one.expand(v["index"].shape))
    elif name in ("index_put", "_index_put_impl", "_unsafe_index_put") and not v["accumulate"]:
        counts = torch.ops.aten.index_put(counts, v["indices"], one, True)
    elif name == "put" and not v["accumulate"]:
        counts.put_(v["index"], one.expand(v["index"].shape), True)
    elif name == "index_copy":
        counts.index_add_(v["dim"], v["index"], one.expand(v["source"].shape))
    elif name.startswith("max_unpool"):
        planes = -int(name[-2])
        counts.flatten(planes).scatter_add_(
            -1, v["indices"].flatten(planes), torch.ones_like(v["indices"]).flatten(planes)
        )
    return counts > 1 if (counts > 1).any() else None
