"""Follows a compiled graph through its forward and backward pass, and has both checked as they really ran."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ...described_calls import Description
from ...ops.base import Tensors
from .. import journal
from . import describing, graph_reference
from .comparing import NotChecked
from .graph_draws import Draw, Draws
from .graph_reference import Rerun
from .judging import Seen
from .judging_watcher import JudgingWatcher
from .ledger import Entry
from .watcher import Graph, compiled_nodes

MAX_SHAPES = 8  # of one dynamic graph that are checked


class GraphCalls:
    def __init__(self, checker: JudgingWatcher) -> None:
        self.checker = checker
        self._shapes = Counter[Graph]()
        self._changed: dict[Entry, set[str]] = {}  # the inputs that a graph overwrites
        self._random: dict[Entry, tuple[bytes, list[Draw]]] = {}  # what a graph drew at its first call, and from where
        self._replays = Counter[Graph]()  # its calls that ran as a CUDA graph

    def call(self, graph: Graph, compiled: Callable[..., Any], args: Any) -> Any:
        checker, given = self.checker, graph_reference.inputs_of(graph.module, args)
        like = next((x for x in given.values() if x.is_cuda), next(iter(given.values()), torch.empty(0)))
        if like.is_cuda and torch.cuda.is_current_stream_capturing():
            return compiled(*args)
        key = graph.number, describing.key_of(list(given.values()), [])
        entry, graph.calls = checker.ledger.entry(("graph", key)), graph.calls + 1
        if not entry.count:
            self._shapes[graph] += 1
            checker.journal.add(journal.Call(entry.number, self.described(graph) | {"id": entry.id}))
        before, has_room = dict(given), graph_reference.has_room(list(given.values()))
        with torch.no_grad():
            before |= {name: given[name].clone() for name in self._changed.get(entry, given) if has_room}
        rerun = Rerun(graph.module, args, given, before, self._check_eagerly, has_room)
        checker.journal.mark(journal.Running, entry.number, entry.count)
        draws, replays = Draws(like.device) if not entry.count or entry in self._random else None, checker.replays
        with checker.ledger.stopwatch.timing(entry.number, like), draws or contextlib.nullcontext():
            outputs = compiled(*args)
        if draws and checker.replays > replays and entry in self._random:
            draws.repeat(*self._random[entry])
            checker.unseen.update(["the replays of compiled graphs with random operators"] * (not draws.made))
        if draws and draws.made:
            rerun.draws = draws
            self._random.setdefault(entry, (draws.start, draws.made))
        self._replays[graph] += checker.replays > replays
        made = {f"output {n}": y for n, y in enumerate(outputs, 1) if isinstance(y, torch.Tensor)}
        if entry not in self._changed:
            self._changed[entry] = {name for name, x in given.items() if not graph_reference.is_same(x, before[name])}
            before |= {name: x for name, x in given.items() if name not in self._changed[entry]}
        self._judge(entry, graph, before, made | given, list(made.values()), rerun, None)
        if nodes := compiled_nodes(outputs):
            self._watch_backward(nodes, checker.ledger.entry(("graph backward", key)), graph, rerun, made, like)
        return outputs

    def _judge(
        self, entry: Entry, graph: Graph, inputs: Tensors, seen: Tensors, shown: Any, rerun: Rerun, incoming: Any
    ) -> None:
        def compare() -> Any:
            if self._shapes[graph] > MAX_SHAPES:
                raise NotChecked(f"compiled graphs after their first {MAX_SHAPES} shapes")
            return rerun.compare({name: x.detach() for name, x in seen.items()}, incoming)

        flowing = [*inputs.values(), *(incoming or {}).values()]
        describe, place = lambda: self.described(graph), lambda: graph.place
        call = Seen(entry, "the graph", flowing, shown, compare, describe, place, "finite")
        call.is_due, call.operators = self._replays[graph] in (1, 2), len(graph.module.graph.nodes)
        with self.checker.sparing_the_script(entry):
            self.checker.judge(call)

    def _watch_backward(
        self, nodes: list[Any], entry: Entry, graph: Graph, rerun: Rerun, made: Tensors, like: torch.Tensor
    ) -> None:
        checker, incoming, held, timer = self.checker, dict[str, Any](), [rerun], contextlib.ExitStack()
        for name, output in made.items():
            is_twin = next(other for other, y in made.items() if y is output) != name
            # The hook of a view's base gets that view's gradient too.
            if output.grad_fn is not None and not is_twin and not any(output._base is y for y in made.values()):
                output.register_hook(lambda gradient, name=name: incoming.update({name: gradient}))
        empty, count, ran = like.new_empty(0), len(nodes), list[int]()
        gradients, from_inside = Tensors(), Tensors()  # an output of one part of the graph may be read by the next
        if not entry.count:
            checker.journal.add(journal.Call(entry.number, self.described(graph) | {"id": entry.id}))

        def before(part: int, _: Any) -> None:
            if checker.step_aside():
                timer.callback(checker.step_back)
            checker.journal.mark(journal.Running, entry.number, entry.count)
            timer.enter_context(checker.ledger.stopwatch.timing(entry.number, empty, part))

        def after(part: int, ends: list[Any], computed: Any, _: Any) -> None:
            timer.close()
            ran.append(part)
            with checker.set_aside():
                for (name, output), gradient in zip(ends, computed) if held else ():
                    _add(gradients, name and f"the gradient of {name}", gradient, is_shared=count > 1)
                    _add(from_inside, output, gradient, is_shared=True)
                if len(ran) == count:
                    flowing = {name: x for name, x in incoming.items() if x is not None}
                    flowing |= {name: flowing[name] - x for name, x in from_inside.items() if name in flowing}
                    forward = held.pop()
                    if gradients and flowing:
                        self._judge(entry, graph, forward.before, gradients, [*gradients.values()], forward, flowing)
            for kept in (incoming, gradients, from_inside) if len(ran) >= count else ():
                kept.clear()
            checker.journal.mark(journal.Idle)

        for part, node in enumerate(nodes):
            ends = [(_name_at(edge, rerun.given), _name_at(edge, made)) for edge in node.next_functions]
            node.register_prehook(partial(before, part))
            node.register_hook(partial(after, part, ends))

    def _check_eagerly(self, run: Callable[[], Any]) -> None:
        """Checks the graph's operators one by one, for a fault that eager and compiled code share."""
        self.checker.is_counting = False
        try:
            with self.checker.watching():
                run()
        finally:
            self.checker.is_counting = True

    def described(self, graph: Graph) -> Description:
        name = file_name(graph.module)
        with open(os.path.join(self.checker.options["saved"], name), "wb") as file:
            file.write(graph.module.code.strip().encode() + b"\n")
        where = str(graph.place)
        return {"op": "graph", "where": where, "graph": name, "graph_number": graph.number, "graph_call": graph.calls}


def file_name(module: Any) -> str:
    """It is the same in every run of the program."""
    return f"graph-{hashlib.sha256(module.code.strip().encode()).hexdigest()[:12]}.py"


def _name_at(edge: tuple[Any, int], given: Tensors) -> str | None:
    node, number = edge
    for name, x in given.items() if node is not None else ():
        if getattr(node, "variable", None) is x or (x.grad_fn is node and x.output_nr == number):
            return name
    return None


def _add(totals: Tensors, name: str | None, gradient: torch.Tensor | None, is_shared: bool) -> None:
    """A gradient that is shared with the rest of the backward pass is copied, since that may change it in place."""
    if name and gradient is not None:
        totals[name] = totals[name] + gradient if name in totals else gradient.clone() if is_shared else gradient
