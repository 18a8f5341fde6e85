"""The stages of a triage as they go for a program, and the choice between the two kinds of triage."""

import logging
import shutil
from collections.abc import Sequence

from layerlab.cases.interface import Case, ProgramCase
from layerlab.lab.bench import Bench
from layerlab.stacks.model import Stack
from layerlab.triage import locating
from layerlab.triage.blame import experiments, packages
from layerlab.triage.bugs import Bug
from layerlab.triage.bundle import one_call, proving
from layerlab.triage.bundle.repro import Subject
from layerlab.triage.bundle.writer import Bundle
from layerlab.triage.outcome import Outcome
from layerlab.triage.stages import Triage, TriageOptions
from layerlab.triage.value_change import ValueChange
from layerlab.triage.versions.survey import Survey
from layerlab.triage.versions.values import ProgramSurvey
from layerlab.triage.workarounds.other_version import whole_stack
from layerlab.util.folder import INPUTS_FOLDER
from layerlab.verdicts import shortfalls
from layerlab.verdicts.signature import ends_well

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

    def run(self) -> Outcome:
        log.info("The script will be run many times. To make each run shorter, give --steps.")
        with self.survey.cleanup:
            return super().run()

    def _explain(self, bug: Bug, survey: Survey) -> None:
        found, self._whole_bug = self.outcome, bug
        if isinstance(bug, ValueChange):
            found.metric, found.first_difference = "values", bug.difference
        found.changed_packages = list(map(str, packages.changed(bug, survey.edges())))
        with self._stage("locate", "looking for the call at fault", share=0.5):
            found.culprits = locating.culprits_of(bug)
            if (of_call := locating.follow(bug, found.culprits, survey)) and (bug_of_call := of_call.bug()):
                bug, survey, found.followed = bug_of_call, of_call, bug_of_call.case.text
        super()._explain(bug, survey)

    def _work_around(self, bug: Bug, minimal: Case, survey: Survey) -> None:
        super()._work_around(bug, minimal, survey)
        found = self.outcome.workarounds
        versions = [workaround for workaround in found if workaround.kind == "version"]
        found[:] = [workaround for workaround in found if workaround.kind != "version"]
        with self._stage("workarounds", "comparing the values on the stacks without the bug", share=0.7):
            for workaround in reversed(versions):
                if self.survey.keeps_the_values(target := self.bench.targets[workaround.change]):
                    workaround.line = whole_stack(target)
                    found.insert(0, workaround)

    def _prove(self, bug: Bug, subject: Subject, bundle: Bundle) -> None:
        if not ends_well(subject.seen):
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
        if captured.is_torchs and self.outcome.blame == "unknown" and self.outcome.suspects[:1] == ["torch"]:
            evidence = f"{captured.name} alone gives other values for the same arguments."
            self._blame(experiments.Verdict("library", evidence, ["torch"]))
        return True

    def _bundle(self, bug: Bug, minimal: Case) -> None:
        if self.outcome.followed:
            with self._stage("workarounds", "trying the workarounds on the script", share=0.7):
                for workaround in self.outcome.workarounds:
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
