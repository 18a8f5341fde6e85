"""Operators with several right answers: ties between indices, factorizations, and writes that collide."""

from __future__ import annotations

import torch

from ..ops.base import Results, Tensors
from .calling import Values

EDGE_ROUNDING = 2.0**-21  # of a histogram's range


def has_indices(name: str, v: Values, seen: Results) -> bool:
    """Whether the last output holds indices into `self`, of which equal values may give any."""
    return (len(seen) == 2 or name.startswith("arg")) and not v.get("stable") and seen[-1].numel() > 0


def with_ties(name: str, v: Values, seen: Results, expected: Results) -> Results:
    """Returns the expected results, with the kernel's own indices wherever they point at an equal value."""
    x, dim = (v["self"].flatten(), 0) if v["dim"] is None or not v["self"].dim() else (v["self"], v["dim"])
    shape = [-1 if place == dim % x.dim() else size for place, size in enumerate(x.shape)]
    chosen, right = seen[-1].reshape(shape), expected[-1].reshape(shape)
    inside = chosen.clamp(0, x.shape[dim] - 1)
    taken = x.gather(dim, inside)
    if name == "topk" and not v["sorted"]:
        right = right.scatter(dim, taken.argsort(dim), right.gather(dim, x.gather(dim, right).argsort(dim)))
    wanted = x.gather(dim, right)
    is_tie = (chosen == inside) & _are_tied(taken, wanted)
    if name in ("sort", "argsort", "topk"):
        is_tie &= (chosen.sort(dim).values.diff(dim=dim) != 0).all(dim, keepdim=True)
    if name.startswith("cum"):
        is_tie &= chosen < torch.ones_like(chosen).cumsum(dim)
    indices = torch.where(is_tie, chosen, right)
    return tuple(tensor.reshape(seen[-1].shape) for tensor in (x.gather(dim, indices), indices))[-len(seen) :]


def with_pool_ties(name: str, v: Values, seen: Results, expected: Results) -> Results:
    """The same for the indices of a max pool, which count through each plane."""
    if len(seen) != 2 or seen[1].shape != expected[1].shape or not seen[1].numel():
        return expected
    planes = -int(name.partition("pool")[2][0])
    x, chosen, right = (tensor.flatten(planes) for tensor in (v["self"], seen[1], expected[0]))
    inside = chosen.clamp(0, x.shape[-1] - 1)
    is_tie = (chosen == inside) & _are_tied(x.gather(-1, inside), right)
    return expected[0], torch.where(is_tie.reshape(seen[1].shape), seen[1], expected[1])


def _are_tied(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return (a == b) | (a.isnan() & b.isnan())


# The next functions take the arguments and the outputs, and return the quantities that every right answer shares.


def svd(v: Values, u: torch.Tensor, s: torch.Tensor, vh: torch.Tensor) -> Results:
    if not v.get("compute_uv", True):
        return (s,)
    rank = s.shape[-1]
    return s, (u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :], u.mH @ u, vh @ vh.mH


def eigh(v: Values, values: torch.Tensor, vectors: torch.Tensor) -> Results:
    if not v.get("compute_v", True):
        return (values,)
    return values, (vectors * values[..., None, :]) @ vectors.mH, vectors.mH @ vectors


def eigvals(v: Values, values: torch.Tensor) -> Results:
    return values.real.sort().values, values.imag.sort().values


def eig(v: Values, values: torch.Tensor, vectors: torch.Tensor) -> Results:
    residual = v["self"].to(vectors.dtype) @ vectors - vectors * values[..., None, :]
    size = (
        v["self"].abs().sum((-1, -2), keepdim=True).to(vectors.dtype)
    )  # gives the residual a scale to be small against
    return *eigvals(v, values), size + residual, torch.linalg.vector_norm(vectors, dim=-2)


def qr(v: Values, q: torch.Tensor, r: torch.Tensor) -> Results:
    return (r.mH @ r,) if v.get("mode") == "r" else (q @ r.triu(), q @ r, q.mH @ q)


def lu(v: Values, p: torch.Tensor, lower: torch.Tensor, upper: torch.Tensor) -> Results:
    return tuple(p @ tensor if p.numel() else tensor for tensor in (lower @ upper, lower.tril() @ upper.triu()))


def lu_factor(v: Values, both: torch.Tensor, pivots: torch.Tensor, *_: torch.Tensor) -> Results:
    return lu(v, *torch.lu_unpack(both, pivots))[:1]


def unique(v: Values, values: torch.Tensor, inverse: torch.Tensor, *counts: torch.Tensor) -> Results:
    order = values.argsort()
    return values[order], values[inverse], *(tensor[order] if tensor.numel() else tensor for tensor in counts)


def failed_matrices(name: str, v: Values, outputs: Tensors) -> Tensors:
    """By output: the elements of each matrix whose `info` says that it failed. A library may leave anything there."""
    *results, (_, info) = outputs.items()
    failed = info != 0
    if not failed.any():
        return {}
    if name.endswith("solve_ex"):  # one matrix may serve a batch of right-hand sides
        failed = failed.any()
    return {key: failed.reshape(failed.shape + (1,) * (tensor.dim() - failed.dim())) for key, tensor in results}


def bins_beside_zero(name: str, v: Values, outputs: Tensors) -> Tensors:
    """The two bins that may get a histogram's zeros, if their edge is computed to be 0. No rounded rerun moves a 0."""
    if not isinstance(v["bins"], int) or not bool((v["self"] == 0).any()):
        return {}
    low, high = v.get("range") or (v.get("min", 0), v.get("max", 0))
    if low == high and not v.get("range"):
        low, high = float(v["self"].min()), float(v["self"].max())
    place = v["bins"] * (-low / (high - low) if high > low else 0.5)
    if not 0 < place < v["bins"] or abs(place - round(place)) > EDGE_ROUNDING * v["bins"]:
        return {}
    return {"output": (torch.arange(v["bins"], device=v["self"].device) + 0.5 - round(place)).abs() < 1}


def collisions(name: str, v: Values, outputs: Tensors) -> Tensors:
    """Returns the elements that several indices write, if the last writer wins. Which one is last is not defined."""
    key, output = next(iter(outputs.items()))
    counts = torch.zeros(output.shape, dtype=torch.int64, device=output.device)
    ones = counts.new_ones(())
    if name == "scatter" and "src" in v and not v.get("reduce"):
        counts.scatter_add_(v["dim"], v["index"].long(), ones.expand(v["index"].shape))
    elif "index_put" in name and not v["accumulate"]:
        counts = torch.ops.aten.index_put(counts, v["indices"], ones, True)
    elif name == "put" and not v["accumulate"]:
        counts.put_(v["index"], ones.expand(v["index"].shape), True)
    elif name == "index_copy":
        counts.index_add_(v["dim"], v["index"], ones.expand(v["source"].shape))
    elif name.startswith("max_unpool"):
        planes = -int(name[-2])
        counts.flatten(planes).scatter_add_(
            -1, v["indices"].flatten(planes), torch.ones_like(v["indices"]).flatten(planes)
        )
    return {key: counts > 1} if (counts > 1).any() else {}
