"""Makes a case's tensors from a hash of seed and index, so that every stack gets the same bits.

Only integer arithmetic and single IEEE operations are used: torch's generators, and the last bit of
its logarithms, differ between releases and devices.
"""

from __future__ import annotations

import ctypes
import math
import zlib
from collections.abc import Callable
from functools import partial

import torch

from .protocol import Shape, TensorSpec

CHUNK_ELEMENTS = {"cpu": 2**16, "cuda": 2**24}

# SplitMix64's constants, as signed 64-bit integers.
_STEP = 0x9E3779B97F4A7C15 - 2**64
_MIXERS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))
_SPREAD_OF_FOUR_INT16 = 2**16 / math.sqrt(3)


def make(spec: TensorSpec, name: str, seed: int, device: str, dtype: torch.dtype = None) -> torch.Tensor:
    dtype = dtype or getattr(torch, spec["dtype"])
    shape, strides, offset = spec["shape"], spec["strides"], spec["offset"]
    if spec["fill"]:
        tensor = mask(spec["fill"], shape[0], shape[1], dtype, device)
    elif "groups_end" in spec:
        tensor = group_ends(f"{seed} {name}", shape[0], spec["groups_end"], device).to(dtype)
    elif file := spec.get("file"):
        tensor = loaded(file["path"], file["start"], getattr(torch, file["dtype"]), shape, file["by_columns"])
        tensor = tensor.to(device, dtype)
    else:
        values = partial(spread, low=ends[0], high=ends[1]) if (ends := spec.get("range")) else None
        values = values or partial(filled, mean=spec["mean"], std=spec["std"])
        tensor = (partial(in_two_parts, values) if dtype.is_complex else values)(f"{seed} {name}", shape, dtype, device)
    if spec["channels_last"]:
        tensor = tensor.to(memory_format=torch.channels_last if len(shape) == 4 else torch.channels_last_3d)
    if (strides or offset) and tensor.numel():
        tensor = restride(tensor, strides or tensor.stride(), offset)
    return tensor.detach().requires_grad_(spec["requires_grad"])


def filled(name: str, shape: Shape, dtype: torch.dtype, device: str, mean: float = 0, std: float = 1) -> torch.Tensor:
    """Like torch.randn, but returns the same bits on every torch release."""
    return hashed(math.prod(shape), zlib.crc32(name.encode()), mean, std, dtype, device).view(tuple(shape))


def spread(name: str, shape: Shape, dtype: torch.dtype, device: str, low: float, high: float) -> torch.Tensor:
    """Returns uniform values from `low` up to but not including `high`, with the same bits on every torch release."""
    bits = mixed(torch.arange(math.prod(shape), device=device), zlib.crc32(name.encode())).view(tuple(shape))
    if not dtype.is_floating_point:
        count = min(max(1, math.ceil(high) - math.ceil(low)), 2**63 - 1)
        return bits.bitwise_and_(2**63 - 1).remainder_(count).add_(math.ceil(low)).to(dtype)
    exact = (bits >> 11).bitwise_and_(2**53 - 1).double().mul_((high - low) / 2**53).add_(low)
    values = (exact if dtype == torch.float64 else exact.float()).to(dtype)
    return values.double().masked_fill_(values.double() >= high, low).to(dtype)


def group_ends(name: str, groups: int, total: int, device: str) -> torch.Tensor:
    """Cuts `total` into uneven groups, at multiples of 16, which every kernel takes."""
    cuts = spread(name, (groups - 1,), torch.int64, device, 0, total // 16 + 1).sort().values * 16
    return torch.cat([cuts, cuts.new_full((1,), total)])


def in_two_parts(
    values: Callable[..., torch.Tensor], name: str, shape: Shape, dtype: torch.dtype, device: str
) -> torch.Tensor:
    """Returns complex numbers whose real and imaginary parts both come from `values`."""
    part = torch.float32 if dtype == torch.complex64 else torch.float64
    return torch.view_as_complex(values(name, (*shape, 2), part, device))


def loaded(path: str, start: int, dtype: torch.dtype, shape: Shape, by_columns: bool) -> torch.Tensor:
    """Reads the values of a .npy or safetensors file, which begin `start` bytes into it."""
    values = torch.empty(tuple(shape[::-1] if by_columns else shape), dtype=dtype)
    with open(path, "rb") as file:
        file.seek(start)
        file.readinto((ctypes.c_char * (values.numel() * values.element_size())).from_address(values.data_ptr()))
    return values.permute(*reversed(range(len(shape)))).contiguous() if by_columns else values


def mixed(places: torch.Tensor, stream: int) -> torch.Tensor:
    """Hashes 64-bit indices in place."""
    bits = places.add_(stream << 31).mul_(_STEP)
    for shift, factor in _MIXERS:
        bits.bitwise_xor_((bits >> shift).bitwise_and_(2 ** (64 - shift) - 1)).mul_(factor)
    return bits


def hashed(count: int, stream: int, mean: float, std: float, dtype: torch.dtype, device: str) -> torch.Tensor:
    """Returns roughly normal values, within 3.5 standard deviations: each sums the four 16-bit parts of a hash."""
    values = torch.empty(count, dtype=dtype, device=device)
    for start in range(0, count, CHUNK_ELEMENTS[device]):
        stop = min(start + CHUNK_ELEMENTS[device], count)
        bits = mixed(torch.arange(start, stop, device=device), stream)
        a, b, c, d = bits.view(torch.int16).view(-1, 4).unbind(1)
        # Each part has mean -1/2, hence the +2. Integers add exactly in float64, in any order.
        exact = a.double().add_(b).add_(c).add_(d).add_(2).mul_(std / _SPREAD_OF_FOUR_INT16).add_(mean)
        values[start:stop] = exact if dtype == torch.float64 else exact.float()
    return values


def mask(fill: str, rows: int, columns: int, dtype: torch.dtype, device: str) -> torch.Tensor:
    """Returns an attention mask: True (or 0, in an additive mask) where a query may attend to a key."""
    kind, _, number = fill.partition(":")
    i, j = torch.arange(rows, device=device)[:, None], torch.arange(columns, device=device)
    keep = torch.ones(rows, columns, dtype=torch.bool, device=device)
    if kind in ("causal", "window"):
        keep &= j <= i
    if kind == "window":
        keep &= j > i - int(number)
    if kind == "padding":
        keep &= j < columns - int(number)
    if dtype == torch.bool:
        return keep
    return torch.zeros(rows, columns, dtype=dtype, device=device).masked_fill_(~keep, -math.inf)


def restride(tensor: torch.Tensor, strides: tuple[int, ...], offset: int) -> torch.Tensor:
    """Returns a copy with these strides and offset. It has the same values, unless the strides overlap elements."""
    span = offset + 1 + sum((size - 1) * stride for size, stride in zip(tensor.shape, strides))
    # A kernel that ignores a stride of 0 reads past the span. It must not find the right value there by luck.
    storage = tensor.new_zeros(max(span, min(offset + tensor.numel(), span + 4096)))
    storage[span:] = 100
    view = storage.as_strided(tensor.shape, strides, offset)
    reach = 1
    for stride, size in sorted(zip(strides, tensor.shape)):
        if size > 1 and stride < reach:
            storage[:span] = tensor.flatten().repeat(-(-span // tensor.numel()))[:span]
            return view
        reach += (size - 1) * stride
    return view.copy_(tensor)
