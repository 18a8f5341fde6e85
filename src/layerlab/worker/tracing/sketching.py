"""Folds each value that a recording would hold into a hash and some sums. A baseline keeps those instead."""

from __future__ import annotations

import functools
import hashlib
import math
import random
from collections.abc import Callable

import torch

from .probe import Site
from .recording import Setting, with_moments
from .records import Point
from .stand_ins import CommonWeights

# As for a recording, but smaller, since a baseline is meant to be committed.
USUAL_POINTS, ENOUGH_STEPS, MAX_POINTS = 1500, 2, 20_000
BINS, CHUNK = 32, 2**20


class Sketcher:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._points = setting, 0
        self._weights = CommonWeights(setting.options["stand_ins"] or {})

    def wants(self, site: Site) -> bool:
        is_enough = self._setting.probe.step > ENOUGH_STEPS and self._points > USUAL_POINTS
        return self._setting.is_wanted(site, is_enough, self._points / MAX_POINTS)

    def take(self, site: Site, point: Callable[[], Point], tensor: torch.Tensor | None, may_write: bool) -> None:
        found = point()._replace(is_late=not self._setting.probe.is_whole)
        self._points += 1
        if tensor is not None:
            found = _folded(with_moments(found, tensor, self._setting.taint), tensor)
            if found.kind == "weights" and found.is_drawn:
                self._weights.put_in(found, tensor)
        self._setting.write(found)

    def finish(self) -> None:
        pass


def _folded(point: Point, tensor: torch.Tensor) -> Point:
    """Works in float64 and in the order of the indices, so the result depends on neither the device nor the layout."""
    factors, signs = _factors(tensor.device)
    totals, hashes = torch.zeros(BINS + 2, dtype=torch.float64, device=tensor.device), []
    for piece in tensor.reshape(-1).split(CHUNK):
        values, count = piece.double() + 0.0, len(piece)  # the sum turns -0 into 0
        integers = values.nan_to_num(math.pi).view(torch.int64)
        hashes.append(((integers ^ (integers >> 32)) * factors[:count]).sum())
        totals[-1] += count - values.isfinite().sum()
        values = values.nan_to_num(0, 0, 0)
        totals[-2] += values.square().sum()
        totals[:BINS] += torch.nn.functional.pad(values * signs[:count], (0, -count % BINS)).view(-1, BINS).sum(0)
    *sums, square, not_finite = totals.tolist()
    bits = hashlib.blake2b(repr(torch.stack(hashes).tolist()).encode(), digest_size=8).hexdigest()
    if not math.isfinite(square):  # a mask of float64's lowest number
        sums, square = [], 0.0
    return point._replace(bits=bits, sums=sums, norm=math.sqrt(square), not_finite=int(not_finite))


@functools.cache
def _factors(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Fixed random odd numbers, and their signs."""
    factors = torch.frombuffer(bytearray(random.Random(0).randbytes(8 * CHUNK)), dtype=torch.int64).to(device) | 1
    return factors, factors.sign().double()
