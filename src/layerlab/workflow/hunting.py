"""The workflow's hunts: one job for each seed of a series' `hunt:`."""

from dataclasses import replace

from layerlab.hunt import search, start
from layerlab.hunt.record import Hunt
from layerlab.lab.bench import Bench
from layerlab.workflow.config import Series


def is_done(bench: Bench, series: Series, seed: int) -> bool:
    """Whether a stored hunt with this seed ran to its end on the stacks as they are now. They must be prepared."""
    assert series.hunt
    targets = [bench.targets[stack.name] for stack in series.stacks if stack.name in bench.targets]
    stacks = {target.stack.name: target.probe.fingerprint for target in targets}

    def is_alike(hunt: Hunt) -> bool:
        assert series.hunt
        asked = seed, stacks, list(series.hunt.ops), series.hunt.near_names
        return (hunt.seed, hunt.stacks, hunt.ops, hunt.near) == asked and hunt.budget >= series.hunt.budget

    return not targets or any(h.is_finished and h.machine == targets[0].machine and is_alike(h) for h in series.hunts)


def run(bench: Bench, series: Series, seed: int, watch: search.Watcher) -> None:
    assert series.hunt
    bench.prepare(series.stacks)
    options = replace(series.hunt, seed=seed, devices=1)  # Snakemake runs the seeds side by side
    if not is_done(bench, series, seed) and start.hunt(bench, series.stacks, options, watch).interrupted:
        raise KeyboardInterrupt
