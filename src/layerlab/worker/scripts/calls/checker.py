"""Checks each distinct call of a running script on its real values. It changes no value, and draws no number."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_flatten

from ... import switches
from ...checking import dropout_masks
from ...operators import random_draws
from ...operators.calling import is_pointwise, results
from ...operators.quirks import meaningful_outputs
from ...process.failures import classify, message
from .. import journal
from ..inside.process import Process
from . import (
    arguments,
    blind_spots,
    comparing,
    describing,
    fast_paths,
    higher_order,
    layer_calls,
    layer_gradients,
    operator_calls,
    redrawing,
    set_up_calls,
    tensors,
)
from .arguments import Arguments
from .collectives import Collectives
from .cuda_graphs import CudaGraphs
from .graph_calls import GraphCalls
from .judging import Seen
from .judging_watcher import JudgingWatcher
from .ledger import Entry, Outline, Sizes, is_power_of_two
from .unwritten import Unwritten, allocates
from .watcher import Graph, is_fake, leading_tensor, running_node

_DRAWS = re.compile("bernoulli|nomial|poisson|exponential|geometric|cauchy|normal|gamma|dirichlet")
_MADE_OF_OTHERS = ("_c10d_functional", "_dtensor", "fsdp")  # namespaces whose operators only call other ones
MAX_RAISED = 8  # calls whose tensors are saved because they raised an exception


class _Traits(NamedTuple):
    """What every call of an operator asks of it."""

    name: str
    is_made_of_others: bool
    is_collective: bool
    may_draw: bool
    overwrites: bool


@cache
def _traits_of(func: Any) -> _Traits:
    space, overwrites = func.namespace, bool(arguments.overwritten(func))
    return _Traits(
        str(func), space.startswith(_MADE_OF_OTHERS), "c10d" in space, operator_calls.may_draw(func), overwrites
    )


class Checker(JudgingWatcher):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self._graph_calls, self._raised = GraphCalls(self), 0
        self._unwritten = Unwritten(self)
        self._collectives, self._cuda_graphs = Collectives(self), CudaGraphs(self)
        self._cuda_graphs.watch()
        switches.leave_flags_to_other_threads()

    def receive(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        """A check reads and restores the random generator, so no other thread may draw from it meanwhile."""
        if any(map(_wraps_tensors, given)) and not self.process.has_finished:
            return NotImplemented  # which hands the call to the subclass, whose own calls come back here
        if self._cuda_graphs.is_capturing:
            return self._cuda_graphs.record(func, args, kwargs)
        if not operator_calls.may_draw(func):
            return super().receive(func, args, kwargs, given)
        with self._judge.turn:
            return super().receive(func, args, kwargs, given)

    def ignores(self, func: Any, given: list[torch.Tensor]) -> bool:
        """A model that was built on the meta device gets its memory from `empty_like`."""
        return super().ignores(func, given) and (not allocates(func) or super().ignores(func, []))

    def route(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        call = self.call if operator_calls.is_work(func, given, kwargs) else partial(set_up_calls.call, self)
        run = partial(call, func, args, kwargs, given)
        return self._unwritten.call(func, args, kwargs, given, run) if self.is_counting else run()

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        like, traits = leading_tensor(given), _traits_of(func)
        if like.is_cuda and torch.cuda.is_current_stream_capturing():
            self.unseen.add("the calls in a CUDA graph that torch.cuda.CUDAGraph did not capture")
            return func(*args, **kwargs)
        if traits.is_made_of_others and (kernel := _kernel_of(func, like.device.type)):
            with self.watching():
                return func._op_dk(kernel, *args, **kwargs)
        if traits.is_collective:
            return self._collectives.call(func, args, kwargs, like)
        floats: list[float] = []
        key = traits.name, *[describing.key_of(value, floats) for value in (*args, *kwargs.values())]
        entry, owner = self.ledger.entry(key, floats), layer_gradients.owner(running_node(), traits.name)
        if not entry.count and func._schema.is_mutable and describing.is_initializing():
            return func(*args, **kwargs)
        # The copies of a large call go to the host, which is slow.
        is_large = traits.overwrites and arguments.overfills_the_gpu(func, args, kwargs)
        is_passed_over = is_large and not is_power_of_two(entry.count + 1)
        before = after = args, kwargs
        if traits.overwrites and not is_passed_over:
            before = arguments.kept(func, args, kwargs, on_host=is_large)
        state = random_draws.state(like.device) if traits.may_draw else None
        result = self._run(func, before, after, entry, owner or entry, like)
        if owner or is_passed_over:
            entry.count += 1
            self.journal.mark(journal.Idle)
            return result

        if state is not None and kwargs.get("generator") is None and state == random_draws.state(like.device):
            state = None
        try:
            sizes = None
            if (outline := entry.outline) and not self._unwritten.may_be_in(given):
                first = (given if before is after else operator_calls.tensors_in(*before))[outline.first_input]
                made = _made(func, after, result, outline.outputs)
                if not (sizes := self._judge.screen(entry, first, made, outline.work)):
                    self.journal.mark(journal.Idle)
                    self.when_recorded(result, given)
                    return result
            self._check(func, after, before, result, entry, key, state, floats, sizes)
        except Exception as error:
            self.leave_unchecked(entry, error)
        return result

    def _check(
        self,
        func: Any,
        after: Arguments,
        before: Arguments,
        result: Any,
        entry: Entry,
        key: Any,
        state: bytes | None,
        floats: list[float],
        sizes: Sizes | None,
    ) -> None:
        """`state` is what the generator had before the call, if the call drew from it."""
        is_random = state is not None
        (args, kwargs), given = after, operator_calls.tensors_in(*after)
        name, then, compared = str(func.overloadpacket), None, None
        describe = lambda: describing.describe(func, before, self.place(), folder=self.options["saved"])  # noqa: E731
        if all(map(tensors.is_plain, given)) and (layer := layer_calls.read(func, *before)):
            if dropout_masks.has_dropout(layer.args):
                device = layer.first.device
                layer.redraw = redrawing.of_layer(func, before, state or random_draws.state(device), device)
            outputs = {role: y.detach() for role, y in zip(layer.outputs, results(result))}
            written = layer.updated and layer_calls.read(func, args, kwargs)
            updated = {f"new_{role}": written.tensors[role] for role in layer.updated} if written else {}
            compare = partial(comparing.of_layer, layer, outputs | updated)
            seen = Seen(entry, name, layer.values, list(outputs.values()), compare, describe, self.place)
            seen.with_infinity = "finite" if layer.family == "softmax" else "none"
            then = partial(layer_gradients.watch, self, name, key, layer, outputs) if layer.has_backward else None
            compared = None if then else slice(len(outputs))
        elif passes := layer_gradients.of_attention(func, *before, result):
            seen = layer_gradients.seen(self, entry, name.removesuffix("_backward"), self.place(), *passes)
        else:
            made = _made(func, after, result, compared := slice(meaningful_outputs(func)))
            compare = partial(comparing.of_operator, func, before, after, result, is_random)
            if name == fast_paths.OPERATOR:
                compare = partial(fast_paths.with_the_layers_own_path, compare, result)
            seen = Seen(entry, name, arguments.meaningful(func, *before), made, compare, describe, self.place)
            seen.with_infinity = "all" if is_pointwise(func) else "finite"
            entry.is_counted = not (is_random and _DRAWS.search(name))
            seen.asks_for_infinity = not all(map(math.isfinite, floats))
            if self._unwritten.is_being_filled(func, args):
                seen.inputs, seen.outputs, compared = seen.inputs[1:], [], None
        seen.sizes, entry.outline = sizes, compared and _outline(seen, before, compared)
        self.judge(seen)
        if entry.missed == comparing.NOT_FINITE and self._unwritten.may_be_in(seen.inputs):
            entry.missed = "calls on memory that was never written"
        self.when_recorded(result, given, then)

    def call_higher_order(self, operator: Any, args: Any, as_it_is: Callable[[], Any]) -> Any:
        """Such a call is checked as a part of a compiled graph. Outside one, only control flow can be looked into."""
        given = [x for x in tree_flatten(args)[0] if isinstance(x, torch.Tensor)]
        if not given or not self.is_counting or any(map(is_fake, given)):
            return as_it_is()
        if operator.name() in higher_order.CONTROL_FLOW and not torch.is_grad_enabled():
            with self.watching():
                return higher_order.CONTROL_FLOW[operator.name()](*args)
        entry = self.ledger.entry((operator.name(), describing.key_of(given, [])))
        entry.missed = f"the higher-order operator {operator.name()}"
        with self.ledger.stopwatch.timing(entry.number, leading_tensor(given)):
            return as_it_is()

    def call_graph(self, graph: Graph, compiled: Callable[..., Any], args: Any) -> Any:
        run = partial(self._graph_calls.call, graph, compiled, args)
        return self._unwritten.follow(graph.place.module, args, [], run)

    @contextlib.contextmanager
    def compiling(self, graph: Graph) -> Iterator[None]:
        described = self._graph_calls.described(graph)
        self.journal.add(journal.Graph(described))
        try:
            yield
        except Exception as error:
            self.journal.add(journal.Raised(described | {"text": str(error)[:200]}))
            raise

    def finish(self) -> None:
        self._judge.overflow.finish()
        if not self.graphs:
            self.unseen.update(blind_spots.loaded_kernels())
        elif self.process.steps.figures()["graph_breaks"]:
            self.unseen.add("what runs eagerly at the graph breaks of compiled code")
        self.journal.add(journal.Coverage(**self.ledger.coverage(), graphs=self.graphs, unseen=sorted(self.unseen)))

    def _run(
        self, func: Any, before: Arguments, real: Arguments, entry: Entry, payer: Entry, like: torch.Tensor
    ) -> Any:
        """Makes a call and times it for `payer`. It is described first, since nothing can be said after a crash."""
        if not entry.count:
            self._describe(partial(journal.Call, entry.number), func, before, entry, is_saved=False)
        if [entry.id, entry.count] in self.options["saving"]:
            self._describe(journal.Saved, func, before, entry, is_saved=True)
        self.journal.mark(journal.Running, entry.number, entry.count)
        try:
            with self.ledger.stopwatch.timing(payer.number if self.is_counting else None, like, entry.number):
                result = func(*real[0], **real[1])
            if like.is_cuda:
                torch.cuda.current_stream(like.device).synchronize()
        except Exception as error:
            if classify(message(error)) != "crash":  # after a CUDA fault, this call stays the running one
                self.journal.mark(journal.Idle)
                self._raised += 1
                self._describe(journal.Raised, func, before, entry, self._raised <= MAX_RAISED, text=str(error)[:200])
            raise
        return result

    def _describe(
        self, record: Callable[..., Any], func: Any, before: Arguments, entry: Entry, is_saved: bool, **more: str
    ) -> None:
        with contextlib.suppress(Exception):  # the call may be invalid, which is for torch to say
            folder = self.options["saved"] if is_saved else None
            described = describing.describe(func, before, self.place(), is_saved or bool(more), folder)
            self.journal.add(record(described | {"id": entry.id, **more}))


def _made(func: Any, after: Arguments, result: Any, compared: slice) -> list[torch.Tensor]:
    if isinstance(result, torch.Tensor):
        return [result]
    return [*results(result)[compared], *arguments.unreturned(func, *after)]


def _outline(seen: Seen, before: Arguments, compared: slice) -> Outline | None:
    """Returns None if the place of the first input is not certain."""
    places = [n for n, x in enumerate(operator_calls.tensors_in(*before)) if seen.inputs and x is seen.inputs[0]]
    is_known = places[:1] == [0] or len(places) == 1
    return Outline(slice(places[0], places[0] + 1), compared, seen.work) if is_known else None


def _kernel_of(func: Any, device: str) -> Any:
    keys = (device.upper(), "CompositeExplicitAutograd")
    found = next((key for key in keys if torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key)), None)
    return found and getattr(torch._C.DispatchKey, found)


def _wraps_tensors(tensor: torch.Tensor) -> bool:
    """As a DTensor does its local shard."""
    return type(tensor) is not torch.Tensor and hasattr(tensor, "__tensor_flatten__") and not is_fake(tensor)
