"""Random numbers that are the same on every stack, for a comparison with a baseline, which has no draws to adopt.

A draw's numbers come from its address, and so depend neither on the draws before it nor on the stack's own algorithm.
Packages draw weights in any order, so a random weight is replaced as a whole when it is first seen.
"""

from __future__ import annotations

import contextlib
import hashlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils._pytree import tree_map

from .probe import Site, unobserved
from .records import Point

Redraw = Callable[["Site | None", torch.Tensor], None]


class CommonDraws:
    def __init__(self) -> None:
        self._seeds: dict[tuple[int, str], int] = {}  # by the generator's state, and the call

    def before(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Redraw:
        """Returns what replaces the call's result.

        A program that sets a generator back gets the same numbers again, as does a checkpoint's second forward pass.
        """
        with unobserved():
            state = _state_of(kwargs.get("generator"))

        def redraw(site: Site | None, result: torch.Tensor) -> None:
            key = state, f"{func.name()} {tuple(result.shape)}"
            if site is not None and key not in self._seeds:
                self._seeds[key] = _seed(site.point.address, site.calls)
            if key in self._seeds:
                # The stack's own numbers stay if the operator has no float64 kernel on the CPU.
                with contextlib.suppress(RuntimeError, IndexError), torch.random.fork_rng([]), torch.no_grad():
                    torch.default_generator.manual_seed(self._seeds[key])
                    result.data.copy_(_drawn(func, args, kwargs, result))

        return redraw


class CommonWeights:
    def __init__(self, scales: Mapping[str, tuple[float, float]]) -> None:
        self._scales = scales
        self._first: dict[str, str] = {}  # the address, by the hash: copies of a weight must stay equal

    def put_in(self, point: Point, weight: torch.Tensor) -> None:
        address = self._first.setdefault(point.bits, point.address)
        if address in self._scales and weight.is_floating_point():
            mean, spread = self._scales[address]
            uniform = _uniform(weight.shape, torch.Generator().manual_seed(_seed(address, 0)))
            weight.data.copy_((uniform - 0.5) * (math.sqrt(12) * spread) + mean)


def _drawn(func: Any, args: Any, kwargs: dict[str, Any], result: torch.Tensor) -> torch.Tensor:
    """Releases and processors agree on uniform and normal float64 numbers, but not on what they make from them."""

    def widened(x: Any) -> Any:
        if isinstance(x, torch.Tensor):
            return x.to("cpu", torch.float64 if x.is_floating_point() else x.dtype, copy=True)
        return x

    name, args, kwargs = func.overloadpacket.__name__, tree_map(widened, args), tree_map(widened, kwargs)
    if name == "randperm":
        return _uniform(result.shape).argsort()
    if name in ("bernoulli", "bernoulli_"):
        return _uniform(result.shape) < (args[1] if args[1:] else kwargs.get("p", 0.5 if name[-1] == "_" else args[0]))
    if name == "multinomial" and any(args[2:3]):  # with replacement
        totals = args[0].cumsum(-1)
        return torch.searchsorted(totals, _uniform(result.shape) * totals[..., -1:], right=True)
    if name == "multinomial":
        return (args[0] / -_uniform(args[0].shape).log()).topk(args[1]).indices
    takes = {parameter.name for parameter in func._schema.arguments}
    dtype = torch.float64 if result.is_floating_point() else result.dtype
    wanted = {"generator": None, "device": torch.device("cpu"), "pin_memory": False, "dtype": dtype}
    return func(*args, **kwargs | {key: value for key, value in wanted.items() if key in takes})


def _uniform(shape: torch.Size, generator: torch.Generator | None = None) -> torch.Tensor:
    return torch.rand(shape, dtype=torch.float64, device="cpu", generator=generator)


def _state_of(generator: torch.Generator | None) -> int:
    states = [(generator or torch.default_generator).get_state()]
    if generator is None and torch.cuda.is_initialized():
        states.append(torch.cuda.get_rng_state())
    return hash(tuple(torch.cat(states).tolist()))


def _seed(address: str, call: int) -> int:
    """The process is left out, since all ranks may have to draw alike."""
    text = f"{address.partition('|')[2]} {call}"
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest(), "little")
