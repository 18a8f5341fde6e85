"""Takes one case through the stages of a triage. If stopped early, it returns what it has found so far."""

import contextlib
import logging
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from layerlab.cases.interface import Case, ProgramCase, ShrinkableCase
from layerlab.cases.text import parse_case
from layerlab.cases.typed import Mistake
from layerlab.cases.variants import Remedy
from layerlab.lab.bench import Bench
from layerlab.lab.own_errors import OwnErrors
from layerlab.runner.obstacles import lacks_memory
from layerlab.stacks.model import Stack
from layerlab.triage import outcome
from layerlab.triage.blame import experiments
from layerlab.triage.budget import DEFAULT_SECONDS, Budget, OutOfTime
from layerlab.triage.bugs import Bug, Failure, MetricRegression, is_good
from layerlab.triage.bundle import proving, repro
from layerlab.triage.bundle.repro import Subject
from layerlab.triage.bundle.writer import Bundle
from layerlab.triage.outcome import Outcome
from layerlab.triage.shrink.shrinker import Shrinker, Step
from layerlab.triage.trials import Trials
from layerlab.triage.versions.survey import Survey, SurveyOptions
from layerlab.triage.workarounds import errata
from layerlab.triage.workarounds.search import Workarounds
from layerlab.util.errors import StackError
from layerlab.verdicts.findings import failure_text

log = logging.getLogger(__name__)

MAX_NEIGHBOURS = 3  # cases next to the minimal one that are checked in full, to find one that passes


@dataclass(frozen=True, kw_only=True)
class TriageOptions(SurveyOptions):
    budget: float = DEFAULT_SECONDS


class Triage:
    survey_kind: type[Survey] = Survey

    def __init__(self, bench: Bench, case: Case, stacks: Sequence[Stack], options: TriageOptions) -> None:
        self.bench, self.case, self.stacks, self.options = bench, case, stacks, options
        self.budget, self.errors = Budget(options.budget), OwnErrors()
        self.survey = self.survey_kind(Trials(bench, self.budget), case, stacks, options)
        self.outcome = Outcome(
            case=case.text, case_id=case.id, metric=options.metric or "status", budget=options.budget
        )
        self.outcome.asked_for = options.preferred
        name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{case.ops[0]}-{secrets.token_hex(2)}"
        self.path = bench.folder.results / "triage" / name

    def run(self) -> Outcome:
        with self._catch_internal_errors("looking for the bug"):
            if bug := self._find():
                self._explain(bug, self.survey)
            else:
                self._blame(self._why_no_bug())
        self.outcome.left += self.errors.cases
        outcome.save(self.outcome, self.path.with_name(f"{self.path.name}.triage.json"))
        return self.outcome

    def _explain(self, bug: Bug, survey: Survey) -> None:
        minimal = bug.case
        verdict = experiments.Verdict("unknown", "The experiments that assign blame were not finished.")
        with self._stage("blame", "assigning blame", share=0.5):
            verdict = self._assign(bug, survey)
        self._blame(verdict)
        if verdict.blame not in ("install", "hardware") and isinstance(bug.case, ShrinkableCase):
            with self._catch_internal_errors("shrinking"):
                minimal, step = self._shrink(bug)
                self._blame(experiments.with_boundary(verdict, bug, minimal, step) if step else verdict)
        self._work_around(bug, minimal, survey)
        with self._catch_internal_errors("writing the bundle"):
            self._bundle(bug, minimal)

    def _assign(self, bug: Bug, survey: Survey) -> experiments.Verdict:
        return experiments.assign(bug, survey.edges())

    def _worth_trying(self, remedies: list[Remedy]) -> list[Remedy]:
        return remedies

    def _catch_internal_errors(self, doing: str) -> contextlib.AbstractContextManager[None]:
        return self.errors.guard(doing, self.case, self.bench)

    @contextlib.contextmanager
    def _stage(self, name: str, doing: str, share: float = 1.0) -> Iterator[None]:
        """Runs one stage within its share of the budget.

        If the stage is cut short, the outcome records why and the next stage starts. After Ctrl-C, every later stage
        stops at its first trial.
        """
        start = time.monotonic()
        if self.budget.left > 0:
            log.info("%s...", doing.capitalize())
        try:
            with self._catch_internal_errors(doing), self.budget.share(share):
                yield
        except KeyboardInterrupt:
            self.outcome.interrupted = True
            self.budget.end_now()
            self.outcome.left.append(f"{doing}: interrupted")
        except OutOfTime:
            self.outcome.left.append(f"{doing}: {'interrupted' if self.outcome.interrupted else 'out of time'}")
        except StackError as error:
            self.outcome.left.append(f"{doing}: {error}")
        self.outcome.seconds[name] = round(self.outcome.seconds.get(name, 0) + time.monotonic() - start, 1)

    def _find(self) -> Bug | None:
        survey, found = self.survey, self.outcome
        with self._stage("versions", "looking for the bug", share=0.7):
            survey.explore()
        if survey.may_have_regressed:
            with self._stage("versions", "comparing time and memory", share=0.5):
                survey.find_time_or_memory_bug()
        if survey.bug() and len(self.stacks) > 1:
            with self._stage("versions", "narrowing the versions", share=0.6):
                survey.narrow()
        found.versions, found.notes = survey.table(), survey.notes
        if bug := survey.bug():
            found.ranges = survey.ranges()
            found.symptom, found.machine = bug.symptom, bug.bad.machine
            found.bad, found.good = bug.bad.stack.name, bug.good.stack.name if bug.good else None
            found.metric = bug.metric.name if isinstance(bug, MetricRegression) else "status"
            if isinstance(bug, Failure):
                found.failure_rate, found.signatures = bug.rate, bug.signatures
        return bug

    def _why_no_bug(self) -> experiments.Verdict:
        states, refused = self.survey.states, self.bench.refused
        if broken_rule := next(
            (run for runs in self.survey.runs.values() for run in runs if run.status == "invalid"), None
        ):
            return experiments.Verdict("config", f"{broken_rule.message}.")
        if "good" in states and not any(run.status == "pass" for runs in self.survey.runs.values() for run in runs):
            return experiments.Verdict("unknown", "Every build passed, but no engine could be run and checked here.")
        if "good" in states:
            return self._blame_for_passes()
        for target in self.bench.targets.values():
            if reason := lacks_memory(self.case, target.machine, target.cards):
                return experiments.Verdict("memory", f"The case was not run: {reason}.")
        broken = [stack.name for stack in self.stacks if stack.name in refused and not stack.pinned]
        if broken:
            return experiments.Verdict("install", f"{broken[0]} cannot run any case: {refused[broken[0]]}.")
        return experiments.Verdict("unknown", "The case could not be run and checked on any stack.")

    def _blame_for_passes(self) -> experiments.Verdict:
        states = self.survey.states
        runs = sum(len(self.survey.runs[index]) for index, state in enumerate(states) if state == "good")
        evidence = f"The case passed all {runs} runs, on {states.count('good')} of {len(states)} stacks"
        evidence += "." if states.count("good") == 1 else ", and no regression in time or memory was confirmed."
        lost = [side.stack for side in self.bench.case_series(self.case, self.stacks).sides if side.is_lost]
        evidence += f" It has no checked result on {', '.join(lost)}." if lost else ""
        is_open = self.outcome.left or self.errors.cases or lost
        return experiments.Verdict("unknown" if is_open else "not_reproduced", evidence)

    def _blame(self, verdict: experiments.Verdict) -> None:
        found = self.outcome
        found.blame, found.evidence, found.suspects = verdict.blame, verdict.evidence, verdict.suspects
        found.library = verdict.suspects[0] if len(verdict.suspects) == 1 and verdict.blame != "unknown" else None

    def _shrink(self, bug: Bug) -> tuple[Case, Step | None]:
        shrinker, found, step = Shrinker(bug, errors=self.errors), self.outcome, None
        earlier = self._earlier_minimal()
        if isinstance(bug, Failure) and bug.case.ops == ("onnx",):
            shrinker.best, earlier = self._reduce(bug, shrinker.best, earlier), None
        start = shrinker.best
        with self._stage("shrink", "shrinking", share=0.6):
            if earlier:
                shrinker.resume_from(earlier)
            shrinker.run()
            if any(bug.holds(change.case) for change in shrinker.steps()[:1]):
                shrinker.run_again_alone()
            steps = shrinker.steps()
            found.matters = [change.what for change in steps]
            passing = (near for near in steps[:MAX_NEIGHBOURS] if is_good(bug.trials.run(near.case, bug.bad), bug.seen))
            step = next(passing, None)
            found.neighbour = step.case.text if step else None
            if isinstance(bug, Failure) and bug.rate:
                found.minimal_rate = bug.rate_of(shrinker.best)
        found.minimal, found.not_needed = shrinker.best.text, shrinker.best.dropped_from(start)
        return shrinker.best, step

    def _reduce(self, bug: Bug, smallest: ShrinkableCase, earlier: Case | None) -> ShrinkableCase:
        from layerlab.triage.shrink.reducer import Reducer

        self.path.mkdir(parents=True, exist_ok=True)
        with self._stage("reduce", "removing nodes", share=0.8), tempfile.TemporaryDirectory(dir=self.path) as scratch:
            reducer = Reducer(bug, Path(scratch), self.errors)
            try:
                reducer.run(earlier if earlier and earlier.ops == bug.case.ops else None)
            finally:
                smallest, self.outcome.reduction = reducer.keep_in(self.path)
            if layer := reducer.as_layer():
                return layer
        return smallest

    def _earlier_minimal(self) -> ShrinkableCase | None:
        """The minimal case that the last triage of this case reached, if that triage did not finish."""
        stored = (earlier for earlier in reversed(outcome.stored(self.bench.folder)) if earlier.case_id == self.case.id)
        last = next((earlier for earlier in stored if earlier.minimal), None)
        if last and last.minimal and last.left and last.followed == self.outcome.followed:
            with contextlib.suppress(Mistake):
                case = parse_case(last.minimal)
                return case if isinstance(case, ShrinkableCase) and not case.problem else None
        return None

    def _work_around(self, bug: Bug, minimal: Case, survey: Survey) -> None:
        good = {target: survey.first_run(target) for _, target in survey.edges()}
        with self._catch_internal_errors("trying workarounds"):
            workarounds = Workarounds(bug, minimal, good, self.outcome, self.errors)
            workarounds.waiting = self._worth_trying(workarounds.waiting)
            with self._stage("workarounds", "trying workarounds", share=0.8):
                workarounds.try_all()
            if workarounds.waiting and self.outcome.left:
                self.outcome.left[-1] += f"; not tried: {', '.join(remedy.change for remedy in workarounds.waiting)}"

    def _bundle(self, bug: Bug, minimal: Case) -> None:
        targets = {role: target for role, target in (("bad", bug.bad), ("good", bug.good)) if target}
        bundle, subject = Bundle(self.path, self.bench.folder, targets, minimal, self.case), _subject(bug, minimal)
        bundle.write_script(repro.short(subject) or repro.whole(subject))
        wants_log = bool(bug.bad.machine.gpu) and not isinstance(minimal, ProgramCase)
        with self._stage("bundle", "running repro.py"):
            if wants_log and isinstance(bug, Failure):  # a timed repro.py must have the host to itself
                errata.start_importing(bug)
            self._prove(bug, subject, bundle)
            if wants_log and (api_log := errata.api_log(bug, minimal)):
                bundle.write_log(api_log)
        self.outcome.hide_private_text()
        if not any(proof.is_plain_torch for proof in self.outcome.proofs):
            bundle.add_graphs(self.outcome.culprits)
        self.outcome.notes += bundle.private_notes()
        bundle.write_report(self.outcome, subject)
        self.outcome.bundle = str(self.path)

    def _prove(self, bug: Bug, subject: Subject, bundle: Bundle) -> None:
        self.outcome.proofs = proving.prove(bug, subject, self.path, bundle.write_script)


def _subject(bug: Bug, minimal: Case) -> Subject:
    seen = bug.evidence.get(minimal, bug.seen)
    if isinstance(bug, MetricRegression):
        change = bug.changes.get(minimal, bug.change)
        return Subject(minimal, seen, bug.in_words(change), metric=bug.metric, limit=change.new / change.ratio**0.5)
    wrong = bug.same_wrong_values(minimal, seen) if isinstance(bug, Failure) and seen.wrong else None
    return Subject(minimal, seen, failure_text(seen) if seen.failed else bug.symptom, wrong)
