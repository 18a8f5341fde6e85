"""Measures noise: makes each inexact operator round otherwise, as another valid kernel might."""

from __future__ import annotations

import contextlib
import functools
import random
import re
from typing import Any

import torch
from torch.utils._pytree import tree_map

from ..operators.schemas import is_view
from ..scripts.calls.arguments import by_use
from ..scripts.calls.surroundings import tf32_switches
from .probe import PLAIN_TENSORS, tensors_in

POOL = 2**22  # of random directions
MAX_KERNEL_ERROR = 256  # roundings. A kernel that is further from float64 is not merely rounding
MAX_NARROW_ERROR = 8  # roundings of TF32 or of a 16-bit dtype, whose kernels add in float32
_EXACT = re.compile(
    r"cat$|stack|^index$|index_select|gather|embedding$|copy|clone|fill|zero|pad|max_pool|repeat|tri[lu]|flip|roll"
    r"|scatter_?$|index_put|slice|select|view|new_|_like|detach|lift|where|^set_|resize|stream|pin|item|scalar|unique"
    r"|relu_?$|abs|neg|clamp|hardtanh|threshold|imum|sign|floor|ceil|round|trunc|^is|equal|assert|check|nonzero|split"
    r"|^(eq|ne|lt|le|gt|ge|any|all)_?$|sparse|nested|coalesce|values|indices|pack|flatten|_amp_"
)
_WITHOUT_FLOAT64 = re.compile("mkldnn|cudnn|efficient|flash_attention(_backward)?$")
_TF32_EPS = 2.0**-10


class Jitter:
    def __init__(self, seed: int, in_float64: bool, is_exact: bool) -> None:
        """With `is_exact`, every operator rounds its float64 result once, so that right kernels give the same bits."""
        self._is_moving, self._in_float64, self._is_exact = bool(seed), in_float64, is_exact
        self._random = random.Random(seed)
        self._pools: dict[tuple[torch.device, torch.dtype], torch.Tensor] = {}

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        name, is_exact, is_pointwise = _traits(func)
        if is_exact or not any(map(_is_plain_float, given)):
            return func(*args, **kwargs)
        if self._is_exact:
            return _rounded_once(func, args, kwargs, given)
        is_functional = not is_pointwise and not func._schema.is_mutable
        if is_functional and self._is_moving:  # moving the inputs shows what cancellation does to a sum
            eps = _TF32_EPS if _may_use_tf32(name, given[0]) else None
            # A norm's running statistics are vectors, which it updates although its schema does not say so.
            args = [
                self._moved_copy(x, eps) if _is_plain_float(x) and (x.dim() > 1 or x is args[0]) else x for x in args
            ]
        result = func(*args, **kwargs)
        outputs = [x for _, x in tensors_in(args[0] if result is None and name.endswith("_") else result)]
        if is_functional and self._in_float64 and given[0].dtype == torch.float32:
            _replace_by_float64(func, args, kwargs, outputs)
        for output in filter(_is_plain_float, outputs if self._is_moving else ()):
            moved = self._moved(output)
            # Whole numbers, as in a mask or a count, come out of any pointwise kernel exactly.
            output.copy_(torch.where(output == output.round(), output, moved) if is_pointwise else moved)
        return result

    def _moved(self, tensor: torch.Tensor, eps: float | None = None) -> torch.Tensor:
        """Half of the elements move by one unit in the last place."""
        key, count = (tensor.device, tensor.dtype), tensor.numel()
        if key not in self._pools:
            noise = torch.frombuffer(bytearray(self._random.randbytes(POOL)), dtype=torch.uint8)
            self._pools[key] = ((noise & 1).float() - (noise >> 1 & 1).float()).to(*key)
        pool, start = self._pools[key], self._random.randrange(POOL // 2)
        directions = (pool if start + count <= POOL else pool.repeat(count // POOL + 2))[start : start + count]
        size = 0.75 * (eps or torch.finfo(tensor.dtype).eps)
        moved = torch.addcmul(tensor, tensor, directions.view(tensor.shape), value=size)
        return torch.where(moved.isfinite(), moved, tensor)

    def _moved_copy(self, tensor: torch.Tensor, eps: float | None) -> torch.Tensor:
        copy = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device)
        return copy.copy_(self._moved(tensor, eps))


def _replace_by_float64(func: Any, args: Any, kwargs: dict[str, Any], outputs: list[torch.Tensor]) -> None:
    def widened(x: Any) -> Any:
        return x.double() if isinstance(x, torch.Tensor) and x.dtype == torch.float32 else x

    if _WITHOUT_FLOAT64.search(func.name()):
        return
    with contextlib.suppress(RuntimeError):  # the operator has no float64 kernel, or there is no memory for it
        exact = [x for _, x in tensors_in(func(*tree_map(widened, args), **tree_map(widened, kwargs)))]
        _adopt(outputs, exact, MAX_KERNEL_ERROR * torch.finfo(torch.float32).eps / 2)


def _rounded_once(func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
    """The float64 call comes first, and on copies, since the real one may write to its arguments."""

    def widened(x: Any) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        return x.to(torch.float64, copy=True) if x.is_floating_point() else x.clone() if func._schema.is_mutable else x

    floats, exact = [x for x in given if x.is_floating_point()], []
    is_narrow = all(type(x) in PLAIN_TENSORS for x in given) and any(x.element_size() < 8 for x in floats)
    has_float64 = "batch_norm" in func.name() or not _WITHOUT_FLOAT64.search(func.name())
    if is_narrow and has_float64 and func.namespace == "aten":
        with contextlib.suppress(RuntimeError):
            wide_args, wide_kwargs = tree_map(widened, args), tree_map(widened, kwargs)
            exact = _written(func, wide_args, func(*wide_args, **wide_kwargs))
    result = func(*args, **kwargs)
    eps = max(torch.finfo(x.dtype).eps for x in floats)
    eps = max(eps, _TF32_EPS) if _may_use_tf32(_traits(func)[0], floats[0]) else eps
    if exact:
        with contextlib.suppress(RuntimeError):
            roundings = MAX_NARROW_ERROR if eps >= _TF32_EPS else MAX_KERNEL_ERROR
            _adopt(_written(func, args, result), exact, roundings * eps / 2)
    return result


def _written(func: Any, args: Any, result: Any) -> list[torch.Tensor]:
    """What a call returns or changes."""
    _, changed, _ = by_use(func, args, {})
    return list({id(x): x for value in (result, *changed) for _, x in tensors_in(value)}.values())


def _adopt(outputs: list[torch.Tensor], exact: list[torch.Tensor], largest_error: float) -> None:
    for output, wide in zip(outputs, exact):
        if _is_plain_float(output) and output.shape == wide.shape:
            error, size = ((x.nan_to_num(0, 0, 0)).norm() for x in (wide - output, wide))
            is_close = (error <= largest_error * size) & output.isfinite() & wide.isfinite()
            output.data.copy_(torch.where(is_close, wide, output))


@functools.cache
def _traits(func: Any) -> tuple[str, bool, bool]:
    """Returns an operator's name, whether it is exact, and whether it is pointwise."""
    name = func.overloadpacket.__name__
    only_moves = is_view(func) or "c10d" in func.namespace or torch.Tag.inplace_view in func.tags
    is_exact = only_moves or bool(_EXACT.search(name))
    return name, is_exact, torch.Tag.pointwise in func.tags or name.startswith(("_foreach", "_fused"))


def _is_plain_float(x: Any) -> bool:
    if type(x) not in PLAIN_TENSORS or x.layout != torch.strided or x.is_nested or x.is_meta:
        return False
    is_dense = x.numel() > 0 and all(stride or size == 1 for size, stride in zip(x.shape, x.stride()))
    return is_dense and x.is_floating_point() and x.element_size() > 1


def _may_use_tf32(name: str, first: torch.Tensor) -> bool:
    if not first.is_cuda or first.dtype != torch.float32:
        return False
    switches = tf32_switches(is_rnn="rnn" in name)
    return switches["tf32"] if "conv" in name or "rnn" in name else name.endswith("mm") and switches["matmul_tf32"]
