"""Sets a hunt up: its stacks, seed, ops and workers."""

import contextlib
from collections.abc import Sequence

from layerlab.hunt import known, op_selection, record
from layerlab.hunt.jobs import Jobs
from layerlab.hunt.options import HuntOptions
from layerlab.hunt.record import Hunt
from layerlab.hunt.search import Search, Watcher
from layerlab.hunt.steering import Steering
from layerlab.lab.bench import DEFAULT_MAX_WORKERS, GPU_JOB_CORES, Bench
from layerlab.lab.own_errors import OwnErrors
from layerlab.runner import leases
from layerlab.runner.target import Target
from layerlab.stacks.model import Stack
from layerlab.util.errors import LabError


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
    seed = max((past.seed + 1 for past in earlier), default=0) if options.seed is None else options.seed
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
    on_same_stacks = [past for past in earlier if (past.stacks, past.machine) == (outcome.stacks, machine)]
    errors = OwnErrors()
    steering = Steering(
        op_selection.ops_to_draw(bench, targets, options.ops, options.near),
        seed,
        machine.device,
        may_chain=not options.ops,
        errors=errors,
        seen=[kernel for past in on_same_stacks for kernel in past.kernels] if options.seed is None else [],
    )
    with contextlib.ExitStack() as reservation:
        slots, shares_gpu = options.devices or _device_count(targets[0]), False
        if machine.gpu and slots == 1:  # a case spends most of its time on the host, so several can share one GPU
            reservation.enter_context(bench.reserve_for_jobs(targets))
            slots = max(1, bench.pool.capacity.slots())
            shares_gpu = slots > 1
        return Search(bench, Jobs(bench, slots, shares_gpu), targets, steering, listed, outcome, errors, watch).run()


def _device_count(target: Target) -> int:
    """How many jobs can run at once if each leases a core, or a GPU and its cores, for every trial."""
    cores = len(leases.physical_cores())
    count = min(len(target.cards), max(1, cores // GPU_JOB_CORES)) if target.machine.gpu else cores
    return min(DEFAULT_MAX_WORKERS, count)
