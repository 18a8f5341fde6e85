"""Checks a collective against what the ranks put in, which they pass to each other through their group's store."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections import Counter
from datetime import timedelta
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from ...checking.comparison import Comparison, Witness
from ...checking.reference import is_inexact, widened
from ...checking.rounding import Precision
from ...checking.verdict import Verdict
from ...described_calls import Description
from ...ops.base import Tensors
from . import describing, tensors
from .arguments import by_name
from .judging import Seen
from .judging_watcher import JudgingWatcher
from .ledger import is_power_of_two

MAX_ELEMENTS = 2**16  # that are compared of each rank's part. They are spread evenly over it
PATIENCE = timedelta(seconds=20)  # for the other ranks to reach the same collective
MAX_WAITS_IN_VAIN = 3  # after those, a group's other ranks are taken not to be watched
_SUM, _AVERAGE, _UNKNOWN = 0, 1, -1
_REDUCTIONS: dict[int, Any] = {_SUM: torch.add, _AVERAGE: torch.add, 2: torch.mul, 3: torch.minimum, 4: torch.maximum}
Parts = list[list[torch.Tensor]]  # of each tensor: a part for each rank, or the whole


class Pattern(NamedTuple):
    scatters: bool = False  # an input has a part for each rank
    gathers: bool = False  # an output has a part from each rank
    from_root: bool = False


_PATTERNS = {
    **dict.fromkeys(("allreduce_", "allreduce_coalesced_", "reduce_"), Pattern()),
    **dict.fromkeys(("allgather_", "_allgather_base_", "allgather_into_tensor_coalesced_"), Pattern(gathers=True)),
    **dict.fromkeys(("reduce_scatter_", "_reduce_scatter_base_", "reduce_scatter_tensor_coalesced_"), Pattern(True)),
    **dict.fromkeys(("alltoall_", "alltoall_base_"), Pattern(True, True)),
    "gather_": Pattern(gathers=True),
    "broadcast_": Pattern(from_root=True),
    "scatter_": Pattern(True, from_root=True),
}


class Collectives:
    def __init__(self, checker: JudgingWatcher) -> None:
        self.checker = checker
        self._counts = Counter[Any]()  # alike on all ranks, so that they choose the same calls
        self._waits_in_vain = Counter[str]()  # by group

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], like: torch.Tensor) -> Any:
        checker, name = self.checker, func.overloadpacket.__name__
        if name not in _PATTERNS or not hasattr(dist.ProcessGroup, "unbox"):
            if "barrier" not in name and name != "wait_tensor":
                checker.unseen.add(
                    "communication between processes" + " other than collectives" * (name not in _PATTERNS)
                )
            return func(*args, **kwargs)
        entry, exchange = checker.ledger.entry((name, describing.key_of(args[0], []))), None
        with checker.sparing_the_script(entry):
            exchange = self._post(Collective(name, by_name(func, args, kwargs)))
        with checker.ledger.stopwatch.timing(entry.number, like):
            result = func(*args, **kwargs)
        if exchange and self._waits_in_vain[exchange[0].group.group_name] < MAX_WAITS_IN_VAIN:
            with checker.sparing_the_script(entry):
                collective, key = exchange
                inputs = self._fetch(collective, key, result[-1] if isinstance(result, tuple) else result)
                described = Description(op=name, name=f"c10d.{name}", where=str(checker.place()))
                compare = functools.partial(collective.compare, inputs)
                checker.judge(Seen(entry, name, [], [], compare, lambda: described, checker.place, is_due=True))
        return result

    def _post(self, call: Collective) -> tuple[Collective, str] | None:
        """Shows this rank's inputs to the others if the call is due, and returns it with its key in the store."""
        sizes = [] if call.pattern.gathers or call.pattern.from_root else [part.numel() for part, *_ in call.outputs]
        kind = (call.group.group_name, call.name, call.dtype, *sizes)
        self._counts[kind] += 1
        is_postponed = call.group in dist.distributed_c10d._world.pg_coalesce_state
        is_due = self._counts[kind] <= 8 or is_power_of_two(self._counts[kind])
        if not is_due or is_postponed or not call.has_reference:
            return None
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT")
        key, me = f"layerlab/{describing.id_of((attempt, kind, self._counts[kind]))}", call.group.rank()
        for number, parts in enumerate(call.inputs):
            for place, part in enumerate(map(_sample, parts)):
                size = part.numel() * part.element_size()
                call.store.set(f"{key}/{me}/{number}/{place}", b"." + ctypes.string_at(part.data_ptr(), size))
        call.store.set(f"{key}/{me}", b".")
        return call, key

    def _fetch(self, call: Collective, key: str, work: Any) -> dict[str, list[bytes]]:
        """Returns the inputs of each output part. Waiting for the work cannot hang once every rank has come to it."""
        try:
            call.store.wait([f"{key}/{rank}" for rank in range(call.group.size())], PATIENCE)
        except RuntimeError:
            self._waits_in_vain[call.group.group_name] += 1
            self.checker.unseen.add("collectives that the ranks did not reach together")
            raise
        if work is not None and (work := dist.Work.unbox(work)) is not None:
            work.wait()
        return {name: [call.store.get(f"{key}/{source}")[1:] for source in of] for name, _, of in call.expected()}


def _reduction_of(boxed: Any) -> int:
    """Up to torch 2.9 the operator's argument cannot be read, so this reads the options that its caller passed."""
    if hasattr(boxed, "op"):
        return int(boxed.op())
    frame: Any = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == __name__.partition(".")[0]:
        frame = frame.f_back
    caller = frame.f_globals.get("__name__", "") if frame else "torch.autograd"  # a GPU's backward thread has none
    if caller.startswith("torch.autograd"):  # only DDP reduces from C++ there
        return _SUM
    options = frame.f_locals.get("opts") if caller == dist.distributed_c10d.__name__ else None
    return int(options.reduceOp.op) if options else _UNKNOWN


class Collective:
    def __init__(self, name: str, v: dict[str, Any]) -> None:
        self.name, self.pattern, self.root = name, _PATTERNS[name], v.get("root_rank")
        self.group = dist.ProcessGroup.unbox(v["process_group"])
        self.store = dist.distributed_c10d._get_process_group_store(self.group)
        self.reduction = _reduction_of(v["reduce_op"]) if "reduce_op" in v else None
        outputs, inputs = (v["tensors"],) * 2 if "tensors" in v else list(v.values())[:2]
        self.inputs = self._parts(inputs, self.pattern.scatters, v.get("input_split_sizes"))
        self.outputs = self._parts(outputs, self.pattern.gathers, v.get("output_split_sizes"))
        every = [part for parts in self.inputs + self.outputs for part in parts]
        self.dtype, is_dense = every[0].dtype, all(map(tensors.is_plain, every))
        is_alike = all(part.dtype == self.dtype for part in every)
        self.has_reference = is_dense and is_alike and self.reduction in (None, *_REDUCTIONS)

    def _parts(self, given: Any, has_parts: bool, sizes: list[int] | None) -> Parts:
        listed = [given] if isinstance(given, torch.Tensor) or self.name == "alltoall_" else given

        def split(x: Any) -> list[torch.Tensor]:
            if isinstance(x, list) or not has_parts:
                return x if has_parts else [x]
            return list(x.split(sizes) if sizes else x.reshape(-1).tensor_split(self.group.size()))

        return [parts for parts in map(split, listed) if parts]

    def expected(self) -> list[tuple[str, torch.Tensor, list[str]]]:
        """Each output part's name, the part, and the inputs that it is made of, as rank/tensor/part."""
        me, found = self.group.rank(), []
        for number, parts in enumerate([] if self.name == "reduce_" and me != self.root else self.outputs):
            for place, part in enumerate(parts):
                name = f"output {number + 1}" + f" from rank {place}" * self.pattern.gathers
                ranks = [self.root] if self.pattern.from_root else range(self.group.size())
                own = me if self.pattern.scatters else 0
                sources = [f"{rank}/{number}/{own}" for rank in ([place] if self.pattern.gathers else ranks)]
                found += [(name, part, sources)] if part.numel() else []
        return found

    def compare(self, sent: dict[str, list[bytes]]) -> Verdict:
        seen = {name: _sample(part) for name, part, _ in self.expected()}
        inputs = {name: [torch.frombuffer(bytearray(x), dtype=self.dtype) for x in sent[name]] for name in seen}

        def reduced(change: Any, order: int = 1) -> Tensors:
            combine = _REDUCTIONS[self.reduction or _SUM]
            totals = {name: functools.reduce(combine, map(change, parts[::order])) for name, parts in inputs.items()}
            return {n: x / self.group.size() for n, x in totals.items()} if self.reduction == _AVERAGE else totals

        rounds = self.reduction is not None and any(map(is_inexact, seen.values()))
        precision = Precision.of({self.dtype if rounds else torch.float64}, False)
        witnesses = (Witness(reduced(torch.clone, order)) for order in (1, -1) if rounds)
        return Verdict(Comparison(seen, precision, "row").add(reduced(widened), witnesses).tallies, ["float64"])


def _sample(part: torch.Tensor) -> torch.Tensor:
    flat, step = part.detach().reshape(-1), -(-part.numel() // MAX_ELEMENTS) | 1
    return flat[(len(flat) - 1) % step :: step].to("cpu", copy=True).contiguous()
