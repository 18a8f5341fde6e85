"""Runs a program in every way that a later comparison may need, while its stack is still there, and saves that."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from layerlab.cases.interface import Case, ProgramCase
from layerlab.lab.baselines import file, sources, yardstick
from layerlab.lab.baselines.file import Baseline
from layerlab.lab.baselines.stack import this_host
from layerlab.lab.bench import Bench
from layerlab.lab.screening import Watcher
from layerlab.lab.values.comparing import SKETCH_FAILED, Reference, Runner, trace_options
from layerlab.results.history import CONCLUSIVE_RUNS, History
from layerlab.results.records import Purpose, Result
from layerlab.runner.target import Target
from layerlab.runner.tracing import Trace
from layerlab.stacks import launch
from layerlab.stacks.loaded import Probe
from layerlab.stacks.model import Stack
from layerlab.util import units
from layerlab.util.errors import LabError
from layerlab.util.folder import Folder
from layerlab.util.private_paths import scrubbed
from layerlab.verdicts.baselines import ROUNDS
from layerlab.verdicts.findings import CONFIRMING_REPEATS
from layerlab.verdicts.values import overview, sealing, sketches
from layerlab.worker.tracing.records import Mode, Point, TraceOptions

log = logging.getLogger(__name__)

FAILED = "the program failed"
JITTERS = (1, 2)
RUNS = ROUNDS + 3 + 2 * len(JITTERS)  # after the screening, as a rule


@dataclass(frozen=True)
class Saved:
    sentence: str
    is_whole: bool = False  # it was saved, and with all that can be known of the program


class Destination:
    """The file that a baseline is to be saved in."""

    def __init__(self, folder: Folder, name: str, cases: Sequence[Case], stacks: Sequence[Stack]) -> None:
        """Raises LabError if none could be saved, so that this is known before anything is run."""
        if len(cases) != 1 or not isinstance(cases[0], ProgramCase):
            raise LabError("a baseline holds one program, so name one script, notebook or command", "--save-baseline")
        if len(stacks) != 1:
            raise LabError(f"a baseline holds one stack, not {len(stacks)}", "--save-baseline")
        if not name or "\0" in name:
            raise LabError("expected the name of a file", "--save-baseline")
        self.name, self.path, self.case, self.stack = name, folder.path(name), cases[0], stacks[0]
        self._require_free()
        parent = next(parent for parent in self.path.resolve().parents if os.path.exists(parent))
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise LabError("cannot save the baseline: its folder cannot be written to", name)

    def save(self, bench: Bench, watch: Watcher) -> Saved:
        """The program must have been screened. An earlier baseline is replaced only by a whole one."""
        case, stack, has_earlier = self.case, self.stack, file.is_baseline(self.path)
        history = bench.case_series(case, [stack]).sides[0].history
        if history is None or not history.runs:
            return Saved(f"No baseline was saved, since the program did not run on {stack.name}.")
        if has_earlier and history.failures and not (history.result.reached_its_end and self._earlier_failed()):
            return self._kept(FAILED)
        saving, traces = _Saving(bench, case, bench.targets[stack.name], watch), dict[str, Trace]()
        with bench.reserve([saving.target], [case]), bench.guard(stack):
            history = saving.with_later_runs(history)
            traces = saved_traces(saving.trace) if all(run.reached_its_end for run in history.runs) else {}
        if why := bench.refused.get(stack.name) or bench.lost.get((case.id, stack.name)):
            return Saved(f"No baseline was saved: {why}.")
        if (lack := _lack(traces)) and has_earlier:
            return self._kept(lack)
        self._require_free()
        file.write(saving.baseline(history, traces), self.path)
        saved = f"Saved the baseline {self.name} ({units.size(self.path.stat().st_size)})"
        if lack:
            return Saved(f"{saved}, but its values cannot be compared, since {lack}.")
        if failure := next((trace.failure for trace in traces.values() if trace.failure), None):
            log.warning("A comparison with this baseline may end undecided, since one of its runs failed: %s", failure)
        return Saved(f"{saved}. After the upgrade, give it to `layerlab compare` in place of the old stack.", True)

    def _earlier_failed(self) -> bool:
        """A stack may have a wrong call or a failing test for good, and must then be able to renew its baseline."""
        try:
            return any(result.failed for result in file.read(self.path, self.name).results)
        except LabError:
            return False

    def _kept(self, why: str) -> Saved:
        return Saved(
            f"The earlier baseline {self.name} is kept, since {why}. To save this run, delete that file first."
        )

    def _require_free(self) -> None:
        if os.path.lexists(self.path) and not file.is_baseline(self.path):
            raise LabError(
                "this exists and is not a baseline, so it is not overwritten. Choose another name", self.name
            )


def saved_traces(run: Runner) -> dict[str, Trace]:
    """The sealed traces of a baseline, by their names in the file."""
    reference, found = Reference(run, ""), dict[str, Trace]()

    def keep(trace: Trace, mode: Mode, **options: Any) -> Trace:
        return found.setdefault(file.name_of(trace_options(mode, "", **options)), trace)

    summary = keep(sealing.sealed(reference.trace("summarize")), "summarize")
    if summary.failure:
        return found
    for seed in JITTERS:
        jittered = sealing.sealed(reference.trace("summarize", seed), like=summary)
        public = [point for point in jittered.points if point.is_public and point.kind != "weights"]
        keep(replace(jittered, points=public), "summarize", jitter=seed)
    sketch = reference.trace("sketch")
    noise = [] if sketch.failure else [reference.trace("sketch", seed) for seed in JITTERS]
    failure = next((trace.failure for trace in (sketch, *noise) if trace.failure), None)
    sketch = keep(Trace(failure=failure) if failure else sealing.sealed(sketches.with_noise(sketch, noise)), "sketch")
    if any(point.kind == "draw" for point in sketch.points):
        stand_ins = sketches.scales_of_weights(sketch)
        common = sealing.sealed(reference.trace("sketch", stand_ins=stand_ins))
        keep(sketches.with_noise_of(common, sketch), "sketch", stand_ins=stand_ins)
    return found


class _Saving:
    def __init__(self, bench: Bench, case: ProgramCase, target: Target, watch: Watcher) -> None:
        self.bench, self.case, self.target, self.watch, self.done = bench, case, target, watch, 0
        secrets = [*case.secrets, *launch.secrets(target.stack).values()]
        self.scrubbed: Callable[..., Any] = partial(
            scrubbed, own=[*case.folders, bench.folder.root.absolute()], secrets=secrets
        )

    def with_later_runs(self, history: History) -> History:
        """Adds the timed runs, and as many repeats as any later change of its status needs to be confirmed."""
        later = [result for result in history.later if result.purpose == "repeat"]
        for _ in range(ROUNDS if history.result.reached_its_end else 0):
            timed = list(yardstick.around(self._measure("round")))
            # A run that is not checked confirms a pass, but cannot show a wrong call again.
            later += [run if history.failures else run.model_copy(update={"purpose": "repeat"}) for run in timed]
        while len((history := History(history.screen, later)).repeats) < (
            CONCLUSIVE_RUNS - 1 if history.is_flaky else CONFIRMING_REPEATS
        ) and (repeated := list(self._measure("repeat"))):
            later += repeated
        return history

    def trace(self, options: TraceOptions) -> Trace:
        self._advance()
        return self.bench.fresh_worker(self.target).trace(self.case, options)

    def baseline(self, history: History, traces: dict[str, Trace]) -> Baseline:
        probe, program = self.target.probe, history.screen.program
        kept = self.scrubbed(probe.model_dump(include={"versions", "packages"}))
        nowhere: dict[str, Any] = {"libraries": {}, "prefix": "$BASELINE", "torch_folder": "", "import_path": []}
        public = Probe(**kept, **nowhere, sealed_fingerprint=probe.fingerprint)
        not_users = [self.bench.folder.build.absolute(), Path(probe.prefix, "lib"), Path(probe.prefix, "bin")]
        return Baseline(
            program=sources.text_of(self.case),
            sources=sources.digests(self.case, program.sources if program else (), not_users),
            host=this_host(),
            probe=public,
            results=[self._public(result) for result in (history.screen, *history.later)],
            traces={name: file.packed(self._without_secrets(trace)) for name, trace in traces.items()},
        )

    def _without_secrets(self, trace: Trace) -> Trace:
        """A module may keep a secret of the program's arguments or variables in an attribute."""

        def public(point: Point) -> Point:
            kept = {
                name: text
                for name, text in point.attributes.items()
                if not text.isidentifier() or self.scrubbed(text) == text
            }
            return point._replace(attributes=kept)

        return replace(trace, points=list(map(public, trace.points)), failure=self.scrubbed(trace.failure))

    def _public(self, result: Result) -> Result:
        fields = result.model_dump(mode="json", exclude={"libraries", "warnings", "card"})
        fields.update(stack="", case=sources.text_of(self.case))
        if result.program:
            fields["program"] |= {"log_file": None, "sources": {}}
        return Result.model_validate(self.scrubbed(fields))

    def _measure(self, purpose: Purpose) -> Iterator[Result]:
        self._advance()
        return self.bench.fresh_worker(self.target).measure([self.case], purpose)

    def _advance(self) -> None:
        self.watch("saving the baseline", min(self.done, RUNS - 1), RUNS)
        self.done += 1


def _lack(traces: dict[str, Trace]) -> str | None:
    """Why no later run's values could be compared with these."""
    if not traces:
        return FAILED
    summary, sketch = traces["summarize"], traces.get("sketch", Trace())
    if summary.failure:
        return f"its traced run failed: {summary.failure}"
    return overview.why_unaligned(summary, summary) or (sketch.failure and f"{SKETCH_FAILED}: {sketch.failure}")
