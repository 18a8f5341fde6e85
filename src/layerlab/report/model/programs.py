"""What was compared for a program, and how closely: the lines that an engineer signs an upgrade off with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from layerlab.cases.interface import Case, ProgramCase
from layerlab.report.model.figures import memory_of, time_of
from layerlab.results.history import History
from layerlab.results.program import Program
from layerlab.results.values import AGREEMENTS, Agreement, ValueComparison
from layerlab.util import units
from layerlab.verdicts import baselines
from layerlab.verdicts.metrics import DEVICE_TIME, MEMORY, Metric
from layerlab.verdicts.model import Finding
from layerlab.verdicts.values.finding import final_loss, in_words

MAX_PACKAGES = 15
_KINDS = {"input": "input", "weights": "weight", "output": "output", "gradient": "gradient", "update": "update"}
HEADLINES: dict[Agreement, str] = {
    "identical": "the same as before, bit for bit",
    "rounding": "the same as before, within rounding",
    "random": "the same as before, once both stacks are given the same random numbers",
    "undecided": "not known to be the same as before",
    "changed": "not the same as before",
}


@dataclass(frozen=True)
class ProgramReport:
    findings: Sequence[Finding]  # of one program between two stacks

    @property
    def case(self) -> Case:
        return self.findings[0].case

    @property
    def values(self) -> ValueComparison | None:
        return self.findings[0].values

    @property
    def agreement(self) -> Agreement | None:
        """None if nobody asked for a comparison of values."""
        return self.values.agreement if self.values else "undecided" if self.findings[0].new.wants_values else None

    @property
    def ended_well(self) -> bool:
        histories = self.findings[0].old.history, self.findings[0].new.history
        return all(history is not None and history.result.reached_its_end for history in histories)

    @property
    def rows(self) -> dict[str, str]:
        values, new = self.values, self.findings[0].new.history
        rows = {
            "Packages": _packages(values) if values else "",
            "Values": self._of_values,
            "Compared": _compared(values) if values and values.counts else "",
            "Operators": _operators(new) if new else "",
            "Time": self._of_metric(DEVICE_TIME),
            "Memory": self._of_metric(MEMORY),
            "Not covered": "; ".join(self._not_covered),
        }
        return {name: text for name, text in rows.items() if text}

    @property
    def _of_values(self) -> str:
        if (values := self.values) is None:
            return "not compared" + ("" if self.ended_well else ", since it did not run to its end on both stacks")
        parts = [HEADLINES[values.agreement]]
        if values.differences:
            return f"{parts[0]}: {in_words(values.differences[0], values)}"
        if values.reason:
            parts.append(("they first draw other numbers in " if values.agreement == "random" else "") + values.reason)
        if (largest := values.largest) and values.agreement != "undecided":
            parts.append(
                f"for the same inputs, the largest difference is {largest.size:.2g} of the norm, where rounding alone "
                f"gives {largest.noise:.2g} ({largest.where})"
            )
        return "; ".join(filter(None, [*parts, final_loss(values)]))

    def _of_metric(self, usual: Metric) -> str:
        first = self.findings[0]
        if (metric := first.metrics.get(usual.name)) is None:
            return "not compared, as asked"
        if any(finding.spares_timing for finding in self.findings):
            return "not compared, since it broke"
        saved = first.old.history if first.old.history and first.old.history.screen.saved_on else None
        if saved and first.new.history and (why := baselines.why_not_compared(metric, saved, first.new.history)):
            return f"not compared, since {why}"
        old, new = (side.history and _figure(metric, side.history) for side in (first.old, first.new))
        found = next((finding for finding in self.findings if finding.metric == metric.name), None)
        if found and found.change:
            old, new = found.change.old, found.change.new
        if not isinstance(old, int | float) or not isinstance(new, int | float) or not first.new.history:
            return "not measured on both stacks"
        device = first.new.history.screen.machine.device
        factor = baselines.factor(metric, saved, first.new.history) if saved else metric.factor[device]
        least = f"{factor - 1:.0%} and {metric.show(metric.least[device])}"
        verdict = f"no change of at least {least} was confirmed"
        verdict = found.verdict.replace("_", " ") if found and found.verdict != "same" else verdict
        return f"{metric.label} {metric.show(old)} → {metric.show(new)}; {verdict}"

    @property
    def _not_covered(self) -> list[str]:
        values, new = self.values, self.findings[0].new.history
        program, found = new.screen.program if new else None, list(values.not_covered if values else ())
        if program and program.was_cut_short:
            found.append(f"the rest of the program, after {units.count(program.steps, 'step')} (--steps)")
        if values and values.replayed_steps is not None:
            found.append(
                f"after step {values.replayed_steps:,}, changes under 1% or within the noise that has built up"
            )
        if values and values.unaligned:
            found.append(f"{units.count(values.unaligned, 'value')} of the old run that the new one has no match for")
        return found + ([program.why_unchecked] if program and program.why_unchecked else [])


def reports(findings: Iterable[Finding]) -> list[ProgramReport]:
    """One for each program and pair of stacks."""
    found: dict[tuple[Case, str, str], list[Finding]] = {}
    for finding in findings:
        if isinstance(finding.case, ProgramCase) and not finding.case.problem:
            found.setdefault((finding.case, finding.old.stack, finding.new.stack), []).append(finding)
    return [ProgramReport(listed) for listed in found.values()]


def worst_agreement(findings: Iterable[Finding]) -> Agreement | None:
    return max(filter(None, (report.agreement for report in reports(findings))), key=AGREEMENTS.index, default=None)


def _figure(metric: Metric, history: History) -> float | None:
    """The figure that the case's plots show too."""
    spread = (time_of if metric.name == DEVICE_TIME.name else memory_of)(history)
    return spread.centre if spread else metric.read(history.screen)


def _packages(values: ValueComparison) -> str:
    changed = [f"{name} {old} → {new}" for name, (old, new) in values.packages.items()]
    more = f" and {len(changed) - MAX_PACKAGES:,} more" if changed[MAX_PACKAGES:] else ""
    return ", ".join(changed[:MAX_PACKAGES]) + more or "none has another version"


def _compared(values: ValueComparison) -> str:
    counts = [units.count(values.counts[kind], noun) for kind, noun in _KINDS.items() if kind in values.counts]
    counts += [f"{values.counts['result']:,} printed or saved"] if "result" in values.counts else []
    renamed = f"; {units.count(values.renamed, 'module')} matched under another name" if values.renamed else ""
    return f"{', '.join(counts)}, over {units.count(values.steps, 'step')}{renamed}"


def checked_calls(program: Program, coverage: float) -> str:
    if program.calls_made > program.calls_checked:
        share = f"those and the calls like them take {units.share(coverage)} of operator time"
        return f"{program.calls_checked:,} of {program.calls_made:,} calls checked; {share}"
    return f"{units.count(program.calls_checked, 'call')} checked, {units.share(coverage)} of operator time"


def _operators(history: History) -> str:
    result = history.screen
    if result.program is None or result.coverage is None:
        return ""
    wrong = sum(culprit.status == "wrong" for culprit in result.culprits)
    return f"on the new stack, {checked_calls(result.program, result.coverage)}; {wrong or 'none'} wrong"
