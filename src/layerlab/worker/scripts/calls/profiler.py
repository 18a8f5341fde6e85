"""Times each distinct call of a script, and the time between calls, to show where a slowdown lies."""

from __future__ import annotations

import bisect
import contextlib
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from ...protocol import DATA_LOADER, SAMPLED
from ..inside.process import Process
from ..journal import CallTimes
from ..step_times import warm_up_steps
from . import describing
from .meter import Meter
from .sampler import Sampler
from .stopwatch import Key, Stopwatch
from .watcher import Graph, leading_tensor

MIN_SHARE = 0.002  # calls with less of the time are added up as one


class _Totals(Stopwatch):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[tuple[int, int], float] = defaultdict(float)  # by a call's number and `Steps.count`

    def _add(self, key: Key, seconds: float) -> None:
        self.seconds[key[0], key[2]] += seconds


class Profiler(Meter):
    def __init__(self, process: Process) -> None:
        super().__init__(process)
        self.totals, self._idle_since = _Totals(), self._now()
        self._loading: describing.Place | None = None
        self._time_data_loaders()
        self._sampler = Sampler(lambda: process.steps.count)

    def call(self, func: Any, args: Any, kwargs: dict[str, Any], given: list[torch.Tensor]) -> Any:
        arrived, place = self._now(), self.place()
        self._add_gap(arrived, place)
        result = self.call_from(place, func, args, kwargs, given)
        self._idle_since = self._now()
        return result

    def call_graph(self, graph: Graph, compiled: Callable[..., Any], args: Any) -> Any:
        self._add_gap(self._now(), graph.place)
        return super().call_graph(graph, compiled, args)

    @contextlib.contextmanager
    def measuring(self, number: int, given: list[torch.Tensor]) -> Iterator[list[Any]]:
        with self.totals.timing(number, leading_tensor(given), self.process.steps.count):
            yield []
        self._idle_since = self._now()

    def finish(self) -> None:
        """Writes each call's mean time in a step or, for a script without steps, its total."""
        self.totals.totals()
        for (site, count), seconds in self._sampler.stop().items():
            number = self.number(("", SAMPLED.join(["", *site])), lambda: {"where": ""})
            self.totals.seconds[number, count] += seconds
        source = self.process.steps.chosen()
        ends = [count for _, _, count in source.ends] if source else []
        steps: dict[int, Counter[int]] = defaultdict(Counter)
        for (number, count), seconds in self.totals.seconds.items():
            steps[number][bisect.bisect_right(ends, count)] += seconds  # type: ignore[assignment]
        wanted = range(1 + warm_up_steps(source.step_times()), len(ends)) if source else [0]
        self._join_changing_shapes(steps, wanted)
        times = {number: statistics.fmean(by_step[step] for step in wanted) for number, by_step in steps.items()}
        least = MIN_SHARE * sum(times.values())
        rows = [self.described[number] | {"seconds": seconds} for number, seconds in times.items() if seconds > least]
        small = sum(seconds for number, seconds in times.items() if seconds <= least and self.described[number]["call"])
        self.journal.add(CallTimes([*rows, {"call": "other calls", "line": "", "where": "", "seconds": small}]))

    def _join_changing_shapes(self, steps: dict[int, Counter[int]], wanted: Sequence[int]) -> None:
        """A call whose shapes change from step to step counts as one, or no shape would be large enough to name."""
        first: dict[tuple[str, str], int] = {}
        for (name, line), number in self.numbers.items():
            if name and number in steps and 0 < 2 * sum(step in steps[number] for step in wanted) <= len(wanted):
                kept = first.setdefault((name.partition(" [")[0], line), number)
                steps[kept].update(steps.pop(number) if number != kept else {})

    def _time_data_loaders(self) -> None:
        """The wait for a batch is told apart from the other time between calls."""
        batches = torch.utils.data.dataloader._BaseDataLoaderIter
        real_next, loading = batches.__next__, describing.Place(DATA_LOADER, DATA_LOADER, "")

        def next_batch(iterator: Any) -> Any:
            self._add_gap(self._now(), self.place())
            self._idle_since, self._loading = self._now(), loading
            try:
                return real_next(iterator)
            finally:
                self._add_gap(self._now(), loading)
                self._idle_since, self._loading = self._now(), None

        batches.__next__ = next_batch

    def _add_gap(self, arrived: float, place: describing.Place) -> None:
        """The time since the last call has the name "", and the place of the call that ends it."""
        place = self._loading or place
        number = self.number(("", place.line), lambda: {"where": str(place)})
        self.totals.seconds[number, self.process.steps.count] += arrived - self._idle_since

    def _now(self) -> float:
        return time.perf_counter() - self.process.imports.seconds
