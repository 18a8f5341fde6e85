"""Numbers each distinct call of a script, and lets a subclass measure it."""

from __future__ import annotations

import contextlib
from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ...described_calls import Description
from ..inside.process import Process
from . import describing
from .attention_calls import AttentionCalls
from .watcher import Graph, Watcher, compiled_nodes


class Meter(Watcher):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.numbers, self.described = dict[Any, int](), list[Description]()
        self._attention = AttentionCalls()
        self._attention.watch()

    @abstractmethod
    def measuring(self, number: int, given: list[torch.Tensor]) -> contextlib.AbstractContextManager[list[Any]]:
        """Surrounds a call, whose result is appended to the list."""

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        return self.call_from(self.place(), func, args, kwargs, given)

    def call_from(self, place: describing.Place, func: Any, args: Any, kwargs: Any, given: list[torch.Tensor]) -> Any:
        attention, number = self._attention.running, self._attention.number_in_backward()
        if attention:
            number = self.number((attention.name, place.line), lambda: attention.describe(place))
        elif number is None:
            name = f"{func} {[list(x.shape) for x in given[:4] if not x.is_nested]}"
            number = self.number((name, place.line), lambda: describing.describe(func, (args, kwargs), place))
        with self.measuring(number, given) as results:
            results.append(func(*args, **kwargs))
        self.when_recorded(results[0], given, partial(self._attention.mark, number) if attention else None)
        return results[0]

    def call_graph(self, graph: Graph, compiled: Callable[..., Any], args: Any) -> Any:
        place, in_backward = graph.place, contextlib.ExitStack()
        like = next((x for x in args if getattr(x, "is_cuda", False)), torch.empty(0)).new_empty(0)
        forward, backward = (
            self.number((f"{place.module}{part}", place.line), lambda: {"op": "graph", "where": str(place)})
            for part in ("", ", backward")
        )
        with self.measuring(forward, [like]) as results:
            results.append(compiled(*args))

        def before(_: Any) -> None:
            if self.step_aside():
                in_backward.callback(self.step_back)
            in_backward.enter_context(self.measuring(backward, [like]))

        for node in compiled_nodes(results[0]):
            node.register_prehook(before)
            node.register_hook(lambda *_: in_backward.close())
        return results[0]

    def number(self, key: tuple[str, str], describe: Callable[[], Description]) -> int:
        """`key` is a call's name and its line."""
        if key not in self.numbers:
            self.numbers[key], described = len(self.described), Description(where="")
            with contextlib.suppress(RuntimeError):
                described = describe()
            self.described.append(described | {"call": key[0], "line": key[1]})
        return self.numbers[key]
