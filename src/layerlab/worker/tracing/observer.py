"""The observer of a traced run. It connects the probe's sources to the sink that the run's mode asks for."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..scripts.calls.watcher import Watcher
from ..scripts.inside.replacing import replace
from . import patches, saved
from .capturing import Capturer
from .draws import Draws, Taint, is_random
from .forward import Forward
from .gradients import Gradients
from .jitter import Jitter
from .names import Names
from .probe import Probe, Sink
from .recording import Recorder, Replayer, Setting
from .records import Traced, TraceOptions
from .results import Results
from .sketching import Sketcher
from .stand_ins import CommonDraws
from .summaries import Summaries
from .training import Training


class TraceObserver(Watcher):
    def __init__(self, process: Any) -> None:
        super().__init__(process)
        self._options: TraceOptions = process.settings.options
        options = self._options
        self._probe = probe = Probe(self._make_sink, options["mode"] != "summarize", lambda: process.imports.is_running)
        names, self._taint = Names(options["renames"]), Taint()
        gradients = Gradients(probe, names)
        # These are written at once, since a pool kills its workers.
        note = functools.cache(lambda **what: self.journal.add(Traced(0, [], True, **what)))
        self._forward = Forward(probe, names, gradients, lambda: note(in_other_threads=1))
        self._training = Training(probe, names, gradients, lambda: note(trains_elsewhere=True))
        self._results = Results(probe)
        common = None if options["stand_ins"] is None else CommonDraws()
        self._draws = Draws(probe, self._taint, lambda: self._forward.module, common)
        is_exact = options["mode"] == "sketch" and not options["jitter"]
        is_jittered = is_exact or options["jitter"] or options["in_float64"]
        self._jitter = Jitter(options["jitter"], options["in_float64"], is_exact) if is_jittered else None
        self._training.start()  # ahead of the hook with which --steps stops the program, or the last update is lost

    def start(self) -> None:
        if self._probe.is_replayed:
            self._draws.turn_dropout_off()
        if self._probe.is_replayed or self._jitter:
            super().start()
        self._probe.test = self.process.test
        self.process.at_test.append(self._probe.start_test)
        self._results.start(self.process.imports.after)
        saved.watch(self._probe, self.process.imports.after)
        self._forward.start()
        real_script = torch.jit.script

        @functools.wraps(real_script)
        def script(obj: Any, optimize: Any = None, _frames_up: int = 0, *args: Any, **kwargs: Any) -> Any:
            with self._hidden(every_one=True):
                return real_script(obj, optimize, _frames_up + 1, *args, **kwargs)

        replace(torch.jit, "script", script)

    def route(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        """Unlike the other watchers, this one needs the operators that only make or copy tensors too."""
        return self.call(func, args, kwargs, given)

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        if func is torch.ops.aten.native_dropout.default and self._probe.is_replayed:
            return self._draws.fused_dropout(func, args, kwargs)
        if is_random(func):
            return self._draws.call(func, args, kwargs) if self._probe.is_replayed else func(*args, **kwargs)
        result = self._jitter.call(func, args, kwargs, given) if self._jitter else func(*args, **kwargs)
        if self._taint:
            self._taint.follow(func.overloadpacket.__name__, given, result)
        return result

    def watch_graphs(self) -> None:
        """Compiled graphs are left as they are."""

    def call_compiled(self, model: Any, run: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """A compiled region is one call. To measure its noise it runs eagerly, since its kernels cannot be jittered."""

        def hidden(*args: Any, **kwargs: Any) -> Any:
            with self._hidden(every_one=False):
                if self._options["jitter"]:
                    return model(*args, **kwargs)
                with self.set_aside():
                    return run(*args, **kwargs)

        if isinstance(model, torch.nn.Module) or not self._probe.is_on:  # a module's call is being traced already
            return hidden(*args, **kwargs)
        return self._forward.call(model, hidden, args, kwargs, sys._getframe(2))

    def finish(self) -> None:
        probe = self._probe
        if probe.is_whole and threading.get_ident() == probe.thread:
            self._results.finish()
        probe.pauses += 1
        if probe.sink:
            probe.sink.finish()
            losses, steps = self._training.losses(), probe.optimizer_steps if probe.has_optimizer else probe.step
            self.journal.add(Traced(steps, losses, probe.is_whole))

    @contextlib.contextmanager
    def _hidden(self, every_one: bool) -> Iterator[None]:
        """Takes the hooks away, since a compiler would compile them too."""
        with patches.undone(every_one), self._probe.paused(), self._forward.lines.following(False):
            yield

    def _make_sink(self, process: str) -> Sink:
        if self._options["mode"] == "summarize":
            return Summaries(self.journal.add, lambda: setattr(self._probe, "is_whole", False))
        if capture := self._options["capture"]:
            capturer = Capturer(capture, self._probe, self.process.stop)
            self._probe.before_call = capturer.before_call
            return capturer
        setting = Setting(self._options, process, self._probe, self._taint, self.journal.add, self.process.stop)
        sinks: dict[str, Callable[[Setting], Sink]] = {"record": Recorder, "replay": Replayer, "sketch": Sketcher}
        return sinks[self._options["mode"]](setting)
