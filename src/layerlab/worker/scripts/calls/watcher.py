"""The base of the observers that see each operator call and each compiled graph, through a dispatch mode."""

from __future__ import annotations

import contextlib
import copy
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import torch
from torch.utils import _python_dispatch as dispatch

from ...operators.modes import Mode
from ..inside import caught
from ..inside.compiling import around_the_compiler
from ..inside.observer import Observer
from ..inside.process import Process
from . import ctc, describing, higher_order, operator_calls
from .blind_spots import in_new_threads
from .describing import Place

_PLACE = "layerlab place"  # a key in an autograd node's metadata
_requires_grad = attrgetter("requires_grad")


@dataclass(eq=False)
class Graph:
    """What Dynamo handed to the compiler."""

    module: Any  # a GraphModule that the compiler has not touched
    place: Place
    number: int
    calls: int = 0  # that a check has seen


@contextlib.contextmanager
def _outside_checks() -> Iterator[None]:
    """A reference may be the first to import Dynamo, which computes as it loads. A failed import cannot be repeated."""
    with contextlib.ExitStack() as restored:
        if not torch._C._is_torch_function_enabled():
            restored.enter_context(dispatch._disable_current_modes())
            if hasattr(torch._C._EnableTorchFunction, "__enter__"):  # torch 2.0's Dynamo loads without
                restored.enter_context(torch._C._EnableTorchFunction())
        yield


class Watcher(Observer, ABC):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.graphs = 0
        self._mode, self._watches_graphs = Mode(), False
        self._mode.see = self.see
        self._unattached: dict[int, tuple[torch.Tensor, Place, Any]] = {}  # by thread: see `when_recorded`

    @abstractmethod
    def call(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        """Makes an operator call that computes something. `given` holds its tensors."""

    def call_graph(self, graph: Graph, compiled: Callable[..., Any], args: Any) -> Any:
        return compiled(*args)

    def ignores(self, func: Any, given: list[torch.Tensor]) -> bool:
        return self.process.imports.is_running or any(map(is_fake, given))

    def start(self) -> None:
        dispatch._push_mode(self._mode)
        self._patch = in_new_threads(self.watching)
        self._patch.__enter__()
        higher_order.hide_modes(self.call_higher_order, self._mode)
        ctc.keep_usual_path()
        self.process.outside_checks = _outside_checks

    def call_higher_order(self, operator: Any, args: Any, as_it_is: Callable[[], Any]) -> Any:
        return as_it_is()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        dispatch._push_mode(self._mode)
        try:
            yield
        finally:
            dispatch._pop_mode()

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        is_on = self.step_aside()
        try:
            yield
        finally:
            if is_on:
                self.step_back()

    def call_compiled(self, model: Any, run: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        with self.set_aside():  # Dynamo runs eagerly under a mode
            return run(*args, **kwargs)

    @property
    def is_watching(self) -> bool:
        return dispatch._get_current_dispatch_mode() is self._mode

    def step_aside(self) -> bool:
        return self.is_watching and dispatch._pop_mode() is not None

    def step_back(self) -> None:
        dispatch._push_mode(self._mode)

    def see(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """It does what `caught.paused` does, whose own frames would be traced at the cost of several small calls."""
        if is_traced := (trace := sys.gettrace()) is caught._on_call:
            sys.settrace(None)
        try:
            with torch._C.DisableTorchFunction():
                return self.receive(func, args, kwargs, operator_calls.tensors_in(args, kwargs))
        finally:
            if is_traced:
                sys.settrace(trace)

    def receive(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        if self._unattached:
            self._attach()
        if self.process.has_finished or self.ignores(func, given):
            return func(*args, **kwargs)
        return self.route(func, args, kwargs, given)

    def route(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        is_work = operator_calls.is_work(func, given, kwargs)
        return self.call(func, args, kwargs, given) if is_work else func(*args, **kwargs)

    def place(self) -> Place:
        """Where the running call comes from. For a call of the backward pass, that is where its forward call was."""
        node = running_node()
        return (node is not None and node.metadata.get(_PLACE)) or describing.place()

    def place_of(self, node: Any) -> Place:
        return node.metadata[_PLACE]

    def when_recorded(self, result: Any, given: list[torch.Tensor], then: Callable[[Any], None] | None = None) -> None:
        """Marks the call's autograd node, and passes it to `then`. Autograd makes that node only after the call."""
        if any(map(_requires_grad, given)) and torch.is_grad_enabled():
            first = result[0] if isinstance(result, (tuple, list)) and result else result
            if isinstance(first, torch.Tensor):
                self._unattached[threading.get_ident()] = first, self.place(), then

    def _attach(self) -> None:
        threads = list(self._unattached) if running_node() is not None else [threading.get_ident()]
        for output, place, then in filter(None, (self._unattached.pop(thread, None) for thread in threads)):
            if (node := output.grad_fn) is not None:
                node.metadata[_PLACE] = place
                if then:
                    then(node)

    def watch_graphs(self) -> None:
        if not self._watches_graphs:
            self._watches_graphs = True
            around_the_compiler(self._compiled)

    def _compiled(self, number: int, code: Any, module: Any, compile: Callable[[], Any]) -> Any:
        self.graphs, line = number, f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}"
        place = describing.place()._replace(module=f"compiled graph {number} of {code.co_name}", line=line)
        graph = Graph(torch.fx.GraphModule(module, copy.deepcopy(module.graph)), place, number)
        with self.compiling(graph):
            compiled = compile()
        return lambda *args: self.call_graph(graph, compiled, args)

    def compiling(self, graph: Graph) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()


def leading_tensor(given: list[torch.Tensor]) -> torch.Tensor:
    """Returns the tensor whose device a call runs on. A call on a GPU may also take scalars on the CPU."""
    for x in given:
        if x.is_cuda:
            return x
    return given[0]


def running_node() -> Any:
    return torch._C._current_autograd_node()


def compiled_nodes(outputs: Any) -> list[Any]:
    """The autograd nodes that run a graph's compiled backward pass. DDP has a graph compiled in several parts."""
    found, left = [], [output.grad_fn for output in outputs if isinstance(output, torch.Tensor)]
    while left:
        node = left.pop()
        while node is not None and "CompiledFunction" not in node.name() and len(node.next_functions) == 1:
            node = node.next_functions[0][0]  # a view of its output
        if node is not None and "CompiledFunction" in node.name() and _PLACE not in node.metadata:
            node.metadata[_PLACE] = None
            found.append(node)
            left += [earlier for earlier, _ in node.next_functions]
    return found


def is_fake(tensor: torch.Tensor) -> bool:
    return tensor.is_meta or type(tensor).__name__ in ("FakeTensor", "FunctionalTensor")
