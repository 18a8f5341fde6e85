"""The workflow's steps, and which of them the store says are still to do.

Snakemake treats a step as done if its marker file exists under build/steps. But the store decides what is done, so the
marker of a step that has work again is removed before Snakemake plans its jobs.
"""

import math
from functools import cached_property
from pathlib import Path

from layerlab.cases.interface import Case, ProgramCase
from layerlab.lab import confirming, screening
from layerlab.lab.bench import GPU_JOB_CORES, Bench
from layerlab.results.store import Store
from layerlab.runner import gpus, machine
from layerlab.stacks.build import build
from layerlab.util.errors import LabError, suggest
from layerlab.util.folder import Folder
from layerlab.workflow import hunting
from layerlab.workflow.config import Series, on_cluster, read_config

STACK_MARKER = "build/steps/stacks/{stack}.done"
SHARD_MARKER = "build/steps/series/{series}/shard-{shard}.done"
HUNT_MARKER = "build/steps/series/{series}/hunt-{seed}.done"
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
        """The number of visible GPUs of the same kind as the first. Results of different kinds are never compared."""
        return len(machine.cards(machine.describe(next(iter(gpus.visible()), None))))

    def stack_markers(self) -> list[str]:
        return [STACK_MARKER.format(stack=stack.slug) for series in self.series.values() for stack in series.stacks]

    def shard_markers(self, name: str) -> list[str]:
        return [SHARD_MARKER.format(series=name, shard=n) for n in range(len(self._shards(self.series[name])))]

    def hunt_markers(self, name: str) -> list[str]:
        return [HUNT_MARKER.format(series=name, seed=seed) for seed in range(self.series[name].seeds)]

    def gpus_wanted(self, name: str) -> int:
        series = self.series[name]
        has_gpu = series.when != "no_gpu" and (on_cluster() or self.gpu_count > 0)
        return int(has_gpu and series.options.device != "cpu")

    def threads_wanted(self, name: str) -> int:
        """The threads to request from Snakemake. A cluster job must request a GPU's cores; a local job leases them."""
        least = GPU_JOB_CORES if on_cluster() and self.gpus_wanted(name) else 1
        least *= (self.series[name].options.workers or 1) if on_cluster() else 1
        return max([least, *(case.setting("threads") for case in self.series[name].cases)])

    def prepare_stack(self, slug: str) -> None:
        uses = [(series, stack) for series in self.series.values() for stack in series.stacks if stack.slug == slug]
        for series, stack in uses:
            with Bench(self.folder, series.options, self.store).for_cases([]) as bench, bench.guard(stack):
                if on_cluster():  # only build here: the nodes probe the stack on their own hardware
                    build(stack, self.folder)
                else:
                    bench.prepare([stack])

    def run_shard(self, name: str, shard: int, watch: screening.Watcher) -> None:
        series = self.named(name)
        with Bench(self.folder, series.options, self.store).for_cases(series.cases) as bench:
            shards = self._shards(series)
            screening.screen(bench, cases := shards[shard], bench.prepare(series.stacks), watch=watch)
            # Confirming here spares importing everything again, but layers wait until the series' other jobs have
            # ended. On a cluster they cannot, since the next job may get another kind of node.
            if (len(shards) > 1 or series.seeds) and not on_cluster():
                cases = [case for case in cases if isinstance(case, ProgramCase)]
            confirming.confirm(bench, cases, series.stacks, watch=watch)

    def confirm(self, name: str, watch: screening.Watcher) -> None:
        series = self.named(name)
        with Bench(self.folder, series.options, self.store).for_cases(series.cases) as bench:
            screening.screen(bench, series.hunted, bench.prepare(series.stacks), watch=watch)
            confirming.confirm(bench, series.cases, series.stacks, watch=watch)

    def remove_stale_markers(self) -> bool:
        """Removes the markers of the steps that have work to do, and returns whether there was any."""
        stale = [marker for series in self.series.values() for marker in self._stale(series)]
        for marker in stale:
            Path(self.folder.root, marker).unlink(missing_ok=True)
        return bool(stale)

    def _stale(self, series: Series) -> list[str]:
        """The markers of the steps that have work to do, and of the steps after them.

        The later ones are needed because Snakemake does not remake the input of an output that exists. On a cluster all
        markers are stale: only a node can tell whether its hardware has results.
        """
        bench = Bench(self.folder, series.options, self.store)
        unknown = [STACK_MARKER.format(stack=s.slug) for s in series.stacks if on_cluster() or not bench.recall(s)]
        shards = [
            marker
            for marker, cases in zip(self.shard_markers(series.name), self._shards(series), strict=True)
            if unknown or any(screening.missing(bench, cases, target) for target in bench.targets.values())
        ]
        hunts = [
            marker
            for seed, marker in enumerate(self.hunt_markers(series.name))
            if unknown or not hunting.is_done(bench, series, seed)
        ]
        lacks_hunted = any(screening.missing(bench, series.hunted, target) for target in bench.targets.values())
        if shards or hunts or lacks_hunted or confirming.wanted(bench, series.cases, series.stacks):
            return [
                *unknown,
                *shards,
                *hunts,
                *(step.format(series=series.name) for step in (CONFIRM_MARKER, TRIAGE_MARKER)),
            ]
        return []

    def named(self, name: str) -> Series:
        if name not in self.series:
            raise LabError(f"no series '{name}' runs on this machine. {suggest(name, self.series)}")
        return self.series[name]

    def _shards(self, series: Series) -> list[list[Case]]:
        """Splits the cases into the same number of shards for each of this host's GPUs.

        Cases are assigned round-robin, because neighbours in a suite take about as long as each other.
        """
        cards = self.gpu_count if self.gpus_wanted(series.name) and not on_cluster() else 1
        listed = series.cases[: len(series.cases) - len(series.hunted)]  # a hunt may add cases while shards run
        count = min(len(listed), cards * math.ceil(len(listed) / (cards * series.shard_size)))
        return [listed[start::count] for start in range(count)]
