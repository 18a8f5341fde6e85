"""Gives the reruns of a compiled graph the random numbers that it drew, so that dropout has an exact reference.

The compiled code is only watched. What it draws through torch's operators is kept, and fused attention shows its mask
when called again. Inductor's own kernels draw from a few seeds, one for each draw in order. So a graph of nothing but
those draws, compiled and run from the same state of the generator, returns their values.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from ...checking import dropout_masks
from ...operators import random_draws
from . import layer_calls, redrawing, tensors
from .arguments import by_name, call_by_name
from .comparing import NotChecked, device_of

UNKNOWN = "compiled graphs whose random numbers could not be recovered"
_IGNORES_VALUES = re.compile(r"native_dropout|bernoulli_|rand(n|int)?(_like)?")
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_FIRST_SEED = -(2**63)


@dataclass(frozen=True)
class Form:
    """Stands for a tensor, since holding one would disturb a compiled graph's use of memory."""

    shape: tuple[int, ...]
    stride: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    def empty(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.stride, dtype=self.dtype, device=self.device)


@dataclass(eq=False)
class Draw:
    func: Any
    given: tuple[tuple[str, Any], ...]  # its arguments by name, with a Form for each tensor
    shape: tuple[int, ...]  # of what it draws
    state: bytes = b""  # of the generator before it
    is_elsewhere: bool = False  # on another device than the graph's
    query: torch.Tensor | None = None  # a sample, which tells one call of attention from another

    @classmethod
    def of(cls, func: Any, args: Any, kwargs: dict[str, Any], result: Any) -> Draw:
        def frozen(x: Any) -> Any:
            if isinstance(x, torch.Tensor):
                return Form(tuple(x.shape), x.stride(), x.dtype, x.device)
            return tuple(x) if isinstance(x, list) else x

        v, first = by_name(func, args, kwargs), _first(result)
        shape = (*first.shape[:-1], v["key"].shape[-2]) if "query" in v else tuple(first.shape)
        return cls(func, tuple((name, frozen(x)) for name, x in v.items()), shape)

    @property
    def name(self) -> str:
        return self.func.overloadpacket.__name__.rstrip("_")

    @property
    def is_attention(self) -> bool:
        return "attention" in self.name

    @property
    def is_of_seeds(self) -> bool:
        return dict(self.given).get("low") == _FIRST_SEED

    def serves(self, wanted: Draw, has_seeds: bool) -> bool:
        """Inductor fuses attention that is written out, with its dropout. Eager dropout on a CPU is a bernoulli_."""
        drops = self.is_attention or (self.name == "bernoulli" and not has_seeds)
        is_same_kind = self.name == wanted.name or (drops and wanted.name == "native_dropout")
        return is_same_kind and self.has_size_of(wanted.shape)

    def has_size_of(self, shape: Any) -> bool:
        return (math.prod(self.shape), self.shape[-2:]) == (math.prod(shape), tuple(shape[-2:]))

    def arguments(self) -> dict[str, Any]:
        return {name: x.empty() if isinstance(x, Form) else x for name, x in self.given}


class Draws(TorchDispatchMode):
    """Notes the draws of one call of a compiled graph, which is made within it."""

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.device, self.made = device, list[Draw]()
        self.start = random_draws.state(device)
        self.in_order: list[Draw] = []  # as eager would make them, once they are recovered
        self.values: dict[Draw, torch.Tensor] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not _draws(func, args, kwargs) or (self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()):
            return func(*args, **kwargs)
        if func.has_kernel_for_dispatch_key(_COMPOSITE):  # in inference mode, such as dropout itself
            with self:
                return func._op_dk(_COMPOSITE, *args, **kwargs)
        state, result = random_draws.state(self.device), func(*args, **kwargs)
        draw = Draw.of(func, args, kwargs, result)
        draw.state, draw.is_elsewhere = state, _first(result).device != self.device
        if draw.is_attention:
            draw.query = tensors.sample_of(args[0])
        elif not draw.is_of_seeds:
            self.values[draw] = _drawn(result).to("cpu", copy=True)
        self.made.append(draw)
        return result

    def repeat(self, start: bytes, made: list[Draw]) -> None:
        """The replay of a CUDA graph shows no call. It draws as an earlier call did, from another offset."""

        def offset(state: bytes) -> int:
            return int.from_bytes(state[-8:], "little")

        def moved(draw: Draw) -> Draw:
            now = offset(self.start) + offset(draw.state) - offset(start)
            return replace(draw, state=self.start[:-8] + now.to_bytes(8, "little"), query=None)

        self.made = list(map(moved, made)) if all(draw.is_of_seeds or draw.is_attention for draw in made) else []

    def recover(self, trace: Callable[[TorchDispatchMode], None]) -> None:
        """Finds the order and the values of the draws. `trace` runs the graph `as_the_compiler_sees` it."""
        if self.in_order:
            return
        trace(listing := _Listing())
        seeds, made = [x for x in self.made if x.is_of_seeds], [x for x in self.made if not x.is_of_seeds]
        in_order = [made.pop(0) if made and made[0].serves(wanted, bool(seeds)) else wanted for wanted in listing.draws]
        in_kernels = [draw for draw in in_order if not draw.state]
        counts = [math.prod(draw.shape) for draw in seeds]  # one for each part in which the graph was compiled
        if made or sum(counts) != len(in_kernels) or any(draw.is_elsewhere for draw in seeds):
            raise NotChecked(UNKNOWN)
        for of_seeds, count in zip(seeds, counts):
            part, in_kernels = in_kernels[:count], in_kernels[count:]
            self.values |= zip(part, self._from_seeds(part, of_seeds))
        self.values |= {draw: self._mask_of_attention(draw) for draw in in_order if draw.is_attention}
        self.in_order = in_order

    def match(self, place: int, func: Any, query: torch.Tensor) -> Draw:
        """Moves the call of attention with this query to that place: the compiler may reorder independent calls."""
        first, sample = self.in_order[place], tensors.sample_of(query)
        if first.func is not func:
            raise NotChecked(UNKNOWN)
        if first.query is None:
            return first
        alike = [draw for draw in self.in_order[place:] if (draw.func, draw.shape) == (func, first.shape)]
        nearest = min(alike, key=lambda draw: float((sample - draw.query).abs().nansum()))
        for listed in (self.in_order, self.made):
            listed[:] = [{first: nearest, nearest: first}.get(draw, draw) for draw in listed]
        return nearest

    def _from_seeds(self, draws: list[Draw], seeds: Draw) -> list[torch.Tensor]:
        for draw in draws:
            count = sum(isinstance(x, Form) for _, x in draw.given)
            if count > 1 or not _IGNORES_VALUES.fullmatch(draw.func.overloadpacket.__name__):
                raise NotChecked(UNKNOWN)
        compiled = _compiled(tuple((draw.func, draw.given) for draw in draws))
        with redrawing.drawing_from(seeds.state, self.device), Draws(self.device) as again:
            values = compiled()
        if [(draw.is_of_seeds, draw.shape, draw.state) for draw in again.made] != [(True, seeds.shape, seeds.state)]:
            raise NotChecked(UNKNOWN)
        return values

    def _mask_of_attention(self, draw: Draw) -> torch.Tensor:
        given = draw.arguments()
        positional = [given.pop(name) for name in ("query", "key", "value")]
        if not draw.state or not (layer := layer_calls.read(draw.func, positional, given)):
            raise NotChecked(UNKNOWN)
        redraw = redrawing.of_layer(draw.func, (positional, given), draw.state, self.device)
        output = layer.first.new_empty(*draw.shape[:-1], layer.tensors["value"].shape[-1])
        room = device_of(self.device.type).memory()
        if not (masks := dropout_masks.recovered("sdpa", layer.tensors, output, redraw, room, **layer.args)):
            raise NotChecked(UNKNOWN)
        return masks["kept"]


@contextlib.contextmanager
def as_the_compiler_sees(mode: TorchDispatchMode) -> Iterator[Any]:
    """Shows calls to `mode` with the compiler's strides and decompositions. Yields what makes their fake tensors."""
    with FakeTensorMode(allow_non_fake_inputs=True) as fake, enable_python_dispatcher(), mode:
        yield fake


class _Listing(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.draws: list[Draw] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if _draws(func, args, kwargs or {}):
            self.draws.append(Draw.of(func, args, kwargs or {}, result))
        return result


class Replaying(TorchDispatchMode):
    """Gives each draw the values of the next one that was recovered. It leaves the generator as it is."""

    def __init__(self, draws: Draws) -> None:
        super().__init__()
        self.draws, self.device, self.count = draws, draws.device, 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, draws, place = kwargs or {}, self.draws, self.count
        if not _draws(func, args, kwargs):
            return func(*args, **kwargs)
        self.count += 1
        if place >= len(draws.in_order):
            raise NotChecked(UNKNOWN)
        if "attention" in func.name():
            with redrawing.drawing_from(draws.match(place, func, args[0]).state, self.device):
                return func(*args, **kwargs)
        with redrawing.drawing_from(random_draws.state(self.device), self.device):
            drawn = _drawn(result := func(*args, **kwargs))
        if not draws.in_order[place].has_size_of(drawn.shape):
            raise NotChecked(UNKNOWN)
        drawn.copy_(draws.values[draws.in_order[place]].reshape(drawn.shape))
        return (args[0] * drawn * (1 / (1 - args[1])), drawn) if isinstance(result, tuple) else result


def _draws(func: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    if torch.Tag.nondeterministic_seeded not in func.tags:
        return False
    v = by_name(func, args, kwargs)
    if "attention" in func.name() or "dropout" in func.name():
        return 0 < v.get("dropout_p", v.get("p", 0)) < 1 and v.get("train") is not False
    return func.namespace == "aten" and "_choice" not in func.name() and "rnn" not in func.name()


def _first(result: Any) -> torch.Tensor:
    return result[0] if isinstance(result, tuple) else result


def _drawn(result: Any) -> torch.Tensor:
    """native_dropout returns its mask second."""
    return result[1] if isinstance(result, tuple) else result


@functools.cache
def _compiled(calls: tuple[Any, ...]) -> Callable[[], list[torch.Tensor]]:
    def draw() -> list[torch.Tensor]:
        return [_drawn(call_by_name(func, Draw(func, given, ()).arguments())) for func, given in calls]

    graph = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx(draw, tracing_mode="fake")()
    options = {"triton.cudagraphs": False, "fallback_random": False}
    return importlib.import_module("torch._inductor").compile(graph, [], options)
