"""Chooses which cases to draw next: those of the ops that lately reached new kernels, for the time they took.

Time is estimated from a case's shapes, so that a seed gives the same cases however fast the machine is that day.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from random import Random

from layerlab.cases.layers.case import LayerCase
from layerlab.cases.random.generator import Generator
from layerlab.cases.random.work import work
from layerlab.lab.own_errors import OwnErrors
from layerlab.results.records import Result
from layerlab.worker.protocol import HARMLESS, Device

BATCH_SECONDS: dict[Device, float] = {"cpu": 1.0, "cuda": 2.0}  # a batch pays for starting one worker
SECONDS_PER_CASE: dict[Device, float] = {"cpu": 0.01, "cuda": 0.02}
SECONDS_PER_WORK: dict[Device, float] = {"cpu": 1e-7, "cuda": 1e-9}
RESTART_SECONDS: dict[Device, float] = {"cpu": 0.1, "cuda": 1.0}
BUILD_SECONDS = 0.3  # of a TensorRT engine, or of cuDNN's plan for attention
COMPILE_SECONDS = 20.0
# An op that proves this many times slower than estimated, and has taken this long, is priced by the clock.
MISJUDGED, MISJUDGED_SECONDS = 8, 3.0

MEMORY = 0.85  # the share of an op's running averages that one more case leaves standing
LEAST_GAIN = 0.3  # even an op that shows nothing new keeps some time, since most bugs lie in kernels already seen
VARIED_SHARE = 0.4
MAX_KEPT = 40  # cases to vary, for each op
DRAWING = "drawing a case"
_ONEDNN_KERNEL = re.compile(r"exec,cpu,(\w+,[^,]+,\w+)")


@dataclass
class Op:
    """An op on one backend, and what its cases have given."""

    generator: Generator
    name: str
    weight: float
    given: list[LayerCase] = field(default_factory=list)  # the user's cases. If there are any, only variants are drawn
    kept: list[LayerCase] = field(default_factory=list)  # the cases that reached a new kernel
    gain: float = 1.0  # the share of its recent cases that did
    valid: float = 1.0  # the share of them that ran
    seconds: float = 0.0  # estimated, for one of them
    estimated: float = 0.0  # seconds in all
    measured: float = 0.0

    @property
    def slowness(self) -> float:
        """1, or a coarse factor by which the estimates were too low."""
        is_misjudged = self.measured > max(MISJUDGED_SECONDS, MISJUDGED * self.estimated)
        return MISJUDGED ** round(math.log(self.measured / self.estimated, MISJUDGED)) if is_misjudged else 1


Batch = list[tuple[Op, LayerCase]]


class Steering:
    def __init__(
        self, ops: Sequence[Op], seed: int, device: Device, may_chain: bool, errors: OwnErrors, seen: Iterable[str] = ()
    ) -> None:
        """`seen` are the kernels that earlier hunts reached."""
        self.ops, self.device, self.may_chain, self.errors = ops, device, may_chain, errors
        self.rng, self.compiling_rng = Random(f"cases {seed}"), Random(f"compiled cases {seed}")
        self._seen = set(seen)
        for op in ops:
            op.seconds = self._estimate(op, op.given[0]) if op.given else 2 * SECONDS_PER_CASE[device]
            op.seconds += BUILD_SECONDS * (op.generator.backend == "tensorrt" and not op.given)

    def batch(self) -> Batch:
        batch, seconds = Batch(), 0.0
        for op in self.rng.choices(self.ops, [self._chance(op) for op in self.ops], k=400):
            if seconds >= BATCH_SECONDS[self.device]:
                break
            with self.errors.guard(DRAWING):
                if case := self._case(op, self.rng):
                    seconds += self._estimate(op, case) * op.slowness
                    batch.append((op, case))
        return batch

    def compiled(self) -> Batch:
        """One compiled case. These are a sequence of their own, which nothing steers."""
        rng, ops = self.compiling_rng, [op for op in self.ops if op.generator.backend == "torch"]
        for op in rng.choices(ops, [op.weight for op in ops], k=20) if ops else ():
            with self.errors.guard(DRAWING):
                plain = rng.choice(op.given) if op.given else op.generator.draw(rng, op.name, may_chain=False)
                if plain and (case := op.generator.compiled(rng, plain, self.may_chain)):
                    return [(op, case)]
        return []

    def learn(self, op: Op, case: LayerCase, result: Result) -> None:
        """`result` is the newest stack's."""
        kernels = kernels_of(case, result)
        is_new, has_failed = bool(kernels - self._seen), result.status not in HARMLESS
        self._seen |= kernels
        if is_new and not has_failed:  # the variants of a failure would only show its bug again
            op.kept = [*op.kept[1 - MAX_KEPT :], case]
        seconds = self._estimate(op, case) + RESTART_SECONDS[self.device] * has_failed
        seconds += BUILD_SECONDS * (result.backend == "cudnn" and "sdpa" in case.ops)
        seconds += (result.time_limit or 0) * (result.status == "timeout")
        op.estimated += seconds
        op.measured += sum(result.seconds.values())
        op.gain = MEMORY * op.gain + (1 - MEMORY) * is_new
        op.valid = MEMORY * op.valid + (1 - MEMORY) * has_run(result)
        op.seconds = MEMORY * op.seconds + (1 - MEMORY) * seconds

    def _chance(self, op: Op) -> float:
        """Dividing by the seconds gives each op a share of the time, and not of the cases."""
        return op.weight * (op.gain + LEAST_GAIN * max(op.valid, 0.05)) / (op.seconds * op.slowness)

    def _case(self, op: Op, rng: Random) -> LayerCase | None:
        is_varied = op.kept and rng.random() < VARIED_SHARE
        if is_varied or op.given:
            return op.generator.vary(rng, rng.choice(op.kept if is_varied else op.given), self.may_chain)
        return op.generator.draw(rng, op.name, self.may_chain)

    def _estimate(self, op: Op, case: LayerCase) -> float:
        building = COMPILE_SECONDS if case.setting("compile") else BUILD_SECONDS * (op.generator.backend == "tensorrt")
        return SECONDS_PER_CASE[self.device] + SECONDS_PER_WORK[self.device] * work(case) + building


def has_run(result: Result) -> bool:
    return result.only_built or result.status not in ("skipped", "unsupported", "invalid")


def kernels_of(case: LayerCase, result: Result) -> set[str]:
    """On a CPU, a kernel is an operator in one dtype, or an implementation that oneDNN says it ran."""
    tactics = result.build.tactics if result.build else []
    if result.machine.gpu:
        return {*result.kernels, *tactics}
    dtype = case.setting("dtype")
    kernels = {f"{kernel} {dtype}" for kernel in (*result.kernels, *_ONEDNN_KERNEL.findall(result.log))}
    return kernels | set(tactics)
