"""Chooses each traced run from what the ones before it showed."""

import shutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from layerlab.results.values import Agreement, Difference, ValueComparison
from layerlab.runner.tracing import Trace
from layerlab.util import units
from layerlab.verdicts.values import drift, overview, replays, sealing, sketches, traces
from layerlab.verdicts.values.noise import FACTOR, Noise
from layerlab.worker.tracing.records import LATE_CALLS, Mode, TraceOptions

MAX_DIFFERENCES = 12
PLAINLY_BEYOND = 100 * FACTOR  # times its noise: a second measurement of the noise could not explain such a difference
SKETCH_FAILED = "it failed on the old stack when it was run with dropout off and its operators in float64"
STAND_INS_FAILED = "the stacks draw other random numbers, and it failed on the old stack when it was given common ones"

Runner = Callable[[TraceOptions], Trace]
StandIns = dict[str, tuple[float, float]] | None


class _Undecided(Exception):
    pass


@dataclass
class Reference:
    """The old stack's side of a comparison. It keeps its runs, so that it can serve for several new stacks."""

    run: Runner
    recording: str  # an empty folder
    _traces: dict[tuple[Mode, int, bool], Trace] = field(default_factory=dict)

    def trace(self, mode: Mode, jitter: int = 0, stand_ins: StandIns = None) -> Trace:
        if (key := (mode, jitter, stand_ins is not None)) not in self._traces:
            more: dict[str, Any] = {"jitter": jitter, "in_float64": jitter > 1, "stand_ins": stand_ins}
            if mode in ("record", "sketch"):
                more["last_new_tick"] = _last_new_tick(self.trace("summarize"))
            if mode == "record":
                for path in Path(self.recording).iterdir():  # of a run that was interrupted
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            self._traces[key] = self.run(trace_options(mode, self.recording, **more))
        return self._traces[key]

    @property
    def runs(self) -> int:
        return sum(not trace.is_saved for trace in self._traces.values())


def compare_values(reference: Reference, run_new: Runner, against: str) -> ValueComparison:
    kind = _ComparingWithBaseline if reference.trace("summarize").is_saved else _Comparing
    comparing = kind(reference, run_new, ValueComparison(against=against, agreement="undecided"))
    try:
        comparing.found.agreement = comparing.decide()
    except _Undecided as why:
        comparing.found.reason = str(why)
    comparing.found.runs += reference.runs
    return comparing.found


class _Comparing:
    replay_failed = "it failed on the new stack when it was given the old stack's values"

    def __init__(self, reference: Reference, run_new: Runner, found: ValueComparison) -> None:
        self.reference, self.run_new, self.found = reference, run_new, found
        self.renames: dict[str, str] = {}
        self._noise = Noise([])

    def decide(self) -> Agreement:
        found = self.found
        old = _ended_well(self.reference.trace("summarize"), "its traced run failed on the old stack")
        new = self._aligned(old, _ended_well(self._run("summarize"), "its traced run failed on the new stack"))
        found.steps, found.renamed, found.losses = (
            old.steps,
            len(self.renames),
            (overview.losses(old), overview.losses(new)),
        )
        found.not_covered = overview.not_covered(new)
        self._count(old, new)
        if self._is_identical(old, new):
            _require(overview.why_unaligned(old, new))
            return "identical"
        recorded, replayed, judged = self._look_closely(old)
        differences, doubts = judged.differences, judged.doubts
        if differences and judged.lacks_weights:
            raise _Undecided(f"{judged.lacks_weights.module} has random weights that the old stack's model has not")
        if not differences or all(difference.is_repair for difference in differences):
            differences = [*differences, *self._newly_not_finite(old, new)]
        if not differences and not recorded.is_whole:
            differences, later_doubts = self._after_the_replay(old, new, bool(judged.random))
            doubts = doubts + later_doubts
        if differences:
            self._require_steady_length(differences[0], old, new, recorded, replayed)
            if (varying := self._noise.varying_input) and all(one.kind == "result" for one in differences):
                where = replays.describe(varying, 0, 0).where
                raise _Undecided(f"{differences[0].where} differs, but {where} varies on the old stack too")
            found.differences = _first_at_each_place(differences)
            return "changed"
        _ended_well(replayed, self.replay_failed)
        _require(overview.why_unaligned(recorded, replayed))
        if doubts:
            if (first := doubts[0]).kind == "shape":
                raise _Undecided(f"{first.where}, has other shapes from run to run on the old stack too")
            raise _Undecided(
                f"the noise could hide a change: {first.where}, in step {first.step}, differs by {first.size:.2g}, "
                f"and rounding alone moves it by {first.noise:.2g}"
            )
        if judged.random:
            found.reason = replays.describe(judged.random[0], 0, 0).where
            return "random"
        if recorded.is_whole and drift.are_far_apart(old, new):
            self._explain_by_drift(old, new)
        return "rounding"

    def _aligned(self, old: Trace, new: Trace) -> Trace:
        self.renames = traces.renames(old, new)
        return traces.renamed(new, self.renames)

    def _is_identical(self, old: Trace, new: Trace) -> bool:
        return all(traces.is_identical(*pair) for pair in traces.pairs(old, new))

    def _look_closely(self, summary: Trace) -> tuple[Trace, Trace, replays.Findings]:
        """Returns the recording, its replay on the new stack, and what differs.

        The noise is measured only if some value needs it, and a difference must show in a second replay.
        """
        failed = "the run that records its values failed on the old stack"
        recorded = _ended_well(self.reference.trace("record"), failed)
        replayed, jittered = self._run("replay"), list[Trace]()
        judged = replays.judge(recorded, replayed, noise := Noise([]))
        if judged.differences or judged.doubts:
            jittered.append(self._noise_run(1))
            judged = replays.judge(recorded, replayed, noise := Noise(jittered))
        if suspects := judged.differences or judged.doubts:
            if suspects[0].size < PLAINLY_BEYOND * suspects[0].noise:
                jittered.append(self._noise_run(2))
                judged = replays.judge(recorded, replayed, noise := Noise(jittered))
            if judged.differences or judged.doubts:
                self._confirm(recorded, judged, noise)
        self._note(recorded, replayed, judged, noise)
        return recorded, replayed, judged

    def _note(self, recorded: Trace, replayed: Trace, judged: replays.Findings, noise: Noise) -> None:
        found, self._noise = self.found, noise
        self._count(recorded, replayed)
        late = [point.step for point in recorded.points if not point.is_late]
        found.replayed_steps = None if recorded.is_whole else max(late, default=1) - 1
        computed = (d for d in judged.within_noise if d.kind != "result")  # a printed time may differ by any amount
        found.largest = max(computed, key=lambda d: (d.kind == "output", d.size), default=None)
        step = judged.differences[0].step if judged.differences else 1
        found.along_model = overview.along_model(recorded, replayed, noise, step)
        found.over_steps = overview.over_steps(recorded, replayed, noise)

    def _confirm(self, recorded: Trace, judged: replays.Findings, noise: Noise) -> None:
        """Replays without the kernels' own error, and without adopting the values that may only have another form.

        If a package has only moved work from one of its modules to the next, nothing differs then.
        """
        replayed = self._run("replay", in_float64=True, skipped=sorted(judged.regrouped))
        again = replays.judge(recorded, replayed, noise)
        if replayed.failure and not again.differences:
            raise _Undecided(f"the run that confirms a difference failed on the new stack: {replayed.failure}")
        seen = {difference.address for difference in [*again.differences, *again.doubts]}
        if again.differences or again.doubts:
            seen |= judged.regrouped
        elif judged.regrouped:
            self.found.not_covered.append(
                f"{units.count(len(judged.regrouped), 'value')} inside a model, of another form now"
            )
        judged.within_noise += [d for d in judged.differences if d.address not in seen | judged.regrouped]
        judged.differences = [difference for difference in judged.differences if difference.address in seen]
        # Nothing after a varying shape was judged, so that doubt stays whichever replay has it.
        varying = [doubt for doubt in [*judged.doubts, *again.doubts] if doubt.kind == "shape"]
        judged.doubts = varying or [doubt for doubt in judged.doubts if doubt.address in seen]

    def _newly_not_finite(self, old: Trace, new: Trace) -> list[Difference]:
        """This counts even where each step is right for its inputs, if it happens again."""
        if not (first := drift.first_not_finite(old, new)):
            return []
        if not drift.first_not_finite(old, traces.renamed(self._run("summarize"), self.renames)):
            raise _Undecided(f"in one of two runs on the new stack, {first.where} is no longer finite")
        return [first]

    def _require_steady_length(
        self, difference: Difference, old: Trace, new: Trace, recorded: Trace, replayed: Trace
    ) -> None:
        """A loop that a clock ends takes another number of steps in each run, which changes all that follows it."""
        shortest = min(trace.steps for trace in (old, new, recorded, replayed))
        if (old.steps, recorded.steps) == (new.steps, replayed.steps) or difference.step < shortest:
            return
        is_uneven = recorded.is_whole and not recorded.is_saved and recorded.steps != old.steps
        first, second = (old, recorded) if is_uneven else (new, self._run("summarize"))
        if first.steps != second.steps:
            raise _Undecided(f"two runs on one stack took {first.steps:,} and {second.steps:,} steps; give --steps")

    def _after_the_replay(self, old: Trace, new: Trace, is_random: bool) -> tuple[list[Difference], list[Difference]]:
        if is_random:
            self.found.not_covered.append("the later steps, apart from their learning rates and NaN")
            return drift.settings_that_differ(old, new), []
        return drift.judge(old, new, [self._noise_run(seed, "summarize") for seed in (1, 2)])

    def _explain_by_drift(self, old: Trace, new: Trace) -> None:
        """Rounding must account for how far the runs end up apart, or the cause lies in what a replay leaves out."""
        differences, doubts = self._after_the_replay(old, new, is_random=False)
        if first := next(iter(differences + doubts), None):
            raise _Undecided(f"{first.where} differs between two runs, but not when they are given the same values")

    def _noise_run(self, seed: int, mode: Mode = "replay") -> Trace:
        return _ended_well(self.reference.trace(mode, seed), "the run that measures its noise failed on the old stack")

    def _run(self, mode: Mode, **more: Any) -> Trace:
        self.found.runs += 1
        renames = {} if mode == "summarize" else self.renames
        return self.run_new(trace_options(mode, self.reference.recording, renames=renames, **more))

    def _count(self, old: Trace, new: Trace) -> None:
        self.found.counts, self.found.unaligned = overview.counts(old, new), len(overview.unaligned(old, new))


class _ComparingWithBaseline(_Comparing):
    """A baseline has no recording, so sketches of the two stacks' own runs take the place of a replay."""

    replay_failed = "it failed on the new stack when it was run with dropout off and its operators in float64"

    def _aligned(self, old: Trace, new: Trace) -> Trace:
        self._summary = new
        self.renames = traces.renames(old, sealing.sealed(new))
        return sealing.sealed(traces.renamed(new, self.renames), like=old)

    def _is_identical(self, old: Trace, new: Trace) -> bool:
        return sealing.has_same_salt(old, new) and super()._is_identical(old, new)

    def _look_closely(self, summary: Trace) -> tuple[Trace, Trace, replays.Findings]:
        """Takes the sketch with the stacks' own random numbers, unless those differ and that matters."""
        old, stand_ins = _ended_well(self.reference.trace("sketch"), SKETCH_FAILED), None
        judged = sketches.judge(old, new := self._sketch(old, None), has_stand_ins=False)
        other_draw = judged.other_draw
        if other_draw and (judged.findings.differences or judged.findings.doubts or judged.parted):
            stand_ins = sketches.scales_of_weights(old)
            old = _ended_well(self.reference.trace("sketch", stand_ins=stand_ins), STAND_INS_FAILED)
            judged = sketches.judge(old, new := self._sketch(old, stand_ins), has_stand_ins=True)
        local = self._local_noise() if judged.may_differ_locally else []
        if local:
            judged = sketches.judge(old, new, stand_ins is not None, local)
        found = judged.findings
        if found.differences:
            again = sketches.judge(old, self._sketch(old, stand_ins), stand_ins is not None, local).findings
            if found.differences[0].address not in {difference.address for difference in again.differences}:
                raise _Undecided(f"{found.differences[0].where} differs in only one of two runs on the new stack")
            self.found.not_covered.append("what is computed from the first difference")
        elif judged.parted:
            self.found.not_covered.append(f"what follows a near tie: {replays.describe(judged.parted, 0, 0).where}")
        if not found.differences and not sealing.has_same_salt(old, new):
            self.found.not_covered.append("the smallest tensors, and printed words and whole numbers")
        found.random[:0] = [other_draw] if other_draw and stand_ins is not None else []
        # Each stack reaches the size of a sketch at a value of its own.
        taken = [p for p in old.points if p.call < LATE_CALLS or new.is_whole or (p.address, p.call) in new.by_key]
        self._note(old := replace(old, points=taken), judged.replayed, found, judged.noise)
        return old, judged.replayed, found

    def _sketch(self, old: Trace, stand_ins: StandIns) -> Trace:
        last = _last_new_tick(self._summary)
        return sealing.sealed(self._run("sketch", stand_ins=stand_ins, last_new_tick=last), like=old)

    def _local_noise(self) -> list[Trace]:
        """The old stack is gone, so the new one shows what rounding does to a value that has exact inputs."""

        def run(options: TraceOptions) -> Trace:
            if options["mode"] == "summarize":
                return self._summary
            self.found.runs += 1
            return self.run_new(options | {"renames": self.renames})

        new, failed = (
            Reference(run, self.reference.recording),
            "the run that measures its noise failed on the new stack",
        )
        return [_ended_well(new.trace(*wanted), failed) for wanted in (("record", 0), ("replay", 1), ("replay", 2))][1:]


def trace_options(mode: Mode, recording: str, **more: Any) -> TraceOptions:
    usual: Any = {"jitter": 0, "in_float64": False, "renames": {}, "skipped": [], "last_new_tick": 0}
    usual |= {"capture": None, "stand_ins": None}
    return TraceOptions(mode=mode, recording=recording, **usual | more)  # type: ignore[typeddict-item]


def _last_new_tick(summary: Trace) -> int:
    return max((point.tick for point in summary.points if not point.call), default=0)


def _ended_well(trace: Trace, otherwise: str) -> Trace:
    _require(trace.failure and f"{otherwise}: {trace.failure}")
    return trace


def _require(failure: str | None) -> None:
    if failure:
        raise _Undecided(failure)


def _first_at_each_place(differences: Iterable[Difference]) -> list[Difference]:
    found: dict[tuple[str, str, bool], Difference] = {}
    for difference in differences:
        found.setdefault((difference.module, difference.line, difference.is_repair), difference)
    return list(found.values())[:MAX_DIFFERENCES]
