"""What `layerlab.run` and `layerlab.compare` return."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from layerlab.cases.interface import Case
from layerlab.cases.known import KnownFailure
from layerlab.lab.baselines.saving import Saved
from layerlab.report.formats.comparison import FORMATS
from layerlab.report.model.coverage import below_minimum, coverage, coverage_text, is_checked, with_scripts
from layerlab.report.model.summary import (
    Summary,
    detail,
    incompleteness,
    not_shown,
    notable,
    provenance,
    warnings_of,
    was_cut_short,
    words,
)
from layerlab.results.records import Result
from layerlab.util import units
from layerlab.util.errors import LabError, suggest
from layerlab.util.exit_codes import exit_code
from layerlab.verdicts import shortfalls
from layerlab.verdicts.accepted import Accepted
from layerlab.verdicts.findings import failure_text
from layerlab.verdicts.known import known_failure, unexpected_pass
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.series import CaseSeries

if TYPE_CHECKING:
    import pandas

KNOWN, ONLY_BUILT = "known to fail", "built but not run"


@dataclass(frozen=True, repr=False)
class CaseResult:
    """What happened to one case on one stack. Any field of its stored `record` can be read from it too."""

    parsed_case: Case
    side: Side

    @property
    def case(self) -> str:
        return self.parsed_case.text

    @property
    def name(self) -> str | None:
        return self.parsed_case.name

    @property
    def stack(self) -> str:
        return self.side.stack

    @property
    def record(self) -> Result | None:
        """The stored result, or None if the case was not run on this stack."""
        return self.side.history.result if self.side.history else None

    @property
    def status(self) -> str:
        return self.record.status if self.record else "invalid" if self.parsed_case.problem else "skipped"

    @property
    def message(self) -> str:
        problem = self.parsed_case.problem
        return self.record.message if self.record else problem.message if problem else self.side.absence

    @property
    def flaky(self) -> bool:
        return self.side.history is not None and self.side.history.is_flaky

    @property
    def known(self) -> KnownFailure | None:
        """The known failure, declared in the case's suite, that matches this result."""
        return known_failure(self.parsed_case, self.side.history)

    @property
    def is_lost(self) -> bool:
        return not self.parsed_case.problem and self.side.is_lost

    def as_dict(self) -> dict[str, Any]:
        """The result as `layerlab run --json` prints it."""
        asked = {"case": self.case, "name": self.name, "stack": self.stack, "status": self.status}
        if (record := self.record) is None:
            return asked | {"message": self.message}
        derived = {
            "known": self.known and str(self.known),
            "unexpected_pass": unexpected_pass(self.parsed_case, self.side.history) is not None,
            "severity": record.severity,
            "flaky": self.flaky,
            "device_time": record.device_time,
            "host_time": record.host_time,
            "build_time": record.build_time,
            "log": record.log,
            "stored": self.side.is_stored,
        }
        return asked | record.model_dump(mode="json", exclude=set(asked)) | derived

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not (name in Result.model_fields or hasattr(Result, name)):
            raise AttributeError(f"a result has no attribute '{name}'")
        return getattr(self.record, name, None)

    def __repr__(self) -> str:
        return f"CaseResult({self.case!r} on {self.stack}: {self.status})"


class Results(list[CaseResult]):
    """The results of a run, ordered by case and then by stack. `series` has each case's version ranges.

    `baseline` says what became of the one that was to be saved.
    """

    def __init__(
        self, series: Sequence[CaseSeries], min_coverage: float | None = None, baseline: Saved | None = None
    ) -> None:
        super().__init__(CaseResult(of_case.case, side) for of_case in series for side in of_case.sides)
        self.series, self.min_coverage, self.baseline = series, min_coverage, baseline

    @cached_property
    def counts(self) -> Counter[str]:
        """The number of results by status. Flaky results, known failures and unrun builds are counted separately."""
        return Counter(map(_counted_as, self))

    @property
    def shortfalls(self) -> str:
        """Sentences that say why the results are incomplete, or "" if they are complete."""
        lost = {result.parsed_case for result in self if result.is_lost}
        reasons = [shortfalls.of_side(result.parsed_case, result.side, self.min_coverage) for result in self]
        reasons += ["no whole baseline was saved"] if self.baseline and not self.baseline.is_whole else []
        why = not_shown(reasons, below_minimum(self.coverage, self.min_coverage))
        return incompleteness(len(lost), any(of_case.case.program_died for of_case in self.series), why)

    @property
    def coverage(self) -> float | None:
        """The share of the recorded program's operator time that was checked on every stack, if the suite says."""
        checked = (of_case.case for of_case in self.series if all(map(is_checked, of_case.sides)))
        covered = coverage((of_case.case for of_case in self.series), checked)
        return with_scripts(covered, ((of_case.case, of_case.sides) for of_case in self.series))

    @property
    def sentence(self) -> str:
        tally = ", ".join(f"{number:,} {words(status)}" for status, number in self.counts.most_common())
        partial = sum(result.side.history.is_partly_checked for result in self if result.side.history)
        tally += f"; {partial:,} only partly checked" if partial else ""
        tally += coverage_text(self.coverage)
        sides = [result.side for result in self]
        tally += provenance(sum(side.is_stored for side in sides), any(map(was_cut_short, sides)))
        return f"{units.count(len(self), 'result')}: {tally}.{self.shortfalls}"

    def exit_code(self, strict: bool = False, min_coverage: float | None = None) -> int:
        found = bool(self.counts.keys() - {"pass", "skipped", KNOWN, ONLY_BUILT})
        falls_short = (self if min_coverage is None else Results(self.series, min_coverage, self.baseline)).shortfalls
        return exit_code(found, 0 if falls_short else self.counts["pass"] + self.counts[KNOWN], len(self), strict)

    def reason(self, strict: bool = False) -> str | None:
        """Why the exit code is not 0, in one line."""
        if not self.exit_code(strict):
            return None
        failed = [result for result in self if result.status not in ("pass", "skipped") and not result.known]
        if failed:
            first = failed[0]
            what = failure_text(first.record) if first.record else f"invalid: {first.message}"
            return _first_of(f"Failed: {first.parsed_case.short_name} on {first.stack}: {what}", len(failed))
        unrun = [result for result in self if result.status == "skipped"]
        if unrun:
            return _first_of(
                f"Not run: {unrun[0].parsed_case.short_name} on {unrun[0].stack}: {unrun[0].message}", len(unrun)
            )
        return self.shortfalls.strip()


@dataclass(frozen=True)
class Comparison:
    old: str
    new: str
    findings: list[Finding] = field(repr=False)  # at least one for each case
    suites: dict[str, list[Finding]] = field(repr=False)  # findings by suite, if `cases` had several arguments
    unused_accepted: list[Accepted] = field(repr=False)  # entries of the `accept` file that match no finding
    min_coverage: float | None = None

    @cached_property
    def summary(self) -> Summary:
        return Summary.of(self.findings, self.min_coverage)

    @property
    def regressions(self) -> list[Finding]:
        """The new regressions: those that are neither known failures nor accepted."""
        return [finding for finding in self.findings if finding.is_regression]

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.findings)

    def exit_code(self, strict: bool = False, min_coverage: float | None = None) -> int:
        """The exit code of `layerlab compare`. Use it in CI: `regressions` is also empty if no case could run."""
        return (self.summary if min_coverage is None else Summary.of(self.findings, min_coverage)).exit_code(strict)

    def reason(self, strict: bool = False) -> str | None:
        """Why the exit code is not 0, in one line."""
        if not self.exit_code(strict):
            return None
        if worse := notable(self.regressions):
            text = f"Regression: {worse[0].case.short_name}, {words(worse[0].verdict)}: {detail(worse[0])}"
            return _first_of(text, self.summary.regressions)
        left = [finding for finding in notable(self.findings) if finding.is_lost or not finding.compared]
        if left and not self.summary.not_shown:
            return _first_of(f"Not shown: {left[0].case.short_name}: {detail(left[0])}", len(left))
        return incompleteness(0, self.summary.program_died, self.summary.not_shown).strip() or self.summary.sentence

    def headline(self, strict: bool = False) -> str:
        """The first line: why the exit code is not 0, if it is not, and whether the programs' values are the same."""
        reason = self.reason(strict) or ""
        is_said = self.summary.values in ("changed", "undecided") and "values" in {
            f.metric for f in notable(self.findings)[:1]
        }
        sentences = [reason, "" if is_said and reason else self.summary.values_sentence]
        return " ".join(f"{text.rstrip('.')}." if all(sentences) else text for text in sentences if text)

    def format(self, name: str) -> str:
        """The comparison as text. `name` is markdown, junit, csv or json."""
        if name not in FORMATS:
            raise LabError(f"unknown format '{name}'. {suggest(name, FORMATS)}")
        return FORMATS[name](self.old, self.new, self.findings, self.suites, self.min_coverage)

    def to_frame(self) -> "pandas.DataFrame":
        """A row for each finding, the most severe first."""
        from layerlab.report.formats.frames import findings_frame

        return findings_frame(self.findings)


def _counted_as(result: CaseResult) -> str:
    if result.known:
        return KNOWN
    return ONLY_BUILT if result.side.only_built else "flaky" if result.flaky else result.status


def _first_of(text: str, count: int) -> str:
    return text.splitlines()[0] + (f" (and {count - 1:,} more)" if count > 1 else "")
