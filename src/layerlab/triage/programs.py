"""The stages of a triage as they go for a program, and the choice between the two kinds of triage."""

import logging
import shutil
from collections.abc import Sequence
from itertools import takewhile

from layerlab.cases.interface import Case, ProgramCase
from layerlab.cases.variants import Remedy
from layerlab.lab.bench import Bench
from layerlab.results.program import Program
from layerlab.stacks import swaps
from layerlab.stacks.model import Stack
from layerlab.triage import locating, outcome
from layerlab.triage.blame import experiments, packages
from layerlab.triage.bugs import Bug, Failure, MetricRegression
from layerlab.triage.bundle import one_call, proving
from layerlab.triage.bundle.repro import Subject
from layerlab.triage.bundle.writer import Bundle
from layerlab.triage.outcome import Cost, Outcome, PackageTrial, Workaround
from layerlab.triage.packages import wording as package_wording
from layerlab.triage.packages.bisection import COMPUTING, PackageBisection
from layerlab.triage.shrink import graphs
from layerlab.triage.stages import Triage, TriageOptions
from layerlab.triage.value_change import ValueChange
from layerlab.triage.versions.survey import Survey
from layerlab.triage.versions.values import ProgramSurvey
from layerlab.triage.workarounds.other_version import whole_stack
from layerlab.triage.workarounds.search import Workarounds
from layerlab.util.folder import INPUTS_FOLDER
from layerlab.verdicts import shortfalls

log = logging.getLogger(__name__)

_ON_SCRIPT = {True: ["it cures the script too"], False: ["it does NOT cure the script"], None: []}


def triage(bench: Bench, case: Case, stacks: Sequence[Stack], options: TriageOptions | None = None) -> Outcome:
    """Triages a case, and stores the outcome under results/triage. Ctrl-C ends it early, with `interrupted` set."""
    if case.problem:
        return Outcome(case=case.text, case_id=case.id, blame="config", evidence=f"{case.problem.message}.")
    kind = ProgramTriage if isinstance(case, ProgramCase) else Triage
    return kind(bench, case, stacks, options or TriageOptions()).run()


class ProgramTriage(Triage):
    """Triages the call of a program that is at fault, if that call shows the bug alone, or else the whole program."""

    case: ProgramCase
    survey: ProgramSurvey
    survey_kind = ProgramSurvey
    _whole_bug: Bug  # as the program shows it
    _bisection: PackageBisection | None = None
    _graph: graphs.GraphReducer | None = None

    def run(self) -> Outcome:
        log.info("The script will be run many times. To make each run shorter, give --steps.")
        with self.survey.cleanup:
            return super().run()

    def _explain(self, bug: Bug, survey: Survey) -> None:
        found, self._whole_bug = self.outcome, bug
        if isinstance(bug, ValueChange):
            found.metric, found.first_difference = "values", bug.difference
        found.changed_packages = list(map(str, packages.changed(bug, survey.edges())))
        self._bisect_packages(bug)
        if found.packages and not any(COMPUTING.fullmatch(package.name) for package in found.packages):
            return self._explain_by_packages(bug)
        with self._stage("locate", "looking for the call at fault", share=0.5):
            found.culprits, found.place = locating.locate(bug)
            if (of_call := locating.follow(bug, found.culprits, survey)) and (bug_of_call := of_call.bug()):
                bug, survey, found.followed = bug_of_call, of_call, bug_of_call.case.text
        if not found.followed and (culprit := next(filter(graphs.can_shrink, found.culprits[:1]), None)):
            self._graph = graphs.GraphReducer(bug, culprit, found, self.path)
            with self._stage("shrink", "shrinking the compiled graph", share=0.75):
                self._graph.run()
        return super()._explain(bug, survey)

    def _assign(self, bug: Bug, survey: Survey) -> experiments.Verdict:
        return (self._graph and self._graph.verdict()) or super()._assign(bug, survey)

    def _worth_trying(self, remedies: list[Remedy]) -> list[Remedy]:
        return self._graph.remedies(remedies) if self._graph else remedies

    def _bisect_packages(self, bug: Bug) -> None:
        """Between the two stacks where the bug began."""
        survey = self.survey
        edges = [(good, bad) for bad, good in survey.edges() if survey.index_of(good) < survey.index_of(bad)]
        pair = next((pair for pair in edges if survey.index_of(pair[1]) <= survey.index_of(bug.bad)), None)
        if pair and swaps.can_be_mixed(pair[1].stack, pair[1].probe):
            runs = {target: survey.first_run(target).program or Program() for target in pair}
            with self._stage("packages", "bisecting the packages", share=0.7):
                self._bisection = PackageBisection(bug, runs, self.outcome, self._earlier_trials())
                self._bisection.run()

    def _earlier_trials(self) -> list[PackageTrial]:
        """The trials of the last triages of this program, if none of them finished."""
        stored = [earlier for earlier in outcome.stored(self.bench.folder) if earlier.case_id == self.case.id]
        unfinished = takewhile(lambda earlier: earlier.left, reversed(stored))
        return [trial for earlier in unfinished for trial in earlier.package_trials]

    def _explain_by_packages(self, bug: Bug) -> None:
        """No setting of torch is tried against the bug of another package."""
        self._blame(experiments.Verdict("unknown", ""))
        if isinstance(bug, MetricRegression):
            with self._stage("locate", "looking for where the change lies", share=0.5):
                self.outcome.culprits, self.outcome.place = locating.locate(bug)
        seen, good = bug.seen, bug.good and self.survey.first_run(bug.good)
        self.outcome.baseline = Cost.of(good if good and not seen.timing else seen)
        pin = self._offer_pin()
        if pin and self._bisection and not isinstance(bug, ValueChange):
            pin.notes = ["its values were not compared with the good stack's"]
            with self._stage("workarounds", "comparing the values under the pin", share=0.7):
                pin.notes = self._bisection.notes_on_values()
        with self._catch_internal_errors("writing the bundle"):
            self._bundle(bug, bug.case)

    def _offer_pin(self) -> Workaround | None:
        if not (self._bisection and self.outcome.packages):
            return None
        self.outcome.workarounds.insert(0, pin := self._bisection.as_workaround())
        if self.outcome.followed:  # the other workarounds' costs are those of one call
            pin.cost, pin.cures_script, pin.notes = Cost(stack=pin.cost.stack), True, list(_ON_SCRIPT[True])
        return pin

    def _blame(self, verdict: experiments.Verdict) -> None:
        """The packages are to blame unless an experiment has found something more exact within them."""
        found, names = self.outcome, [package.name for package in self.outcome.packages]
        if verdict.blame == "unknown" and names:
            verdict = experiments.Verdict("library", package_wording.evidence(found), names)
        elif verdict.blame == "unknown" and self._bisection and self._bisection.why_none:
            verdict = self._bisection.verdict_without_a_package()
        super()._blame(verdict)
        if verdict.blame == "library" and len(names) == 1:
            found.library = found.library or names[0]

    def _work_around(self, bug: Bug, minimal: Case, survey: Survey) -> None:
        if self.outcome.followed:
            with self._stage("workarounds", "trying workarounds on the script", share=0.5):
                Workarounds(self._whole_bug, self.case, {}, self.outcome, self.errors).try_on_the_script()
        super()._work_around(bug, minimal, survey)
        found = self.outcome.workarounds
        versions = [workaround for workaround in found if workaround.kind == "version"]
        found[:] = [workaround for workaround in found if workaround.kind != "version"]
        with self._stage("workarounds", "comparing the values on the stacks without the bug", share=0.7):
            for workaround in reversed(versions):
                if self.survey.keeps_the_values(target := self.bench.targets[workaround.change]):
                    workaround.line = whole_stack(target)
                    found.insert(0, workaround)
        self._offer_pin()

    def _prove(self, bug: Bug, subject: Subject, bundle: Bundle) -> None:
        if self._graph and self._graph.repro:
            bundle.write_script(self._graph.repro)
            self.outcome.proofs = self._graph.proofs
        elif not subject.seen.reached_its_end or (subject.seen.only_tests_failed and isinstance(bug, Failure)):
            super()._prove(bug, subject, bundle)
        elif not (isinstance(bug, ValueChange) and self._prove_one_call(bug, bundle)):
            self.outcome.notes.append("The script ends normally, so repro.py alone does not show the bug.")

    def _prove_one_call(self, bug: ValueChange, bundle: Bundle) -> bool:
        """A call of torch that differs on its own, with no other package's code in it, puts the blame on torch."""
        if (captured := one_call.capture(bug, self.path)) is None:
            return False
        proofs = proving.prove_with_sign(bug, captured.script, self.path)
        if not all(proof.as_expected for proof in proofs):
            shutil.rmtree(self.path / INPUTS_FOLDER)
            return False
        bundle.write_script(captured.script)
        self.outcome.proofs = proofs
        is_open = self.outcome.blame == "unknown" or self.outcome.library == "torch"
        if captured.is_torchs and is_open and self.outcome.suspects[:1] == ["torch"]:
            evidence = f"{captured.name} alone gives other values for the same arguments."
            self._blame(experiments.Verdict("library", evidence, ["torch"]))
        return True

    def _bundle(self, bug: Bug, minimal: Case) -> None:
        if self.outcome.followed:
            with self._stage("workarounds", "trying the workarounds on the script", share=0.7):
                for workaround in (tried for tried in self.outcome.workarounds if tried.kind != "pin"):
                    if workaround.cures_script is None:
                        workaround.cures_script = locating.prove(workaround, self.case, self._whole_bug, self.survey)
                    workaround.notes += _ON_SCRIPT[workaround.cures_script]
        super()._bundle(bug, minimal)

    def _blame_for_passes(self) -> experiments.Verdict:
        """A program's passes may show too little, as when few of its calls were checked."""
        verdict, series = super()._blame_for_passes(), self.bench.case_series(self.case, self.stacks)
        unclear = [finding for finding in series.findings if (finding.verdict, finding.metric) == ("unclear", "status")]
        doubts = [finding.reason for finding in unclear]
        doubts += filter(None, [self.survey.doubt])
        doubts += filter(None, (shortfalls.of_side(self.case, side, None) for side in series.ran))
        if doubt := next(filter(None, doubts), None):
            return experiments.Verdict("unknown", f"{verdict.evidence} But {doubt.rstrip('.')}.")
        return verdict
