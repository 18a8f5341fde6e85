"""Has a program's compiled graph shrunk, proves the repro that comes of it, and words what was found."""

import json
import logging
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

from layerlab.cases.interface import ProgramCase
from layerlab.cases.repro.script import Repro
from layerlab.cases.variants import Remedy
from layerlab.results.program import Culprit
from layerlab.runner.tracing import recording_folder
from layerlab.triage.blame.experiments import Verdict
from layerlab.triage.blame.suspects import NAMES
from layerlab.triage.budget import OutOfTime
from layerlab.triage.bugs import Bug
from layerlab.triage.bundle import proving
from layerlab.triage.outcome import Outcome, Proof, Reduction
from layerlab.util import units
from layerlab.util.folder import INPUTS_FOLDER
from layerlab.worker.protocol import (
    GRAPH_FINDING_FILE,
    GRAPH_INPUTS_FILE,
    GraphFinding,
    GraphRepro,
    ShrinkOptions,
    fallback_lines,
)

log = logging.getLogger(__name__)

MAX_NAMED = 20  # operations
SHRINKING_SHARE = 0.85  # of the time. The rest is for proving the repro
_MISMATCH = re.compile(r"^AssertionError: (Tensor-likes are not|Scalars are not|The values for attribute)", re.M)
_EARLIER_STAGES = {
    "dynamo": "in eager mode",
    "aot_autograd": "in eager mode and with Dynamo alone",
    "inductor": "in eager mode, with Dynamo alone and with AOTAutograd added",
}
_PARTS = {  # by the names that torch's bisector gives them
    "pre_grad_passes": "the pass {} before autograd",
    "joint_graph_passes": "the pass {} on the joint graph",
    "post_grad_passes": "the pass {} after autograd",
    "decomposition": "the decomposition of {}",
    "lowerings": "the code that is generated for {}, or its fusion with what comes before",
}


def can_shrink(culprit: Culprit) -> bool:
    return bool(culprit.graph and culprit.graph_number) and culprit.status in ("wrong", "crash", "error")


class GraphReducer:
    """It can be stopped at any time: the outcome has what was found until then."""

    def __init__(self, bug: Bug, culprit: Culprit, outcome: Outcome, bundle: Path) -> None:
        self.bug, self.culprit, self.outcome, self.bundle = bug, culprit, outcome, bundle
        self.finding: GraphFinding | None = None
        self.repro: Repro | None = None  # it needs only torch, and has been proven
        self.proofs: list[Proof] = []

    def run(self) -> None:
        is_cut_short = False
        with recording_folder(self.bug.trials.bench.folder) as folder:
            try:
                with self.bug.trials.budget.share(SHRINKING_SHARE):
                    self._shrink(Path(folder))
            except OutOfTime:
                is_cut_short = True
            except KeyboardInterrupt:  # the program must have ended before its folder is deleted
                self.bug.trials.bench.release(self.bug.bad.stack.name)
                raise
            finally:
                self._read(Path(folder))
            if self.finding:
                self._prove(self.finding, Path(folder))
        if is_cut_short or (self.finding and self.finding.get("is_cut_short")):
            raise OutOfTime
        if not self.finding:
            self.outcome.notes.append("The graph was not shrunk: a new run of the program did not get as far.")
        elif not self.finding["is_done"]:
            self.outcome.notes.append("The graph may not be the smallest: the program died while it was being shrunk.")

    def _shrink(self, folder: Path) -> None:
        """A trial that crashes ends the program. The next run goes on from the answers that were written down."""
        culprit, trials = self.culprit, self.bug.trials
        options = ShrinkOptions(
            number=culprit.graph_number or 0,
            call=culprit.graph_call,
            file=Path(culprit.graph or "").name,
            status=str(culprit.status),
            exception=self.bug.seen.program.exception if self.bug.seen.program else None,
            is_backward="the gradient of" in culprit.message,
            is_imprecise=culprit.severity == "imprecise",
            folder=str(folder),
            began=time.time(),
            deadline=time.time() + trials.budget.left,
        )
        written = -1
        while written < (written := sum(path.stat().st_size for path in folder.glob("trials"))):
            trials.shrink_graph(self.bug.case, self.bug.bad, options)
            self._read(folder)
            if self.finding and self.finding["is_done"]:
                return

    def _read(self, folder: Path) -> None:
        if not (path := folder / GRAPH_FINDING_FILE).exists():
            return
        self.finding = finding = json.loads(path.read_text())
        # Corrupt memory may crash a later trial than its own, so a crash counts only once its repro is proven.
        if finding["operations"] and self.culprit.status != "crash":
            self._report(finding, finding["operations"], next((repro["text"] for repro in finding["repros"]), None))

    def _report(self, finding: GraphFinding, operations: list[str], code: str | None) -> None:
        self.outcome.reduction = Reduction(
            case=self.bug.case.text,
            count=len(operations),
            of=finding["of"],
            nodes=operations[:MAX_NAMED],
            code=code,
            trials=finding["trials"],
            seconds=finding.get("seconds"),
        )

    def _prove(self, finding: GraphFinding, folder: Path) -> None:
        """Tries the smallest repro, and then larger ones: a race needs its size, and a good stack may fail a part."""
        if why := finding.get("failure"):
            self.outcome.notes.append(
                f"The graph {'may not be the smallest' if finding['operations'] else 'was not shrunk'}: {why}."
            )
        repros = finding["repros"]
        for repro in repros:
            log.info("Trying a repro of %s", units.count(len(repro["operations"]), "operation"))
            if self._is_proven(repro, folder):
                self._report(finding, repro["operations"], repro["text"])
                return
        if repros and self.outcome.reduction:
            self.outcome.notes.append(
                "The shrunk graph did not show the bug on its own, or showed it on the good stack too. It may need "
                "something that the program sets up, such as a backend, a pass or an operator of its own."
            )
        elif repros:
            self.finding = finding | {"stage": None, "cures": [], "no_help": []}
            self.outcome.notes.append("The graph was not shrunk: no part of it crashes on its own.")

    def _is_proven(self, repro: GraphRepro, folder: Path) -> bool:
        (self.bundle / INPUTS_FOLDER if repro["inputs"] else self.bundle).mkdir(parents=True, exist_ok=True)
        try:
            if repro["inputs"]:
                shutil.copyfile(folder / repro["inputs"], self.bundle / GRAPH_INPUTS_FILE)
            proofs = proving.prove_with_sign(self.bug, Repro(repro["text"]), self.bundle, self._shows)
            if all(proof.as_expected for proof in proofs):
                self.repro = Repro(repro["text"])
                self.proofs = [proof.model_copy(update={"is_plain_torch": True}) for proof in proofs]
        finally:
            if not self.repro:
                shutil.rmtree(self.bundle / INPUTS_FOLDER, ignore_errors=True)
        return self.repro is not None

    def _shows(self, code: int, output: str) -> bool:
        if self.culprit.status == "wrong":
            return bool(_MISMATCH.search(output))
        program = self.bug.seen.program
        return f"{program.exception}:" in output if program and program.exception else code < 0 or code > 128

    def verdict(self) -> Verdict | None:
        if not (self.finding and (stage := self.finding.get("stage"))):
            return None
        evidence = f"The bug is not there {_EARLIER_STAGES[stage]}. It starts when {NAMES[stage]} takes part."
        if at_fault := self.finding.get("at_fault"):
            part, step = at_fault
            what = _PARTS[part].format(step) if step and part in _PARTS else part.removeprefix("inductor_")
            evidence += f" torch's compiler bisector narrows it to {what}."
        if needs := self.finding["needs"]:
            evidence += f" It needs {' and '.join(needs)}."
        return Verdict("library", evidence, [stage])

    def remedies(self, usual: list[Remedy]) -> list[Remedy]:
        """Each costs whole runs of the program, so what the shrunk graph has ruled out is not tried on it."""
        if not (self.finding and (stage := self.finding.get("stage"))):
            return usual
        cures = [self._option(name, value) for name, value in self.finding["cures"]]
        if operator := self.finding.get("operator"):
            fallback = self._setting(f"compile_options=make_fallback:{operator}", fallback_lines(operator))
            cures.insert(sum("max_fusion_size" not in cure.change for cure in cures), fallback)
        if any(setting.startswith("mode=") for setting in self.finding["needs"]):
            cures.append(self._setting("compile=true", "torch.compile(model)  # with no mode"))
        no_help = {self._option(name, value).change for name, value in self.finding["no_help"]}
        is_dynamic = any("dynamic" in repro["text"] for repro in self.finding["repros"][:1])

        def may_help(remedy: Remedy) -> bool:
            if remedy.change.startswith("compile_options="):
                return stage == "inductor" and not cures and remedy.change not in no_help
            return remedy.change != "dynamic=true" and (remedy.change != "dynamic=false" or is_dynamic)

        remedies = [*cures, *filter(may_help, usual)]
        if stage == "aot_autograd":
            eager = self._setting("compile_backend=eager", "torch.compile(model, backend='eager')")
            return [eager if remedy.change == "compile_backend=aot_eager" else remedy for remedy in remedies]
        return remedies

    def _option(self, name: str, value: object) -> Remedy:
        remedy = self._setting(f"compile_options={name}:{str(value).lower()}", "")
        return replace(remedy, line=f"torch._inductor.config.{name} = {value!r}")

    def _setting(self, change: str, line: str) -> Remedy:
        assert isinstance(self.bug.case, ProgramCase)
        return Remedy("setting", change, line, self.bug.case.with_switch(change) or self.bug.case)
