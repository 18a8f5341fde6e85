"""Finds a script's steps: those of its optimizer or, if it has none, the calls of its outermost module."""

from __future__ import annotations

import contextlib
import functools
import heapq
import importlib
import os
import sys
import threading
import time
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ..settings import Settings
from ..step_times import samples_of, warm_up_steps
from .growth import Growth
from .imports import user_line

MAX_MODELS = 8


@dataclass
class Source:
    """Something that is called once in each step."""

    kind: str
    owner: weakref.ref[Any]
    name: str  # the same in each run: the line of its first call, and its number among those of that line
    ends: list[tuple[float, Any, int]] = field(default_factory=list)  # the clock, a CUDA event, and `Steps.count`
    seconds: float = 0.0  # spent inside it
    growth: Growth = field(default_factory=Growth)

    def step_times(self) -> list[float]:
        """Returns the time of every step but the first, whose start is unknown."""
        return [
            first.elapsed_time(second) / 1000 if first and second and first.device == second.device else end - start
            for (start, first, _), (end, second, _) in zip(self.ends, self.ends[1:])
        ]


class Steps:
    def __init__(self, settings: Settings, stop: Callable[[], None], on_step: Callable[[int], None]) -> None:
        self.limit, self._timed_model, self.stop, self.on_step = settings.steps, settings.timed_model, stop, on_step
        self._sources_at = Counter[str]()  # by line
        self.between_steps: Callable[[], None] = lambda: None  # its time is no part of a step
        self._taken = Counter[str]()  # the steps so far as --steps counts them, by the kind of source
        self.count = 0  # of the ends of all sources so far
        self._sources: list[Source] = []
        self._by_id: dict[int, Source] = {}
        self._inherited: list[object] = []
        self._has_optimizer, self._gpu_peak = False, 0
        self._overhead_seconds = 0.0  # spent between steps
        self._stepped_while_compiled: Any = None  # an optimizer
        self._inside, self._hooks = threading.local(), list[Any]()
        warnings.filterwarnings("ignore", "Using `torch.compile.*global hooks")
        self._watch_optimizers()
        self._watch_modules()
        os.register_at_fork(after_in_child=self._forget)

    def _forget(self) -> None:
        """A forked child counts its own steps. It keeps its parent's CUDA events, since freeing one would abort it."""
        self._inherited.append((self._sources, self._by_id))
        self._sources, self._by_id, self._inside, self._taken = [], {}, threading.local(), Counter()

    @property
    def taken(self) -> int:
        return self._taken["optimizer" if self._has_optimizer else "module"]

    def chosen(self) -> Source | None:
        """The first optimizer that took two steps, or else the module that ran twice or more and took most time.

        That may be another module in the next run, so a later run is told which one it was.
        """
        if optimizers := [source for source in self._sources if source.kind == "optimizer"]:
            return next((source for source in optimizers if source.ends[1:]), None)
        return max(self._repeated, key=lambda source: (source.name == self._timed_model, source.seconds), default=None)

    @property
    def _repeated(self) -> list[Source]:
        return [source for source in self._sources if source.ends[1:]]

    def figures(self) -> dict[str, Any]:
        counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
        found: dict[str, Any] = {"graphs": counters["stats"]["unique_graphs"] if counters else 0}
        found["graph_breaks"] = len(counters["graph_break"]) if counters else 0
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
            found["gpu_memory"] = max(self._gpu_peak, torch.cuda.max_memory_allocated())
        if source := self.chosen():
            times = source.step_times()
            times = times[warm_up_steps(times) :]
            found.update(steps=len(source.ends), steps_from=source.kind, samples=samples_of(times), in_steps=sum(times))
            if source.kind == "module" and self._repeated[1:]:
                longest = heapq.nlargest(MAX_MODELS, self._repeated, key=lambda model: model.seconds)
                found.update(timed_model=source.name, model_calls={model.name: len(model.ends) for model in longest})
            found["after_steps"] = time.perf_counter() - self._overhead_seconds - source.ends[-1][0]
            found["memory_growth"] = source.growth.bytes_per_step()
        return found

    def begin(self, owner: object) -> None:
        """A model is called. If no other model's call surrounds this one, it may be a step."""
        if getattr(self._inside, "owner", None) is None:
            source = self._source_of(owner, "module")
            # It stops only now, so that the last step's backward pass is run.
            if self.limit and len(source.ends) >= self.limit and not self._has_optimizer:
                self.stop()
            self._inside.owner, self._inside.began = owner, time.perf_counter()

    def end(self, owner: object) -> None:
        if getattr(self._inside, "owner", None) is owner:
            self._inside.owner, source = None, self._source_of(owner, "module")
            source.seconds += time.perf_counter() - self._inside.began
            self._end(source)
            if not self._has_optimizer:
                self._reach(len(source.ends), source)
        if (optimizer := self._stepped_while_compiled) is not None:
            self._stepped_while_compiled = None
            self._end_optimizer_step(optimizer)

    @contextlib.contextmanager
    def hooks_hidden(self) -> Iterator[None]:
        """Removes the module hooks while compiled code runs, since Dynamo would trace them."""
        were_on = self._remove_hooks()
        try:
            yield
        finally:
            if were_on:
                self._watch_modules()

    def _source_of(self, owner: object, kind: str) -> Source:
        """An id alone is not enough: a new optimizer may get that of one which has been freed."""
        if (source := self._by_id.get(id(owner))) is None or source.owner() is not owner:
            line = user_line()
            self._sources_at[line] += 1
            source = self._by_id[id(owner)] = Source(kind, weakref.ref(owner), f"{line} #{self._sources_at[line]}")
            self._sources.append(source)
        return source

    def _remove_hooks(self) -> bool:
        hooks, self._hooks = self._hooks, []
        for hook in hooks:
            hook.remove()
        return bool(hooks)

    def _end(self, source: Source) -> None:
        event = None
        if torch.cuda.is_initialized():
            if torch.cuda.is_current_stream_capturing():
                return
            event = torch.cuda.Event(enable_timing=True)
            event.record()
            self._gpu_peak = max(self._gpu_peak, torch.cuda.max_memory_allocated())  # the script may reset it
        self.count += 1
        now = time.perf_counter()
        source.ends.append((now - self._overhead_seconds, event, self.count))
        source.growth.after_step(len(source.ends))
        self.between_steps()
        self._overhead_seconds += time.perf_counter() - now

    def _end_optimizer_step(self, optimizer: Any) -> None:
        self._remove_hooks()
        self._end(source := self._source_of(optimizer, "optimizer"))
        # A step is over when every optimizer has taken it, or when one of them has taken the next.
        fewest = min(len(other.ends) for other in self._sources if other.kind == "optimizer")
        self._reach(max(fewest, len(source.ends) - 1), source)
        if self.limit and self._taken["optimizer"] >= self.limit:
            self.stop()

    def _reach(self, step: int, source: Source) -> None:
        if step > self._taken[source.kind]:
            self._taken[source.kind] = step
            self.on_step(step)

    def _watch_modules(self) -> None:
        def before(module: Any, _: Any) -> None:
            # A module without parameters, such as a loss or a transform, is no model.
            is_outermost = not is_compiling() and getattr(self._inside, "owner", None) is None
            if is_outermost and next(module.parameters(), None) is not None:
                self.begin(module)

        def after(module: Any, *_: Any) -> None:
            if not is_compiling():
                self.end(module)

        hooks = torch.nn.modules.module
        self._hooks = [hooks.register_module_forward_pre_hook(before), hooks.register_module_forward_hook(after)]

    def _watch_optimizers(self) -> None:
        optimizers: Any = importlib.import_module("torch.optim.optimizer")
        real_init = optimizers.Optimizer.__init__

        @functools.wraps(real_init)
        def init(optimizer: Any, *args: Any, **kwargs: Any) -> None:
            self._has_optimizer = True
            real_init(optimizer, *args, **kwargs)

        def after_step(optimizer: Any, *_: Any) -> None:
            if is_compiling():  # Dynamo replays this assignment after each call. A counter would make it recompile
                self._stepped_while_compiled = optimizer
            else:
                self._end_optimizer_step(optimizer)

        optimizers.Optimizer.__init__ = init
        optimizers.register_optimizer_step_post_hook(after_step)


is_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_compiling", None) or getattr(
    torch._utils, "is_compiling", bool
)
