"""Gives a recording and its replays the same random numbers, and keeps evidence of the ones that each stack drew.

A small draw is a value like any other, so a replay adopts it. Weights are drawn in an order that packages change
freely, so those draws only mark their tensors, which are later compared by their moments. Dropout is turned off,
because a fused kernel keeps its mask to itself.
"""

from __future__ import annotations

import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

from ..scripts.inside.imports import user_line
from ..scripts.inside.steps import is_compiling
from . import patches
from .probe import Probe, Site, tensors_in, unobserved
from .records import LEAST_ELEMENTS
from .stand_ins import CommonDraws

MAX_ADOPTED = 2**16  # elements
KEPT_OF_OTHERS = 256  # the first elements of a draw that is not adopted, which show whether the stacks drew alike
GRID = 16  # steps in a standard deviation, or in a uniform range
SAMPLES, MAX_REPEATS, MAX_REPEATED_SITES = 8192, 1000, 20  # for the moments of a draw
_NOT_RANDOM = ("attention", "rnn", "lstm", "gru", "dropout")  # operators that have the tag, but no dropout left
_OVERWRITING = ("copy_", "fill_", "zero_")
_DROPOUTS = ("dropout", "dropout1d", "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout")


class Taint:
    """The memory whose contents come from a draw that was not adopted."""

    def __init__(self) -> None:
        self._storages: dict[int, StorageWeakRef] = {}  # the reference keeps the key from being used again

    def __bool__(self) -> bool:
        return bool(self._storages)

    def add(self, tensors: Iterable[torch.Tensor]) -> None:
        for storage in _storages(tensors):
            self._storages[storage._cdata] = StorageWeakRef(storage)

    def clear(self, tensor: torch.Tensor) -> bool:
        """Returns whether the tensor was marked. Memory stays marked if the tensor is only a part of it."""
        storage = next(_storages([tensor]), None)
        if storage is None or storage._cdata not in self._storages:
            return False
        if tensor.numel() * tensor.element_size() >= storage.nbytes():
            del self._storages[storage._cdata]
        return True

    def follow(self, name: str, given: list[torch.Tensor], result: Any) -> None:
        sources = given[1:] if name in _OVERWRITING else [] if name.endswith("_like") or "new_" in name else given
        if any(storage._cdata in self._storages for storage in _storages(sources)):
            self.add(tensor for _, tensor in tensors_in(result))
        elif name in _OVERWRITING and given:
            self.clear(given[0])


class Draws:
    def __init__(self, probe: Probe, taint: Taint, module: Callable[[], str], common: CommonDraws | None) -> None:
        """With `common`, its numbers take the place of the stack's own."""
        self._probe, self._taint, self._module, self._common = probe, taint, module, common
        self._repeated = 0

    def call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Makes a call of a random operator."""
        redraw = self._common.before(func, args, kwargs) if self._common else lambda *_: None
        name, result = func.overloadpacket.__name__, func(*args, **kwargs)
        if not isinstance(result, torch.Tensor) or result.is_meta or not result.numel():
            return result
        if not self._probe.is_on:
            redraw(None, result)
            return result
        module = self._module()
        what = f"{name.rstrip('_')} of {'x'.join(map(str, result.shape)) or 'one number'}"
        site = self._probe.site("draw", what, module, user_line())
        if result.numel() > MAX_ADOPTED or (name in ("normal_", "uniform_") and not module):
            redraw(site, result)
            self._probe.see(
                site, _standard(name, args, result.flatten()[:KEPT_OF_OTHERS]), may_write=False, is_drawn=True
            )
            self._taint.add([result])
            return result
        if name in ("multinomial", "bernoulli", "poisson") and len(args) < 4:
            given = self._probe.site("output", f"the distribution of {what}", module, user_line())
            self._probe.see(given, args[0], may_write=False)

        def again() -> Any:
            copies = [args[0].clone(), *args[1:]] if name.endswith("_") else args
            return func(*copies, **kwargs | ({"generator": None} if "generator" in kwargs else {}))

        moments = self._moments(site, result, again)
        redraw(site, result)
        self._probe.see(site, result, moments=moments)
        return result

    def fused_dropout(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """TorchScript's dropout cannot be turned off. So its mask becomes a draw, as it is on the unfused path."""
        x, probability, is_training = args
        if not self._probe.is_on or is_training is False or not 0 < probability < 1:
            return func(*args, **kwargs)
        mask = self.call(torch.ops.aten.bernoulli_.float, (torch.empty_like(x), 1 - probability), {})
        self._taint.follow("mul", [mask], results := (x * (mask / (1 - probability)), mask.bool()))
        return results

    def turn_dropout_off(self) -> None:
        functional = torch.nn.functional
        for name in _DROPOUTS:
            real = getattr(functional, name)
            is_on = inspect.signature(real).parameters["training"].default
            patches.replace(functional, name, self._without(real, "p", 1, 0.5, is_on), is_compiled=True)
        attention = self._without(functional.scaled_dot_product_attention, "dropout_p", 4)
        patches.replace(functional, "scaled_dot_product_attention", attention, is_compiled=True)
        for kind in (torch.nn.RNN, torch.nn.LSTM, torch.nn.GRU):
            patches.replace(kind, "forward", self._without_recurrent_dropout(kind.forward))

    def _without(self, real: Any, key: str, index: int, default: float = 0.0, is_on_by_default: Any = None) -> Any:
        """`key` and `index` say where the function takes its probability."""

        def without_dropout(*args: Any, **kwargs: Any) -> Any:
            probability = args[index] if len(args) > index else kwargs.get(key, default)
            is_on = is_on_by_default is None or (args[2] if len(args) > 2 else kwargs.get("training", is_on_by_default))
            if not probability or not is_on:
                return real(*args, **kwargs)
            is_tensor = isinstance(args[0] if args else next(iter(kwargs.values())), torch.Tensor)
            if not is_tensor and is_on_by_default is not None:  # fx's graph will call this function again
                return real(*args, **kwargs)
            if is_tensor and not is_compiling():
                if sys._getframe(1).f_globals.get("__name__", "").startswith("torch._inductor"):
                    return real(*args, **kwargs)  # Inductor is tracing its own patterns of attention
                with torch._C.DisableTorchFunction():  # a mode would be handed this function in place of the real one
                    self._note_dropout(probability, lambda: real(*_copied_first(args), **kwargs))
            if len(args) > index:
                return real(*args[:index], 0.0, *args[index + 1 :], **kwargs)
            return real(*args, **{**kwargs, key: 0.0})

        return without_dropout

    def _without_recurrent_dropout(self, real: Any) -> Any:
        @functools.wraps(real)
        def forward(module: Any, *args: Any, **kwargs: Any) -> Any:
            probability = module.dropout
            if not (probability and module.training and module.num_layers > 1):
                return real(module, *args, **kwargs)
            self._note_dropout(probability, lambda: next(tensors_in(real(module, *args, **kwargs)))[1])
            module.dropout = 0.0
            try:
                return real(module, *args, **kwargs)
            finally:
                module.dropout = probability

        return forward

    def _note_dropout(self, probability: float, drop: Callable[[], torch.Tensor]) -> None:
        """The stack's own dropout runs at a site's first call, to show which numbers it draws."""
        if not self._probe.is_on:
            return
        module = self._module()
        of_probability = self._probe.site("output", "the probability of dropout", module)
        self._probe.see_number(of_probability, probability, setting=probability)
        site = self._probe.site("draw", "dropout", module)
        if site and not site.calls:
            with self._probe.paused(), torch.no_grad():
                dropped = drop()
            has_values = (
                type(dropped) is torch.Tensor and not (dropped.is_meta or dropped.is_nested) and dropped.numel()
            )
            self._probe.see(site, dropped, moments=self._moments(site, dropped, drop) if has_values else [])

    def _moments(self, site: Site | None, result: torch.Tensor, again: Callable[[], Any]) -> list[list[float]]:
        """A few numbers cannot show their distribution, so a site's first draw is made again and again."""
        if site is None or site.calls:
            return []
        repeats = min(MAX_REPEATS, SAMPLES // result.numel()) if self._repeated < MAX_REPEATED_SITES else 0
        if result.numel() * (1 + repeats) < LEAST_ELEMENTS:
            return []
        self._repeated += bool(repeats)
        with self._probe.paused(), torch.no_grad(), torch.random.fork_rng([result.device] if result.is_cuda else []):
            samples = [result.detach(), *(again() for _ in range(repeats))]
        with unobserved():
            return moments_of(torch.cat([sample.flatten() for sample in samples]))


def is_random(func: Any) -> bool:
    return torch.Tag.nondeterministic_seeded in func.tags and not any(word in func.name() for word in _NOT_RANDOM)


def moments_of(tensor: torch.Tensor) -> list[list[float]]:
    values = tensor.reshape(-1)
    values = values[:: max(1, len(values) // 2**20) | 1].double()
    powers = [values**power for power in (1, 2, 4)]
    return [[float(x.mean()), float(x.std(unbiased=False)) / math.sqrt(len(values))] for x in powers]


def _standard(name: str, args: Any, drawn: torch.Tensor) -> torch.Tensor:
    """The same numbers at another scale are not other numbers. The grid takes away the rounding of this division."""
    if name not in ("normal_", "uniform_") or not drawn.is_floating_point():
        return drawn
    first, second = args[1] if args[1:] else 0.0, args[2] if args[2:] else 1.0
    scale = second if name == "normal_" else second - first
    return ((drawn.detach().float() - first) * (GRID / (scale or 1))).round()


def _copied_first(args: tuple[Any, ...]) -> tuple[Any, ...]:
    """Dropout may work in place."""
    return (args[0].clone(), *args[1:]) if args else args


def _storages(tensors: Iterable[torch.Tensor]) -> Any:
    plain = (torch.Tensor, torch.nn.Parameter)
    return (x.untyped_storage() for x in tensors if type(x) in plain and x.layout == torch.strided and not x.is_nested)
