"""Folds each value into a hash, on its own device and without waiting for it.

A value that the user's code sees also gets a few signed sums, which say how far two runs have drifted apart: one
kernel multiplies it by fixed random signs and puts it in a buffer, and a full buffer is reduced as a whole.
A site has one point for each power of two of its calls, so a trace grows with the logarithm of a run's length.
"""

from __future__ import annotations

import hashlib
import math
import random
from collections.abc import Callable

import torch

from .probe import Site, unobserved
from .records import Point

BINS = 32
ROW = 2048  # each tensor starts a new row of the buffer
SIGNS = 2**20  # they repeat after this many
BUFFER = {"cpu": SIGNS, "cuda": 16 * SIGNS}
MAX_POINTS = 2**16
ELEMENTS_PER_SUM = 16  # at least, so that the sums do not give the tensor away
FEW_PIECES = 8  # in a buffer. They are then large, and index_add would wait on its own atomic additions
_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_MULTIPLIED = (torch.float32, torch.bfloat16, torch.float16, torch.float64, torch.int64, torch.int32, torch.bool)


class Summaries:
    def __init__(self, write: Callable[[Point], None], on_full: Callable[[], None]) -> None:
        self._write, self._on_full = write, on_full
        self._points: list[Point] = []  # a point's index is its slot in the buffers' tables
        self._slots: dict[tuple[Site, int], int] = {}
        self._buffers: dict[torch.device, _Buffer] = {}
        self._hashes: list[tuple[int, torch.Tensor]] = []  # of inner values, each with its slot

    def wants(self, site: Site) -> bool:
        return True

    def take(self, site: Site, point: Callable[[], Point], tensor: torch.Tensor | None, may_write: bool) -> None:
        key = site, site.calls.bit_length()
        if (slot := self._slots.get(key)) is None:
            if (slot := len(self._points)) >= MAX_POINTS - 1:
                return self._on_full()
            self._slots[key] = slot
            self._points.append(point())
        if tensor is None:
            return None
        if site.is_inner:
            self._hashes.append((slot, _hash(tensor)))
            return None
        if (buffer := self._buffers.get(tensor.device)) is None:
            buffer = self._buffers[tensor.device] = _Buffer(tensor.device)
        buffer.add(tensor if tensor.dtype in _MULTIPLIED else tensor.float(), slot, is_summed=True)
        if tensor.element_size() == 8:  # float32 has too few bits to hash it
            buffer.add(tensor.reshape(-1).contiguous().view(torch.int16), slot, is_summed=False)
        return None

    def finish(self) -> None:
        count = len(self._points)
        with unobserved():
            sums = torch.zeros(count, BINS, dtype=torch.float64, device="cpu")
            bits = torch.zeros(count, BINS, dtype=torch.int64, device="cpu")
            for buffer in self._buffers.values():
                buffer.flush()
                sums += buffer.sums[:count].cpu()
                bits += buffer.bits[:count].cpu()
            for device in {value.device for _, value in self._hashes}:
                slots, values = zip(*(pair for pair in self._hashes if pair[1].device == device))
                bits[:, 0].index_add_(0, torch.tensor(slots, device="cpu"), torch.stack(values).cpu())
            inner = {slot for slot, _ in self._hashes}
            rows = zip(self._points, sums.tolist(), bits.tolist())
        for slot, (point, its_sums, its_bits) in enumerate(rows):
            is_finite = all(map(math.isfinite, its_sums))
            digest = hashlib.blake2b(repr(its_bits).encode(), digest_size=8).hexdigest()
            kept = _fewer(its_sums, point) if is_finite and slot not in inner else []
            self._write(point._replace(is_finite=is_finite, bits=digest, sums=kept))


def _hash(tensor: torch.Tensor) -> torch.Tensor:
    """Adds up the tensor's memory as integers, which takes one kernel and is exact in any order."""
    if not tensor.is_contiguous():
        tensor = tensor.permute(sorted(range(tensor.dim()), key=tensor.stride, reverse=True)).contiguous()
    size = tensor.element_size()
    is_aligned = (tensor.numel() * size | tensor.storage_offset() * size) % 8 == 0
    return tensor.view(-1).view(torch.int64 if is_aligned else _INTEGERS[size]).sum()


def _fewer(sums: list[float], point: Point) -> list[float]:
    """A computed value such as a loss keeps at least one sum. Data and weights that are so small keep none."""
    count = min(BINS, math.prod(point.shape) // ELEMENTS_PER_SUM)
    if point.rounding and (
        point.kind in ("output", "gradient", "result") or (point.kind == "update" and point.is_public)
    ):
        count = max(count, 1)
    return [sum(sums[start::count]) for start in range(count)]


class _Buffer:
    def __init__(self, device: torch.device) -> None:
        self.size = BUFFER.get(device.type, SIGNS)
        noise = torch.frombuffer(bytearray(random.Random(0).randbytes(SIGNS)), dtype=torch.int8)
        self._signs = (noise.remainder(2) * 2 - 1).to(device).repeat(self.size // SIGNS)
        self._values = torch.zeros(self.size, dtype=torch.float32, device=device)
        self.sums = torch.zeros(MAX_POINTS, BINS, dtype=torch.float64, device=device)
        self.bits = torch.zeros(MAX_POINTS, BINS, dtype=torch.int64, device=device)
        self._used = 0
        self._pieces: list[tuple[int, int, int]] = []  # the slot for the sums, that for the bits, and the rows
        self._views: dict[tuple[int, ...], tuple[torch.Tensor, tuple[int, ...]]] = {}  # the signs, by shape

    def add(self, tensor: torch.Tensor, slot: int, is_summed: bool) -> None:
        for piece in tensor.reshape(-1).split(self.size) if tensor.numel() > self.size else (tensor,):
            rows, shape = -(-piece.numel() // ROW), piece.shape
            if self._used + rows * ROW > self.size:
                self.flush()
            if shape not in self._views:
                if len(self._views) > MAX_POINTS:
                    self._views.clear()
                signs = self._signs[: piece.numel()].view(shape)
                self._views[shape] = signs, signs.stride()
            signs, strides = self._views[shape]
            torch.mul(piece, signs, out=self._values.as_strided(shape, strides, self._used))
            self._pieces.append((slot if is_summed else MAX_POINTS - 1, slot, rows))
            self._used += rows * ROW

    def flush(self) -> None:
        if not self._used:
            return
        rows = self._values[: self._used].view(-1, ROW // BINS, BINS)
        sums, bits = rows.sum(1), rows.view(torch.int32).sum(1, dtype=torch.int32)
        if len(self._pieces) <= FEW_PIECES:
            sizes = [size for _, _, size in self._pieces]
            for (of_sums, of_bits, _), its_sums, its_bits in zip(self._pieces, sums.split(sizes), bits.split(sizes)):
                self.sums[of_sums].add_(its_sums.sum(0, dtype=torch.float64))
                self.bits[of_bits].add_(its_bits.sum(0))
        else:
            pieces = torch.tensor(self._pieces, device="cpu")
            slots = pieces[:, :2].T.repeat_interleave(pieces[:, 2], dim=1).to(rows.device, non_blocking=True)
            self.sums.index_add_(0, slots[0], sums.double())
            self.bits.index_add_(0, slots[1], bits.long())
        rows.zero_()
        self._used, self._pieces = 0, []
