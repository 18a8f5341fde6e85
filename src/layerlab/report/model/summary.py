"""Findings in words and numbers, the same for every page and format."""

import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from layerlab.cases.interface import Case
from layerlab.report.model.coverage import below_minimum, coverage, coverage_text, is_checked, with_scripts
from layerlab.report.model.programs import HEADLINES, checked_calls, reports, worst_agreement
from layerlab.results.program import Program
from layerlab.results.records import Build, Result
from layerlab.results.values import Agreement
from layerlab.stacks.model import Stack
from layerlab.util import units
from layerlab.util.exit_codes import exit_code
from layerlab.util.folder import EXAMPLE_FOLDER
from layerlab.verdicts import shortfalls
from layerlab.verdicts.findings import by_severity
from layerlab.verdicts.known import unexpected_pass
from layerlab.verdicts.metrics import MEMORY, MEMORY_GROWTH, METRICS
from layerlab.verdicts.model import VERDICTS, Finding, Side
from layerlab.verdicts.ratios import with_interval
from layerlab.verdicts.series import CaseSeries

NOT_COMPARED = "not_compared"
PROGRAM_DIED = "The program died while its suite was recorded, so its later layers are missing."
_TIMED_BY = {
    "optimizer": "an optimizer step",
    "module": "a call of the model",
    "printed": "as printed",
    "whole": "after imports",
}


@dataclass(frozen=True)
class Summary:
    """The totals of a comparison. Each case is counted once, under its most severe verdict."""

    cases: int
    counts: dict[str, int]
    regressions: int  # cases
    known: int  # cases whose breakage is a known failure in their suite
    partly_checked: int
    only_built: int
    accepted: int = 0  # cases
    left_out: tuple[str, ...] = ()  # the parts of their models that the suites do not cover
    lost: int = 0  # cases that a fault left without a confirmed answer
    program_died: bool = False  # a program died while a suite was recorded from it, so the suite is incomplete
    no_timing_judged: bool = False  # some cases passed on both stacks, and the time of each is unclear
    metrics_off: tuple[str, ...] = ()
    coverage: float | None = None  # see `coverage`
    not_shown: tuple[str, ...] = ()  # why a regression is not ruled out, besides the cases that are lost
    stored: int = 0  # results that an earlier command made
    cut_short: bool = False  # --steps stopped a program
    values: Agreement | None = None  # the worst of the programs' comparisons
    values_not_compared: int = 0  # programs that ran to their end on both stacks

    @classmethod
    def of(cls, findings: Iterable[Finding], min_coverage: float | None = None) -> "Summary":
        ordered = sorted(findings, key=lambda finding: (not finding.compared, VERDICTS.index(finding.verdict)))
        worst = {finding.case: finding for finding in sorted(ordered, key=severity)[::-1]}
        counts = Counter(finding.verdict if finding.compared else NOT_COMPARED for finding in worst.values())
        checked = [case for case, finding in worst.items() if finding.compared and is_checked(finding.new)]
        covered = with_scripts(coverage(worst, checked), ((case, [finding.new]) for case, finding in worst.items()))
        untimed = shortfalls.of_timing(ordered)
        reasons = [shortfalls.of_finding(finding, min_coverage) for finding in ordered]
        off = [name for name in METRICS if ordered and name not in ordered[0].metrics]
        sides = {(finding.case, side.stack): side for finding in ordered for side in (finding.old, finding.new)}
        return cls(
            len(worst),
            {verdict: counts[verdict] for verdict in (*VERDICTS, NOT_COMPARED) if counts[verdict]},
            sum(finding.is_regression for finding in worst.values()),
            sum(bool(finding.is_worse and finding.known) for finding in worst.values()),
            len({f.case for f in ordered if f.new.history and f.new.history.is_partly_checked}),
            len({f.case for f in ordered if f.compared and f.new.only_built}),
            len({finding.case for finding in ordered if finding.accepted}),
            left_out_of_suites(worst),
            len({finding.case for finding in ordered if finding.is_lost}),
            any(case.program_died for case in worst),
            untimed is not None,
            tuple(name for name in off if name != MEMORY_GROWTH.name or MEMORY.name not in off),
            covered,
            not_shown(reasons, untimed, below_minimum(covered, min_coverage)),
            sum(side.is_stored for side in sides.values()),
            any(map(was_cut_short, sides.values())),
            worst_agreement(ordered),
            len({report.case for report in reports(ordered) if report.ended_well and report.agreement is None}),
        )

    @property
    def values_sentence(self) -> str:
        return f"Values: {HEADLINES[self.values]}." if self.values else ""

    @property
    def not_compared(self) -> int:
        return self.counts.get(NOT_COMPARED, 0)

    @property
    def is_incomplete(self) -> bool:
        return self.lost > 0 or self.program_died or bool(self.not_shown)

    def exit_code(self, strict: bool = False) -> int:
        """Returns 0 only if the comparison is complete and nothing regressed."""
        established = 0 if self.is_incomplete else self.cases - self.not_compared - self.only_built
        return exit_code(self.regressions > 0, established, self.cases, strict)

    @property
    def sentence(self) -> str:
        compared = self.cases - self.not_compared
        if not compared:
            return f"Nothing was established: no case could be compared.{incompleteness(0, False, self.not_shown)}"
        found = (
            f"{self.regressions:,} regressed"
            if self.regressions
            else "incomplete"
            if self.is_incomplete
            else "no new regression"
            if self.known or self.accepted
            else "no regression"
        )
        caveats = {
            "broke as known": self.known,
            "accepted": self.accepted,
            "still failing": self.counts.get("still_failing", 0),
            "unclear": self.counts.get("unclear", 0),
            "only partly checked": self.partly_checked,
            "only built, not run": self.only_built,
            "more could not be compared": self.not_compared,
        }
        rest = "".join(f"; {number:,} {what}" for what, number in caveats.items() if number)
        rest += coverage_text(self.coverage)
        rest += "; some of the model's work is left out" if self.left_out else ""
        off = "time and memory" if len(self.metrics_off) == len(METRICS) - 1 else " and ".join(self.metrics_off)
        rest += f"; {off} not compared, as asked" if off else ""
        scripts = units.count(self.values_not_compared, "script")
        rest += f"; the values of {scripts} were not compared" if self.values_not_compared else ""
        rest += provenance(self.stored, self.cut_short)
        why = incompleteness(self.lost, self.program_died, self.not_shown)
        return f"{units.count(compared, 'case')} compared: {found}{rest}.{why}"

    @property
    def tally(self) -> str:
        return ", ".join(f"{number:,} {words(verdict)}" for verdict, number in self.counts.items())


def severity(finding: Finding) -> tuple[bool, bool, bool, int]:
    """The sort key for the finding that a case is counted under. A new regression comes before a known one."""
    return not finding.compared, not finding.is_regression, not finding.is_worse, VERDICTS.index(finding.verdict)


def not_shown(reasons: Sequence[str | None], *general: str | None) -> tuple[str, ...]:
    """Returns the cases' distinct reasons for an incomplete verdict, or the general reasons if no case has any."""
    return tuple(dict.fromkeys(filter(None, reasons))) or tuple(filter(None, general))


def was_cut_short(side: Side) -> bool:
    program = side.history.screen.program if side.history else None
    return program is not None and program.was_cut_short


def provenance(stored: int, cut_short: bool) -> str:
    text = "; --steps stopped the program, so the rest of it did not run" if cut_short else ""
    return text + (f"; {units.count(stored, 'result')} from the store, not run now (--again)" if stored else "")


def incompleteness(lost: int, program_died: bool, reasons: Sequence[str]) -> str:
    """The sentences to append to a verdict to say why it is incomplete, or "" if it is complete."""
    text = f" {units.count(lost, 'case')} lost: not run, not checked or not confirmed." if lost else ""
    if program_died:
        text += f" {PROGRAM_DIED}"
    if reasons:
        more = f" (and {len(reasons) - 1:,} more)" if reasons[1:] else ""
        text += f" Not shown: {reasons[0].splitlines()[0].rstrip('.')}{more}."
    return text


def notable(findings: Iterable[Finding]) -> list[Finding]:
    return by_severity(finding for finding in findings if finding.verdict != "same")


def left_out(findings: Iterable[Finding]) -> list[tuple[str, list[Case]]]:
    """The cases that could not be compared, by reason, the commonest first."""
    cases: dict[str, list[Case]] = {}
    for finding in findings:
        if not finding.compared:
            cases.setdefault(finding.reason, []).append(finding.case)
    return sorted(cases.items(), key=lambda item: -len(item[1]))


def left_out_of_suites(cases: Iterable[Case]) -> tuple[str, ...]:
    """The parts of their models that the cases' suites say they do not cover."""
    return tuple(dict.fromkeys(line for lines in sorted({case.left_out for case in cases}) for line in lines))


def words(name: str) -> str:
    return name.replace("_", " ")


def detail(finding: Finding) -> str:
    """A finding's evidence in one line. A ratio always comes with its two values and its confidence interval."""
    parts = [finding.reason] if finding.reason else []
    if change := finding.change:
        metric = finding.metrics[finding.metric]
        parts.insert(
            0,
            f"{metric.label} {metric.show(change.old)} → {metric.show(change.new)}, {with_interval(change)}",
        )
    old, new = (side.history and side.history.result.backend for side in (finding.old, finding.new))
    if old and new and old != new:
        parts.append(f"backend {old} → {new}")
    if finding.new.history and finding.new.history.only_built and finding.compared:
        parts.append(finding.new.history.result.message)
    if finding.metric == "status" and (culprits := finding.culprits):
        more = f", and {len(culprits) - 1} more" if culprits[1:] else ""
        parts.append(f"culprit: {culprits[0].op}, {culprits[0].where}{more}")
    if finding.known:
        parts.append(f"known for {finding.known}")
    if finding.accepted:
        parts.append(f"accepted: {finding.accepted}")
    return "; ".join(parts)


def program_figures(result: Result, time: float | None = None, memory: float | None = None) -> str:
    """A script's time and memory, and how much of it was checked. `time` and `memory` replace those of this run."""
    program, parts = result.program or Program(), []
    if result.device_time is not None:
        parts.append(f"{units.seconds(time or result.device_time)} {_TIMED_BY[program.timed_by]}")
        parts += [units.size(memory or result.peak_memory)] if result.peak_memory is not None else []
        parts += [f"growing by {units.size(growth)} a step"] if (growth := MEMORY_GROWTH.read(result)) else []
    if result.coverage is not None:
        parts.append(checked_calls(program, result.coverage))
    return ", ".join(parts)


def build_figures(build: Build) -> str:
    if build.graphs is not None:
        breaks = f", with {units.count(len(build.graph_breaks), 'graph break')}" if build.graph_breaks else ""
        return f"{units.count(build.graphs, 'graph')} compiled in {units.seconds(build.seconds or 0)}{breaks}"
    engine = "" if build.engine_bytes is None else f", engine {units.size(build.engine_bytes)}"
    return f"build {units.seconds(build.seconds or 0)}{engine}"


def warnings(by_case: Iterable[CaseSeries]) -> list[str]:
    found = []
    for case_series in by_case:
        case = case_series.case
        found += same_stacks(case_series.sides)
        for side in case_series.sides:
            found += [f"{side.stack}: {warning}" for warning in side.history.result.warnings] if side.history else []
            if known := unexpected_pass(case, side.history):
                found.append(f"{side.stack}: unexpected pass of {case.name or case.text}, a known failure of {known}")
    return list(dict.fromkeys(found))


def warnings_of(findings: Iterable[Finding]) -> list[str]:
    """Returns the findings' warnings. If both stacks are the same, the verdict says so and no warning is added."""
    return warnings(CaseSeries(f.case, [f.new] if f.is_same_stack else [f.old, f.new]) for f in findings)


def same_stacks(sides: Sequence[Side]) -> list[str]:
    return [
        f"{old.stack} and {new.stack} are the same stack, and share their results"
        for old, new in pairwise(sides)
        if old.history and new.history and old.history.screen is new.history.screen
    ]


def rerun_command(case: Case, stacks: Sequence[Stack], instead: Mapping[str, str] | None = None) -> str:
    return f"{command('run', case, stacks, instead)} --again"


def compare_command(case: Case, stacks: Sequence[Stack], instead: Mapping[str, str] | None = None) -> str:
    text, arguments = _arguments(case, stacks, instead)
    return shlex.join(["layerlab", "compare", *arguments, text])


def command(verb: str, case: Case, stacks: Sequence[Stack], instead: Mapping[str, str] | None = None) -> str:
    text, arguments = _arguments(case, stacks, instead)
    return shlex.join(["layerlab", verb, text, *(word for name in arguments for word in ("-s", name))])


def _arguments(case: Case, stacks: Sequence[Stack], instead: Mapping[str, str] | None) -> tuple[str, list[str]]:
    """The case and the stacks on a command line. `instead` maps the shipped example's stacks to the reader's."""
    arguments = dict.fromkeys((instead or {}).get(stack.name) or stack.file or stack.name for stack in stacks)
    text = case.text.replace("script path=", f"script path={EXAMPLE_FOLDER}/", 1) if instead else case.text
    return text, list(arguments)
