"""Checks the replay of a CUDA graph that a program captured, against the same calls made eagerly."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ...checking.comparison import Comparison, Witness
from ...checking.verdict import Verdict
from ...described_calls import Description
from ...operators import random_draws
from ...ops.base import Tensors
from .. import journal
from . import graph_reference, redrawing
from .comparing import TOO_LARGE, NotChecked, device_of
from .describing import Place
from .judging import Seen
from .judging_watcher import JudgingWatcher
from .ledger import Entry, is_power_of_two
from .tape import Memory, Tape
from .watcher import running_node

MEMORY_FACTOR = 8  # the free memory that a check needs, over that which the graph reads and leaves behind
_GRADIENT = "the accumulated .grad of input {}"


class CudaGraphs:
    def __init__(self, checker: JudgingWatcher) -> None:
        self.checker = checker
        self._tapes: weakref.WeakKeyDictionary[Any, tuple[Tape, Entry, Place]] = weakref.WeakKeyDictionary()
        self._tape: Tape | None = None  # of the capture that is under way
        self._nodes, self._captures = 0, 0

    def watch(self) -> None:
        def patch(name: str, own: Callable[..., None]) -> None:
            real = getattr(torch.cuda.CUDAGraph, name)
            setattr(torch.cuda.CUDAGraph, name, functools.wraps(real)(lambda *a, **k: own(real, *a, **k)))

        for name, own in (("capture_begin", self._begin), ("capture_end", self._end), ("replay", self._replay)):
            patch(name, own)

    @property
    def is_capturing(self) -> bool:
        return self._tape is not None and torch.cuda.is_current_stream_capturing()

    def record(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        assert self._tape
        self._require_no_other_kernels()
        result = self._tape.record(func, args, kwargs)
        self._nodes = _captured_nodes()
        return result

    def _require_no_other_kernels(self) -> None:
        if self._tape and self._nodes != _captured_nodes():
            self._tape.gap = "hold kernels other than torch's operators, as compiled code does"

    def _begin(self, real: Callable[..., None], graph: Any, *args: Any, **kwargs: Any) -> None:
        real(graph, *args, **kwargs)
        if self.checker.is_watching:  # torch.compile's own graphs are checked as compiled graphs
            self._tape, self._nodes, self._captures = Tape(), _captured_nodes(), self._captures + 1
            place = self.checker.place()._replace(module=f"the replay of CUDA graph {self._captures}, captured")
            self._tapes[graph] = self._tape, self.checker.ledger.entry(("CUDA graph", self._captures)), place

    def _end(self, real: Callable[..., None], graph: Any) -> None:
        self._require_no_other_kernels()
        self._tape = None
        real(graph)

    def _replay(self, real: Callable[..., None], graph: Any) -> None:
        checker = self.checker
        checker.replays += 1
        if graph not in self._tapes or checker.process.has_finished:
            return real(graph)
        (tape, entry, place), like, compare = self._tapes[graph], torch.empty(0, device="cuda"), None
        with checker.set_aside():
            with checker.sparing_the_script(entry), torch.no_grad():
                compare = self._prepared(tape, entry, like.device)
            with checker.ledger.stopwatch.timing(entry.number, like):
                real(graph)
            if compare is None:
                entry.count += 1
                return None
            described = Description(op="replay", name="CUDAGraph.replay", where=str(place))
            checker.journal.add(journal.Call(entry.number, described | {"id": entry.id}))
            with checker.sparing_the_script(entry):
                checker.judge(Seen(entry, "the replay", [], [], compare, lambda: described, lambda: place, is_due=True))
        return None

    def _prepared(self, tape: Tape, entry: Entry, device: torch.device) -> Callable[[], Verdict] | None:
        """Copies what a replay starts from, if it is due for a check, and returns that check."""
        at_risk = {name: x for name, x in _accumulated_gradients().items() if tape.writes(x)}
        is_due = is_power_of_two(entry.count + 1) or at_risk or self.checker.ledger.is_last_chance(entry)
        if entry.is_wrong or not is_due:
            return None
        inputs = tape.inputs()
        size = sum(x.nbytes() for x in inputs.values()) + sum(x.nbytes for x in tape.outputs().values())
        if tape.gap or size * MEMORY_FACTOR > device_of("cuda").memory():
            entry.missed = entry.missed and (f"CUDA graphs that {tape.gap}" if tape.gap else TOO_LARGE)
            return None
        torch.cuda.synchronize()
        before, state = {number: x.clone() for number, x in inputs.items()}, random_draws.state(device)
        gradients = {name: (x, x.clone()) for name, x in at_risk.items()}
        return functools.partial(self._compare, tape, before, gradients, state, device)

    def _compare(
        self, tape: Tape, before: Memory, gradients: dict[str, Any], state: bytes, device: torch.device
    ) -> Verdict:
        precision = graph_reference.precision_of(tape.dtypes, "cuda", has_convolution=True)

        def eagerly(copy: Callable[[torch.Tensor], torch.Tensor] = torch.clone) -> Tensors:
            with redrawing.drawing_from(state, device), torch._C._DisableAutocast():
                return tape.rerun(before, copy)

        def witnesses() -> Iterator[Witness]:
            yield Witness(eagerly())  # some kernels add in any order
            moved = graph_reference.moving(precision, "cuda")
            yield from (Witness(eagerly(moved)) for _ in range(graph_reference.MAX_DRAWS - 1))

        torch.cuda.synchronize()
        if not (seen := tape.outputs() | {name: now for name, (now, _) in gradients.items()}):
            raise NotChecked("CUDA graphs whose results the script does not hold")
        with self.checker.watching():  # which checks each of those calls
            eager = eagerly()
        exact = {name: x for name, x in eager.items() if name in seen} | {name: x for name, (_, x) in gradients.items()}
        return Verdict(Comparison(seen, precision, "tensor").add(exact, witnesses()).tallies, ["eager"])


def _accumulated_gradients() -> Tensors:
    """In a backward pass, the gradients that those of the running node will be added to. Eager leaves them alone."""
    edges = getattr(running_node(), "next_functions", ())
    found = (getattr(getattr(node, "variable", None), "grad", None) for node, _ in edges)
    return {_GRADIENT.format(number): x for number, x in enumerate(found, 1) if x is not None}


def _captured_nodes() -> int:
    """How many kernels and copies the current stream's capture holds so far."""
    driver, graph, count = _driver(), ctypes.c_void_p(), ctypes.c_size_t()
    stream, status = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream), ctypes.c_int()
    driver.cuStreamGetCaptureInfo_v2(stream, ctypes.byref(status), None, ctypes.byref(graph), None, None)
    if graph:  # not so after an error in the capture
        driver.cuGraphGetNodes(graph, None, ctypes.byref(count))
    return count.value


@functools.cache
def _driver() -> Any:
    return ctypes.CDLL("libcuda.so.1")
