"""References for torchvision's operators for detection."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import torch

from ..checking.rounding import Exact
from ..ops.base import Results, Tensors
from .calling import Values

MAX_PAIRS = 2**22  # of boxes, compared at a time


def nms(v: Values, kept: torch.Tensor) -> tuple[Results, Results]:
    """Returns which boxes were kept and their scores, and what both should be, given the better boxes that were kept.

    Where scores are tied or an overlap is within rounding of the threshold, either choice is right.
    """
    corners, scores = v["dets"].double(), v["scores"].double()
    margin, areas = 16 * torch.finfo(v["dets"].dtype).eps, (corners[:, 2:] - corners[:, :2]).prod(1)
    is_kept = torch.zeros_like(scores, dtype=torch.bool).index_fill_(0, kept, True)
    turns = torch.full_like(scores, math.inf).index_copy_(0, kept, torch.ones_like(scores[kept]).cumsum(0))
    must_go, may_go = torch.zeros_like(is_kept), torch.zeros_like(is_kept)
    for some in kept.split(max(1, MAX_PAIRS // max(1, len(scores)))) if len(kept) else ():
        others = corners[some, None]
        shared = (corners[:, 2:].minimum(others[..., 2:]) - corners[:, :2].maximum(others[..., :2])).clamp(0).prod(2)
        excess = shared / (areas + areas[some, None] - shared) - v["iou_threshold"]
        is_earlier = (turns[some, None] < turns) & (scores[some, None] >= scores)
        must_go |= (is_earlier & (excess > margin)).any(0)
        may_go |= (is_earlier & (excess > -margin)).any(0)
    in_order = scores[is_kept].sort(descending=True).values
    return (is_kept, scores[kept]), (~must_go & (is_kept | ~may_go), in_order)


def keep_sample_numbers(t: Tensors) -> None:
    """A region's first value is the number of its sample, which a witness must not move as it does the corners."""
    if "rois" in t:
        t["rois"].detach()[:, 0].round_()


def roi_align(r: Exact, v: Values) -> Results:
    x = v["input"]
    y = x.new_zeros(len(v["rois"]), x.shape[1], v["pooled_height"], v["pooled_width"])
    regions = [down @ x[place] @ across.T for place, down, across in _regions(r, v, *x.shape[2:])]
    return (torch.stack(regions) if regions else y,)


def roi_align_gradient(r: Exact, v: Values) -> Results:
    y = v["grad"].new_zeros(v["batch_size"], v["channels"], v["height"], v["width"])
    for gradient, (place, down, across) in zip(v["grad"], _regions(r, v, v["height"], v["width"])):
        y[place] = r.stored(y[place] + down.T @ gradient @ across)
    return (y,)


def _regions(r: Exact, v: Values, height: int, width: int) -> Iterator[tuple[Any, torch.Tensor, torch.Tensor]]:
    """Yields the pixels that each region reads, and their weights in its bins: one matrix for each direction."""
    rois = v["rois"].detach()
    corners = r.stored(rois[:, 1:] * v["spatial_scale"]) - 0.5 * v["aligned"]
    down, rows = _weights(r, v, corners[:, 1], corners[:, 3], v["pooled_height"], height)
    across, columns = _weights(r, v, corners[:, 0], corners[:, 2], v["pooled_width"], width)
    for number, (sample, row, column) in enumerate(zip(rois[:, 0].round().long().tolist(), rows, columns)):
        yield (sample, slice(None), row, column), down[number, :, row], across[number, :, column]


def _weights(
    r: Exact, v: Values, start: torch.Tensor, end: torch.Tensor, bins: int, size: int
) -> tuple[torch.Tensor, list[slice]]:
    """A bin is the mean of evenly spaced samples, each between two pixels. One over a pixel outside counts as 0."""
    step = ((end - start) if v["aligned"] else (end - start).clamp(min=1))[:, None, None] / bins
    fixed = v["sampling_ratio"]
    counts = torch.full_like(step, fixed) if fixed > 0 else r.across_step(step, size).ceil()
    samples = torch.arange(max([1, *counts.flatten().tolist()]), device=start.device).double()
    fractions = torch.arange(bins, device=start.device)[:, None] + (samples + 0.5) / counts.clamp(min=1)
    places = r.across_step(r.stored(start[:, None, None] + step * fractions), size)
    shares = ((samples < counts) & (places >= -1) & (places <= size)) / counts.clamp(min=1)
    places = places.clamp(0, size - 1)
    low, weights = places.floor(), start.new_zeros(len(start), bins, size + 1)
    weights.scatter_add_(2, low.long(), shares * (1 + low - places))
    weights.scatter_add_(2, low.long() + 1, shares * (places - low))
    ends = zip(low.amin((1, 2)).long().tolist(), low.amax((1, 2)).long().tolist())
    return weights, [slice(first, min(size, last + 2)) for first, last in ends]
