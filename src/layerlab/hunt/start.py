"""Sets a hunt up: its stacks, seed, ops and lanes."""

import contextlib
from collections.abc import Sequence

from layerlab.hunt import ground, known, record
from layerlab.hunt.lanes import Lanes
from layerlab.hunt.options import HuntOptions
from layerlab.hunt.record import Hunt
from layerlab.hunt.search import Search, Watcher
from layerlab.hunt.steering import Steering
from layerlab.lab.bench import GPU_JOB_CORES, Bench
from layerlab.lab.own_errors import OwnErrors
from layerlab.runner import leases
from layerlab.runner.target import Target
from layerlab.stacks.model import Stack
from layerlab.util.errors import LabError

MAX_LANES = 8


def hunt(bench: Bench, stacks: Sequence[Stack], options: HuntOptions, watch: Watcher = lambda hunt: None) -> Hunt:
    """Returns and stores what was found, also on Ctrl-C."""
    listed = known.known_bugs(bench.folder)
    targets = []
    for stack in stacks:
        targets += bench.prepare([stack])
        if len(stacks) > 2:
            bench.release(stack.name)
    if len({target.machine.id for target in targets}) > 1:
        raise LabError("a hunt's stacks must all run on the GPU or all on the CPU. For the CPU, give --device cpu")
    earlier = record.stored(bench.folder)
    seed = max((one.seed + 1 for one in earlier), default=0) if options.seed is None else options.seed
    outcome = Hunt(
        run=bench.store.run,
        series=options.series,
        seed=seed,
        budget=options.budget,
        stacks={target.stack.name: target.probe.fingerprint for target in targets},
        refused=bench.refused,
        ops=list(options.ops),
        near=options.near_names,
    )
    if not targets:
        return outcome
    outcome.machine = machine = targets[0].machine
    alike = [one for one in earlier if (one.stacks, one.machine) == (outcome.stacks, machine) and options.seed is None]
    errors = OwnErrors()
    steering = Steering(
        ground.ops_to_draw(bench, targets, options.ops, options.near),
        seed,
        machine.device,
        may_chain=not options.ops,
        errors=errors,
        seen=(kernel for one in alike for kernel in one.kernels),
    )
    with contextlib.ExitStack() as held:
        count = options.lanes or _lane_count(targets[0])
        room = held.enter_context(bench.holding(targets)) if machine.gpu and count == 1 else None
        lanes = held.enter_context(contextlib.closing(Lanes.on_one_card(bench, room) if room else Lanes(bench, count)))
        return Search(bench, lanes, targets, steering, listed, outcome, errors, watch).run()


def _lane_count(target: Target) -> int:
    cores = len(leases.physical_cores())
    return (
        min(MAX_LANES, len(target.cards), max(1, cores // GPU_JOB_CORES))
        if target.machine.gpu
        else min(MAX_LANES, cores)
    )
