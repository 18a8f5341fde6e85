"""Traces the forward pass: batches, weights and the calls of modules."""

from __future__ import annotations

import functools
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from ..scripts.inside.imports import is_library, user_line
from ..scripts.inside.steps import is_compiling
from . import patches
from .gradients import Gradients
from .lines import Lines
from .names import Names
from .probe import Probe, tensors_in

MAX_WORD = 16  # characters. A longer string may be a secret


class Forward:
    def __init__(self, probe: Probe, names: Names, gradients: Gradients, elsewhere: Callable[[], None]) -> None:
        self._probe, self._names, self._gradients, self._elsewhere = probe, names, gradients, elsewhere
        self._stack: list[str] = []  # the modules that are running
        self._calls = Counter[str]()  # of each module, within the outermost call
        self._calls_of_models = Counter[str]()
        self._calls_in_mode, self._skips_inner_calls = Counter[str](), False
        self._mode = (
            ""  # of the outermost call. An inner module's is no part of its address, since it may be what changed
        )
        self._statistics: list[torch.Tensor] = []  # of the modules that the outermost call has called so far
        self._with_weights_seen: weakref.WeakKeyDictionary[Any, tuple[str, ...]] = weakref.WeakKeyDictionary()
        self.lines = Lines(probe, gradients, lambda: self.module)
        self._is_loading = False
        probe.at_test += [names.restart_numbers, self._calls_of_models.clear, self._calls_in_mode.clear]

    @property
    def module(self) -> str:
        return self._stack[-1] if self._stack else ""

    def start(self) -> None:
        real_call = torch.nn.Module.__call__
        loader = torch.utils.data.dataloader._BaseDataLoaderIter
        real_next, real_load = loader.__next__, torch.nn.Module.load_state_dict

        def call(module: Any, *args: Any, **kwargs: Any) -> Any:
            if is_compiling() or self._skips_inner_calls:
                return real_call(module, *args, **kwargs)
            if not self._probe.is_on or self._is_loading:
                if self._probe.is_elsewhere and not self._gradients.is_running:
                    self._elsewhere()
                with self.lines.following(False):
                    return real_call(module, *args, **kwargs)
            return self.call(module, functools.partial(real_call, module), args, kwargs, sys._getframe(1))

        @functools.wraps(real_next)
        def next_batch(iterator: Any) -> Any:
            return self._next_batch(real_next, iterator) if self._probe.is_on else real_next(iterator)

        @functools.wraps(real_load)
        def load_state_dict(*args: Any, **kwargs: Any) -> Any:
            self._with_weights_seen.clear()
            return real_load(*args, **kwargs)

        patches.replace(torch.nn.Module, "__call__", call)
        loader.__next__, torch.nn.Module.load_state_dict = next_batch, load_state_dict
        self.lines.start()

    def call(self, callee: Any, run: Callable[..., Any], args: Any, kwargs: dict[str, Any], caller: Any) -> Any:
        """Calls a module or a compiled function."""
        probe, is_outermost = self._probe, not self._stack
        is_module = isinstance(callee, torch.nn.Module)
        is_users = is_module and _is_users(callee.__class__)
        with self.lines.following(False):
            path = self._names.of_module(callee, self.module)
            is_public = not is_library(caller.f_code.co_filename)
            if is_outermost:
                self._mode = _mode_of(callee)
                self._begin_outermost(path, [callee, *args, *kwargs.values()])
            number, self._calls[path] = self._calls[path], self._calls[path] + 1
            suffix = (f" in call {number + 1}" if number else "") + self._mode
            if is_outermost or probe.is_replayed:
                self._see_arguments(path, suffix, args, kwargs, is_public)
            self._probe.before_call(callee, args, kwargs, path, "", "")
            self._stack.append(path)
            if is_outermost:
                self._skips_inner_calls = not probe.takes_all(self._calls_in_mode[path + suffix])
                self._calls_in_mode[path + suffix] += 1
            try:
                with self.lines.following(is_users and probe.is_replayed):
                    result = run(*args, **kwargs)
            finally:
                self._stack.pop()
                self._skips_inner_calls &= not is_outermost
            self._see_outputs(callee, path, suffix, result, is_public)
        return result

    def _begin_outermost(self, path: str, objects: list[Any]) -> None:
        probe = self._probe
        probe.ticks += 1
        self._calls.clear()
        self._calls_of_models[path] += 1
        probe.calls_of_model = max(probe.calls_of_model, self._calls_of_models[path])
        for model in objects:
            if not isinstance(model, torch.nn.Module):
                continue
            # A recording that has left steps out takes the weights again, for a model's first call in another mode.
            mode = _mode_of(model)
            modes = self._with_weights_seen.get(model, ())
            if not modes or (probe.is_replayed and mode not in modes):
                self._with_weights_seen.update(dict.fromkeys(model.modules(), (*modes, mode)))
                for owner, name, tensor in self._names.weights_of(model):
                    what = name + mode if modes else name
                    self._gradients.see(
                        probe.site("weights", what, owner, is_public=True, is_source=True, shown=name), tensor
                    )

    def _see_arguments(self, path: str, suffix: str, args: Any, kwargs: dict[str, Any], is_public: bool) -> None:
        """Inside a model only the first tensor counts, since packages change the form of masks and caches freely."""
        outer = self.module
        named = [*((f"argument {n}", x) for n, x in enumerate(args, 1)), *kwargs.items()]
        given = [(name + key, tensor) for name, value in named for key, tensor in tensors_in(value)]
        for name, tensor in given[:1] if outer else given:
            if self._probe.is_replayed or not self._gradients.has_seen(tensor):
                kind: Any = "output" if outer or tensor.grad_fn else "input"
                what = ("the argument" if outer else name) + suffix
                shown = f"the argument of {path.removeprefix(outer + '.')}" if outer else name
                fields: dict[str, Any] = {
                    "is_public": is_public,
                    "is_handed_on": not is_public,
                    "is_source": not outer,
                    "made_in": outer or path,
                    "shown": shown,
                }
                self._gradients.see(self._probe.site(kind, what, path, **fields), tensor)
        for _, tensor in given:
            self._gradients.used_by(tensor, path)

    def _see_outputs(self, callee: Any, path: str, suffix: str, result: Any, is_public: bool) -> None:
        probe, is_inner = self._probe, bool(self._stack)
        is_torchs = type(callee).__module__.startswith("torch.nn.")
        for number, (key, tensor) in enumerate(tensors_in(result)):
            if is_inner and number and not (is_public or is_torchs):
                break
            if probe.is_replayed or not is_inner or not self._gradients.has_seen(tensor):
                what = f"the output{key if number or (not is_inner and key != '[0]') else ''}{suffix}"
                shown = what.removesuffix(self._mode)
                fields: dict[str, Any] = {"is_public": is_public, "is_handed_on": is_inner and not is_public}
                site = probe.site("output", what, path, is_inner=is_inner, shown=shown, **fields)
                is_first = probe.is_replayed and site and not site.calls
                self._gradients.see(site, tensor, attributes=_attributes(callee) if is_first else {})
        if getattr(callee, "_buffers", None) and callee.training:
            for name, buffer in self._names.buffers_of(callee):
                if buffer.is_floating_point() and buffer.dim() < 2:  # running statistics, and not masks or tables
                    if probe.is_replayed:
                        probe.see(probe.site("update", name + suffix, path), buffer)
                    else:
                        self._statistics.append(buffer)
        if self._statistics and not is_inner:
            probe.see_together("update", f"the running statistics of {path}", self._statistics)
            self._statistics = []

    def _next_batch(self, real: Any, iterator: Any) -> Any:
        was_loading, self._is_loading = self._is_loading, True
        try:
            with self.lines.following(False):
                batch = real(iterator)
        finally:
            self._is_loading = was_loading
        if not was_loading:
            self._probe.ticks += 1
            with self.lines.following(False):
                for key, tensor in tensors_in(batch):
                    what = f"the batch{key} of a DataLoader"
                    self._gradients.see(self._probe.site("input", what, at=user_line(), is_public=True), tensor)
        return batch


def _mode_of(callee: Any) -> str:
    return "" if getattr(callee, "training", True) else " in eval mode"


def _attributes(module: Any) -> dict[str, str]:
    """A changed default, such as an epsilon, shows here."""
    public = ((name, value) for name, value in vars(module).items() if not name.startswith("_"))
    plain = ((name, value) for name, value in public if isinstance(value, (int, float)) or _is_word(value))
    return {name: f"{value:.6g}" if isinstance(value, float) else str(value) for name, value in plain}


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and value.isidentifier() and len(value) <= MAX_WORD


@functools.cache
def _is_users(kind: type) -> bool:
    code = getattr(getattr(kind, "forward", None), "__code__", None)
    return code is not None and not is_library(code.co_filename)
