"""Gathers findings by symptom and version range, so that one bug is one row."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from layerlab.report.model.summary import notable
from layerlab.results.records import Result
from layerlab.verdicts.findings import failure_place
from layerlab.verdicts.metrics import METRICS
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.series import CaseSeries
from layerlab.verdicts.signature import signatures
from layerlab.verdicts.values.finding import ORIGINS

MAX_HEADLINE = 110  # characters of an error message

_HOW_WRONG = {"not_finite": "NaN or infinity", "gross": "wrong values", "imprecise": "imprecise values"}
_CHANGES = {"slower": "longer", "faster": "shorter", "more_memory": "higher", "less_memory": "lower"}


@dataclass(frozen=True)
class Event:
    """One change in a case. A range of failing stacks is one event, from where the case broke to where it was fixed."""

    case_series: CaseSeries
    finding: Finding
    versions: str
    also: tuple[Finding, ...] = ()  # other metrics that went the same way between the same stacks

    @property
    def failing(self) -> Side | None:
        sides = (self.finding.new, self.finding.old) if self.finding.metric == "status" else ()
        return next((side for side in sides if side.history and side.history.failures), None)

    @property
    def failure(self) -> Result | None:
        return self.failing.history.result if self.failing and self.failing.history else None

    @property
    def symptom(self) -> str:
        finding = self.finding
        if finding.verdict == "unclear":
            return finding.reason
        if first := finding.first_difference:
            return f"{'finite values again' if first.is_repair else ORIGINS[first.kind]}: {first.where}"
        if self.failure:
            return _failure_symptom(self.failure)
        old, new = (side.history and side.history.result.backend for side in (finding.old, finding.new))
        backend = f", with backend {old} → {new}" if old != new else ""
        metric = finding.metrics[finding.metric]
        return f"{_CHANGES[finding.verdict]} {metric.short_label or metric.label}{backend}"

    @property
    def key(self) -> tuple[object, ...]:
        """Events with equal keys share a row. Errors group by signature; all else by symptom and op family."""
        finding, failure = self.finding, self.failure
        if finding.verdict == "unclear":
            return finding.verdict, finding.reason
        has_text = failure is not None and failure.status in ("error", "unsupported")
        ops = () if has_text else finding.case.families
        symptom = signatures(finding.case, failure)[0] if failure and has_text else re.sub(r"\d+", "0", self.symptom)
        return finding.verdict, self.versions, symptom, ops, finding.known


@dataclass(frozen=True)
class Group:
    events: list[Event]  # the most severe first

    @property
    def first(self) -> Event:
        return self.events[0]

    @property
    def versions(self) -> str | None:
        """The version range that all events share, or None if they differ, as unclear findings may."""
        return self.first.versions if all(event.versions == self.first.versions for event in self.events) else None

    @property
    def size(self) -> int:
        return len({event.case_series.case for event in self.events})

    @property
    def title(self) -> str:
        ops = list(dict.fromkeys(event.case_series.case.subject for event in self.events))
        return f"{', '.join(ops[:3])}{' and others' if ops[3:] else ''}: {self.first.symptom}"


def events(case_series: CaseSeries) -> list[Event]:
    """A case's events, the most severe first."""
    found: dict[object, Event] = {}
    for finding in notable(finding for finding in case_series.standing if finding.compared):
        if not _is_told_elsewhere(case_series, finding):
            versions = versions_of(case_series, finding)
            key = finding.metric, versions, finding.verdict == "flaky" and finding.is_worse
            found.setdefault(key, Event(case_series, finding, versions))
    return list(found.values())


def _is_told_elsewhere(case_series: CaseSeries, finding: Finding) -> bool:
    """Whether another event explains the finding: a flaky failure that spoilt the timing, or a later bug's range."""
    if finding.verdict == "still_failing":
        return bool(case_series.range_at) and finding.new.stack not in case_series.range_at
    is_flaky = any(side.history and side.history.is_flaky for side in (finding.old, finding.new))
    has_flaky_event = any(other.verdict == "flaky" for other in case_series.standing)
    return finding.verdict == "unclear" and finding.metric in METRICS and is_flaky and has_flaky_event


def versions_of(case_series: CaseSeries, finding: Finding) -> str:
    old, new = finding.old.stack, finding.new.stack
    if finding.verdict == "flaky":
        return "on " + ", ".join(side.stack for side in case_series.ran if side.history and side.history.is_flaky)
    is_failure = finding.verdict in ("broke", "fixed", "still_failing")
    failing = case_series.range_at.get(old if finding.verdict == "fixed" else new) if is_failure else None
    return str(replace(failing, failure=None)) if failing else f"{old} → {new}"  # a row names its own symptom


def groups(by_case: Iterable[CaseSeries]) -> list[Group]:
    """Groups the events of all cases, and returns the most severe group first."""
    by_finding = {id(event.finding): event for case_series in by_case for event in _folded(events(case_series))}
    found: dict[object, list[Event]] = {}
    for finding in notable(event.finding for event in by_finding.values()):
        event = by_finding[id(finding)]
        found.setdefault(event.key, []).append(event)
    return [Group(listed) for listed in found.values()]


def _folded(of_case: list[Event]) -> list[Event]:
    """Merges a case's time and memory changes between the same stacks: slower with more memory is still one bug."""
    found: dict[object, Event] = {}
    for event in of_case:
        finding = event.finding
        key = (event.versions, finding.is_worse) if finding.verdict in _CHANGES else id(event)
        found[key] = replace(found[key], also=(*found[key].also, finding)) if key in found else event
    return list(found.values())


def _failure_symptom(result: Result) -> str:
    if result.wrong:
        first = result.wrong[0]
        return f"{_HOW_WRONG[first.severity]} in {first.tensor}"
    if result.status == "wrong" and result.culprits:
        return f"{_HOW_WRONG[result.severity or 'gross']} from {result.culprits[0].op}"
    line = result.message.partition("\n")[0].removeprefix("RuntimeError: ")
    line = line if len(line) <= MAX_HEADLINE else line[:MAX_HEADLINE].rpartition(" ")[0] + " …"
    return (
        f"{result.status.replace('_', ' ')}{failure_place(result) if result.program else f' in {result.phase}'}: {line}"
    )
