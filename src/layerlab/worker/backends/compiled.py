"""Runs a case under torch.compile. What flows between the layers is not kept, since that would stop their fusion."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from ..checking import chains
from ..checking.dropout_masks import has_dropout
from ..checking.reference import Observed
from ..checking.rounding import autocast_unit
from ..device import Device
from ..operators import random_draws, resolving
from ..ops.base import Tensors
from ..process.failures import InvalidCall, require_dtype, require_shape
from ..process.progress import Progress
from ..protocol import Job
from ..scripts.calls.comparing import NotChecked
from ..scripts.calls.graph_draws import Draws, as_the_compiler_sees
from ..scripts.inside.compiling import around_the_compiler
from . import compiler
from .pytorch import Outputs, TorchBackend

CALLS_BEFORE_A_REPLAY = 2  # with CUDA graphs, a compiled function warms up, records, and only then replays


class CompiledBackend(TorchBackend):
    def __init__(self, job: Job, device: Device) -> None:
        super().__init__(job, device)
        self.job, self.name, self.breaks = job, self.settings["compile_backend"], list[str]()
        functions = self.functions

        def chain(x: torch.Tensor) -> Outputs:
            outputs = []
            for function in functions:
                result = function(x)
                made = result if isinstance(result, tuple) else (result,)
                x = made[0]
                outputs.append(made[1:])
            outputs[-1] = (x, *outputs[-1])
            return outputs

        self.compiled = compiler.compiled(chain, self.settings)
        self.nothing = torch.empty(0, device=device.kind)  # stands for an output that stays inside the graph
        self.chain, self.draws, self.has_masks = chain, Draws(self.nothing.device), False
        self.around_graph: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
        if self._dropping():  # around the whole call, a dispatch mode would make Dynamo run it eagerly
            around_the_compiler(lambda *given: partial(self._call_graph, given[-1]()))

    def first_call(self, progress: Progress) -> list[Observed]:
        progress.resolved(resolving.report(self.layers))
        try:
            self._build(progress)
        except Exception as error:
            compiler.raise_if_a_tool_is_missing(error)
            self._raise_if_invalid()
            raise
        for _ in range(0 if self.settings["compile"] is True else CALLS_BEFORE_A_REPLAY):
            self.call()
        self.restore()
        before, state = self._snapshot(), random_draws.state(self.device.kind)
        self.checked_state = before
        self.around_graph = self.draws
        with progress.first_call("forward"):
            outputs = self._forward()
        self.around_graph = contextlib.nullcontext()
        self.random = set(range(len(self.layers))) if state != random_draws.state(self.device.kind) else set()
        with progress.first_call("backward") if self.incoming else contextlib.nullcontext():
            gradients = self._all_gradients(outputs) if self.incoming else {}
        return self._observed(before, outputs, gradients)

    def add_dropout_masks(self, observed: list[Observed]) -> None:
        def trace(mode: Any) -> None:
            with as_the_compiler_sees(mode) as fake, self._autocast():
                self.chain(fake.from_tensor(self.input))

        with contextlib.suppress(NotChecked):
            if self.draws.made:
                self.draws.recover(trace)
            self.has_masks = 0 < len(self.draws.in_order) == len(self._dropping())
            for index, draw in zip(self._dropping(), self.draws.in_order) if self.has_masks else ():
                observed[index].tensors["kept"] = self.draws.values[draw].to(self.device.kind)

    def _call_graph(self, compiled: Callable[..., Any], *args: Any) -> Any:
        with self.around_graph:
            return compiled(*args)

    def _dropping(self) -> list[int]:
        """The layers whose dropout has a reference once its mask is known."""
        return [
            index
            for index, layer in enumerate(self.layers)
            if layer["args"].get("name") == "dropout" or (layer["family"] == "sdpa" and has_dropout(layer["args"]))
        ]

    def for_check(self, observed: list[Observed]) -> list[Observed]:
        whole = self._as_one(observed)
        remarks = [f"a part ran eagerly, after a graph break: {why}" for why in self.breaks[:1]]
        return [replace(whole, remarks=whole.remarks + remarks, eager=None if self.random else self._eager_results)]

    def _build(self, progress: Progress) -> None:
        progress.enter("build")
        progress.built(passed=False)
        start = time.perf_counter()
        outputs = self._forward()
        self._learn_outputs(outputs, progress)
        last, layer = len(self.layers) - 1, self.layers[-1]
        if last not in self.operators:
            require_shape(f"{layer['op']}'s output", outputs[-1][0].shape, layer["outputs"]["output"])
            if not self.operators:
                require_dtype(
                    layer["op"], "output", outputs[-1][0].dtype, self._right_dtypes(last, self.input.dtype), last
                )
        if self.settings["pass"] == "backward":
            self._make_incoming(outputs)
            self._all_gradients(outputs)
        self.device.synchronize()
        count, self.breaks = compiler.graphs()
        progress.built(passed=count > 0, seconds=time.perf_counter() - start, graphs=count, graph_breaks=self.breaks)
        if not count:
            why = f": {self.breaks[0]}" if self.breaks else ""
            raise NotImplementedError(f"torch.compile compiled nothing, and ran the case eagerly{why}")

    def _raise_if_invalid(self) -> None:
        """The compiler wraps the exception of an operator that rejects its keys, so this asks eager."""
        if self.operators:
            try:
                self._watched_forward()
            except InvalidCall:
                raise
            except Exception:
                return

    def _forward(self) -> Outputs:
        if self.settings["compile"] is not True and hasattr(torch.compiler, "cudagraph_mark_step_begin"):
            torch.compiler.cudagraph_mark_step_begin()
        with self._autocast():
            *inner, last = self.compiled(self.input)
        return [*((self.nothing, *made) for made in inner), last]

    def _observed(self, before: list[Tensors], outputs: Outputs, gradients: dict[int, Any]) -> list[Observed]:
        """Copies the results, since a CUDA graph writes its next ones to the same memory."""
        copies = {key: gradient.clone() for key, gradient in gradients.items()}
        observed = super()._observed(before, outputs, copies)
        return [replace(layer, outputs={name: y.clone() for name, y in layer.outputs.items()}) for layer in observed]

    def _as_one(self, observed: list[Observed]) -> Observed:
        if len(observed) == 1 and not (self.has_masks and self.operators):
            return super().for_check(observed)[0]
        whole = chains.joined(
            self.layers, observed, self.device.tile_elements(), bool(self.random) and not self.has_masks
        )
        return replace(whole, least_unit=autocast_unit(self.settings["autocast"]))

    def _eager_results(self) -> Tensors:
        """Runs the case eagerly. If eager passes its own check, its errors are those that rounding may cause."""
        eager = TorchBackend(self.job, self.device)
        for checked, fresh in zip(self.checked_state, eager.tensors):
            for name, tensor in checked.items():
                fresh[name].copy_(tensor)
        try:
            observed = eager.first_call(Progress(lambda reply: None, self.device))
        except RuntimeError:
            return {}
        if eager.check(observed, False).wrong:
            return {}
        return self._as_one(observed).results()
