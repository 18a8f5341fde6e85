"""Saves each value of one run, and makes another run take the same path through them.

A replay measures how far each value lies from the recorded one, and then overwrites it with that one. So every module,
line, gradient and update starts from the recorded inputs, and rounding errors cannot build up.
"""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import json
import math
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass

import torch

from .draws import Taint, moments_of
from .probe import Probe, Site
from .records import LATE_CALLS, Point, TraceOptions

# A recording takes every value until it has enough steps and has reached the first limits, or has reached the second.
# After that it takes only the first calls of new addresses, such as those of an evaluation after the training.
USUAL_BYTES, USUAL_POINTS, ENOUGH_STEPS = 2**30, 20_000, 3
MAX_BYTES, MAX_POINTS = 2**35, 100_000
SHARE_FOR_LATE = 0.25
SHARE_OF_FREE_DISK = 0.5
CHUNK = 2**23  # elements that are widened to float64 at a time


@dataclass
class Setting:
    """What a recorder, a replayer or a sketcher works with."""

    options: TraceOptions
    process: str
    probe: Probe
    taint: Taint
    write: Callable[[Point], None]
    stop: Callable[[], None]

    def path(self, suffix: str) -> str:
        name = hashlib.blake2b(self.process.encode(), digest_size=8).hexdigest()
        return os.path.join(self.options["recording"], f"{name}.{suffix}")

    def is_wanted(self, site: Site, is_enough: bool, used: float, before_stop: Callable[[], object] = bool) -> bool:
        """Stops the program if nothing more is to come. `used` is the share of the largest size that is reached."""
        probe = self.probe
        if is_enough or used > 1 - SHARE_FOR_LATE:
            probe.is_whole = False
        if not probe.is_whole and (used > 1 or probe.ticks > self.options["last_new_tick"] + LATE_CALLS):
            before_stop()
            self.stop()
        return probe.is_whole or site.calls < LATE_CALLS


class Recorder:
    """The index has a line for each value, and a last line `null` if the program was stopped."""

    def __init__(self, setting: Setting) -> None:
        self._setting, self._probe = setting, setting.probe
        self._values = open(setting.path("values"), "ab", buffering=0)  # noqa: SIM115
        self._index = open(setting.path("index"), "ab", buffering=0)  # noqa: SIM115
        self._max_bytes = min(MAX_BYTES, SHARE_OF_FREE_DISK * shutil.disk_usage(setting.options["recording"]).free)
        self._points = 0
        self._last: tuple[torch.Tensor, int] | None = None  # the latest tensor that was saved, and where

    def wants(self, site: Site) -> bool:
        size = self._values.tell()
        used = max(size / self._max_bytes, self._points / MAX_POINTS)
        is_enough = self._probe.step > ENOUGH_STEPS and (size > USUAL_BYTES or self._points > USUAL_POINTS)
        return self._setting.is_wanted(site, is_enough, used, lambda: self._index.write(b"null\n"))

    def take(self, site: Site, point: Callable[[], Point], tensor: torch.Tensor | None, may_write: bool) -> None:
        found, offset = point()._replace(is_late=not self._probe.is_whole), None
        self._points += 1
        if tensor is not None:
            found, offset = with_moments(found, tensor, self._setting.taint), self._save(tensor)
        entry = [found.address, found.call, None if tensor is None else str(tensor.dtype), found.shape, offset]
        self._index.write(json.dumps(entry).encode() + b"\n")
        self._setting.write(found)

    def _save(self, tensor: torch.Tensor) -> int:
        """One module's output is often the next one's argument, and is then saved once."""
        if self._last and _is_same(self._last[0], tensor):
            return self._last[1]
        self._last = tensor.clone(memory_format=torch.contiguous_format), self._values.tell()
        on_host = self._last[0].cpu()
        left = _bytes_of(on_host)
        while left:
            left = left[self._values.write(left) :]
        return self._last[1]

    def finish(self) -> None:
        self._values.close()
        self._index.close()


class Replayer:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._skipped, self._path = setting, set(setting.options["skipped"]), setting.path("values")
        entries = []
        with contextlib.suppress(FileNotFoundError), open(setting.path("index")) as lines:
            entries = [json.loads(line) for line in lines if line.endswith("\n")]
        self._saved = {(entry[0], entry[1]): entry[2:] for entry in entries if entry}
        self._last = next(reversed(self._saved), None) if None in entries else None
        self._unaligned = 0

    def wants(self, site: Site) -> bool:
        """A value that the recording lacks is noted at its first call alone."""
        address = site.point.address
        if (address, site.calls) in self._saved:
            return address not in self._skipped
        self._unaligned += not site.calls
        return not site.calls and self._unaligned <= MAX_POINTS

    def take(self, site: Site, point: Callable[[], Point], tensor: torch.Tensor | None, may_write: bool) -> None:
        found = point()
        key = found.address, found.call
        dtype, shape, offset = self._saved.get(key, (None, None, 0))
        if tensor is not None:
            found = with_moments(found, tensor, self._setting.taint)
            if dtype and shape == found.shape:
                old = self._load(dtype, shape, offset).to(tensor.device)
                found = _compared(found, old, tensor)
                is_other = found.distance or found.newly_finite or found.newly_not_finite
                if is_other and may_write and not _overlaps(tensor):
                    tensor.data.copy_(old)  # through `data`, so that autograd does not see a change
        self._setting.write(found)
        if key == self._last:
            self._setting.stop()

    def _load(self, dtype: str, shape: list[int], offset: int) -> torch.Tensor:
        tensor = torch.empty(shape, dtype=getattr(torch, dtype.removeprefix("torch.")), device="cpu")
        with open(self._path, "rb") as file:
            file.seek(offset)
            file.readinto(_bytes_of(tensor))
        return tensor

    def finish(self) -> None:
        pass


def with_moments(point: Point, tensor: torch.Tensor, taint: Taint) -> Point:
    """After this the stacks hold the same numbers in the tensor, so it no longer counts as drawn."""
    if point.kind == "draw" or not taint.clear(tensor):
        return point
    return point._replace(is_drawn=True, moments=moments_of(tensor))


def _compared(point: Point, old: torch.Tensor, new: torch.Tensor) -> Point:
    if _is_same(old, new):
        return point._replace(distance=0.0)
    if not old.is_floating_point() and not new.is_floating_point() and old.dtype != torch.uint8:  # labels, not amounts
        return point._replace(distance=math.sqrt(int((old != new).sum())), norm=math.sqrt(old.numel()))
    totals = torch.zeros(4, dtype=torch.float64, device=old.device)
    for before, after in zip(old.reshape(-1).split(CHUNK), new.reshape(-1).split(CHUNK)):
        before, after = before.double(), after.double()
        if not math.isfinite(float(before.sum() + after.sum())):
            was_finite, is_finite = before.isfinite(), after.isfinite()
            totals[2:] += torch.stack([(was_finite & ~is_finite).sum(), (is_finite & ~was_finite).sum()])
            before, after = before[was_finite & is_finite], after[was_finite & is_finite]
        totals[:2] += torch.stack([(after - before).square().sum(), before.square().sum()])
    distance, norm, lost, gained = totals.tolist()
    return point._replace(
        distance=math.sqrt(distance), norm=math.sqrt(norm), newly_not_finite=int(lost), newly_finite=int(gained)
    )


def _is_same(first: torch.Tensor, second: torch.Tensor) -> bool:
    if (first.dtype, first.shape, first.device) != (second.dtype, second.shape, second.device):
        return False
    is_float8 = first.is_floating_point() and first.element_size() == 1
    return torch.equal(first.float(), second.float()) if is_float8 else torch.equal(first, second)


def _overlaps(tensor: torch.Tensor) -> bool:
    return any(size > 1 and stride == 0 for size, stride in zip(tensor.shape, tensor.stride()))


def _bytes_of(tensor: torch.Tensor) -> memoryview:
    size = tensor.numel() * tensor.element_size()
    return memoryview((ctypes.c_ubyte * size).from_address(tensor.data_ptr())).cast("B")
