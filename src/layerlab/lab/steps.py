"""The workflow's steps, and which of them the store says are still to do.

Snakemake knows a step by its marker under build/steps. The store is the truth, so the marker of a
step that has work again is removed before Snakemake looks.
"""

from functools import cached_property
from pathlib import Path

from layerlab.cases.case import Case
from layerlab.errors import LabError, suggest
from layerlab.folder import Folder
from layerlab.lab import confirming, screening
from layerlab.lab.bench import Bench
from layerlab.lab.config import Series, read_config
from layerlab.results.store import Store
from layerlab.runner import gpus

CASES_PER_SHARD = 500  # a shard pays for importing torch once on each stack

STACK_MARKER = "build/steps/stacks/{stack}.done"
SHARD_MARKER = "build/steps/series/{series}/shard-{shard}.done"
CONFIRM_MARKER = "build/steps/series/{series}/confirmed.done"
TRIAGE_MARKER = "build/steps/series/{series}/triaged.done"


class Steps:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.configured = read_config(folder)
        self.series = {series.name: series for series in self.configured if series.runs_here}

    @cached_property
    def store(self) -> Store:
        return Store(self.folder.results)

    @property
    def gpu_count(self) -> int:
        return len(gpus.visible())

    def stack_markers(self) -> list[str]:
        return [STACK_MARKER.format(stack=stack.slug) for series in self.series.values() for stack in series.stacks]

    def shard_markers(self, name: str) -> list[str]:
        return [SHARD_MARKER.format(series=name, shard=n) for n in range(len(_shards(self.series[name])))]

    def gpus_wanted(self, name: str) -> int:
        return int(self.gpu_count > 0 and self.series[name].options.device != "cpu")

    def threads_wanted(self, name: str) -> int:
        return max(case.setting("threads") for case in self.series[name].cases)

    def prepare_stack(self, slug: str) -> None:
        for series in self.series.values():
            with Bench(self.folder, series.options, self.store) as bench:
                bench.prepare([stack for stack in series.stacks if stack.slug == slug])

    def run_shard(self, name: str, shard: int, watch: screening.Watcher) -> None:
        series = self.named(name)
        with Bench(self.folder, series.options, self.store) as bench:
            screening.screen(bench, _shards(series)[shard], bench.prepare(series.stacks), watch=watch)

    def confirm(self, name: str, watch: screening.Watcher) -> None:
        series = self.named(name)
        with Bench(self.folder, series.options, self.store) as bench:
            bench.prepare(series.stacks)
            confirming.confirm(bench, series.cases, series.stacks, watch=watch)

    def remove_stale_markers(self) -> bool:
        """Says whether any step has work."""
        stale = [marker for series in self.series.values() for marker in self._stale(series)]
        for marker in stale:
            Path(self.folder.root, marker).unlink(missing_ok=True)
        return bool(stale)

    def _stale(self, series: Series) -> list[str]:
        """With the steps that follow, since Snakemake does not remake the input of an output that exists."""
        bench = Bench(self.folder, series.options, self.store)
        unknown = [STACK_MARKER.format(stack=stack.slug) for stack in series.stacks if not bench.recall(stack)]
        shards = [
            marker
            for marker, cases in zip(self.shard_markers(series.name), _shards(series), strict=True)
            if unknown or any(screening.missing(bench, cases, target) for target in bench.targets.values())
        ]
        if shards or confirming.wanted(bench, series.cases, series.stacks):
            return [*unknown, *shards, *(step.format(series=series.name) for step in (CONFIRM_MARKER, TRIAGE_MARKER))]
        return []

    def named(self, name: str) -> Series:
        if name not in self.series:
            raise LabError(f"no series '{name}' runs on this machine. {suggest(name, self.series)}")
        return self.series[name]


def _shards(series: Series) -> list[list[Case]]:
    return [series.cases[start : start + CASES_PER_SHARD] for start in range(0, len(series.cases), CASES_PER_SHARD)]
