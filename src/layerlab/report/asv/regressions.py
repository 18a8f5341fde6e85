"""Gives asv the confirmed findings, for its page of regressions, its feed and its list of recent changes.

asv's own detector ignores failed points and regressions that were later fixed, and mistakes noise for a regression.
"""

import html
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from asv import feed
from asv.graph import Graph

from layerlab.report.asv import names
from layerlab.report.asv.escaping import for_xml
from layerlab.report.asv.export import Commit
from layerlab.report.model.groups import versions_of
from layerlab.report.model.summary import words
from layerlab.report.model.views import View
from layerlab.util.units import count
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.ratios import ratio
from layerlab.verdicts.series import CaseSeries

# A flat segment of a graph, as asv describes it: start, end (exclusive), value, minimum value and error.
Step = tuple[int, int, float, float, float]

_KINDS = {
    "status": (names.FAILS, names.BUILD_FAILS),
    "values": (names.VALUES,),
    "device_time": (names.TIME,),
    "memory": (names.MEMORY,),
    "build_time": (names.BUILD_TIME,),
}


@dataclass(frozen=True)
class _Jump:
    case_series: CaseSeries
    finding: Finding
    kind: names.Kind
    params: dict[str, str]
    old: int  # positions on asv's x-axis
    new: int

    @property
    def name(self) -> str:
        return self.kind.name(self.finding.case)

    @property
    def path(self) -> str:
        return Graph.get_file_path(self.params, self.name)

    @property
    def values(self) -> tuple[float, float, float]:
        """Before, after, and on the last stack that has a value."""
        change = self.finding.change
        before = self.kind.on_side(self.case_series, self.finding.old) or 0
        after = self.kind.on_side(self.case_series, self.finding.new) or 0
        old, new = (change.old, change.new) if change else (before, after) if before < after else (0, 1)
        every = (self.kind.on_side(self.case_series, side) for side in reversed(self.case_series.ran))
        return old, new, next((value for value in every if value is not None), new)

    def in_words(self) -> dict[str, Any]:
        finding, metric = self.finding, self.finding.metrics.get(self.finding.metric)
        sides, last = (finding.old, finding.new), self.case_series.ran[-1]
        if metric:
            old, new, now = map(metric.show, self.values)
            now = now if self.kind.on_side(self.case_series, last) is not None else _state(last, metric.label)
        elif finding.first_difference:
            old, new, now = (
                "the earlier values",
                "other values",
                f"{count(int(self.values[2]), 'change')} along the series",
            )
        else:
            old, new, now = map(_state, (*sides, last))
        of_metric = (other for other in self.case_series.findings if other.metric == finding.metric)
        later = [other for other in of_metric if other.change and not other.is_worse]
        order = [side.stack for side in self.case_series.sides]
        better = [
            other
            for other in later
            if other.verdict != "unclear" and order.index(other.old.stack) >= order.index(finding.new.stack)
        ]
        since = "".join(f"; {gain.verdict.replace('_', ' ')} again in {gain.new.stack}" for gain in better[:1])
        return {
            "name": self.name,
            "title": self.kind.pretty_name(finding.case),
            "address": f"#{self.name}?{urlencode(self.params)}",
            **self.params,
            "at": self.new,
            "is_worse": finding.is_worse,
            "change": ratio(finding.change) if finding.change else finding.verdict,
            "versions": versions_of(self.case_series, finding) + (since if finding.is_worse else ""),
            "values": [old, new, now],
        }


class Changes:
    """The confirmed findings, by asv graph. Findings on a metric that has no graph are left out."""

    def __init__(self, views: Sequence[View], commits: Sequence[Commit]) -> None:
        places = {(commit.series, commit.stack): place for place, commit in enumerate(commits)}
        self._commits = commits
        self._jumps: dict[str, list[_Jump]] = {}
        for view, machine in ((view, view.machine) for view in views if view.machine):
            params = {"branch": view.series.name, "machine": names.machine_name(machine)}
            for case_series, finding in [(series, finding) for series in view.by_case for finding in series.findings]:
                if finding.verdict not in ("same", "unclear", "still_failing") and (kind := _kind(finding)):
                    ends = (places[view.series.name, side.stack] for side in (finding.old, finding.new))
                    jump = _Jump(case_series, finding, kind, params, *ends)
                    self._jumps.setdefault(jump.path, []).append(jump)

    def regressions(self, places: Container[int]) -> Iterator[list[Any]]:
        """Yields the rows of regressions.json, for the regressions whose two commits are both in `places`."""
        for jump in self._within(places):
            if jump.finding.is_worse:
                old, new, now = jump.values
                yield [jump.name, f"{jump.path}.json", jump.params, None, now, old, [(jump.old, jump.new, old, new)]]

    def in_words(self, places: Container[int]) -> list[dict[str, Any]]:
        """Each change as the report words it, for asv's pages to show."""
        return [jump.in_words() for jump in self._within(places)]

    def write_feed(self, path: Path, places: Container[int], project: str) -> None:
        entries = []
        for jump in (jump for jump in self._within(places) if jump.finding.is_worse):
            row, (old, new) = jump.in_words(), (self._commits[place] for place in (jump.old, jump.new))
            text = "{}. It went from {} to {}. Now: {}.".format(row["versions"], *row["values"])
            title, date = f"{row['change']} {row['title']}", datetime.fromtimestamp(new.date / 1000, UTC)
            link, identity = f"index.html{row['address']}", [jump.name, old.hash, new.hash]
            entries.append(feed.FeedEntry(for_xml(title), date, link, html.escape(for_xml(text)), identity, date))
        entries.sort(key=lambda entry: entry.updated, reverse=True)
        feed.write_atom(str(path), entries, author="layerlab", title="layerlab regressions", address=f"{project}.asv")

    def steps(self, graph: Graph) -> list[Step]:
        """Splits a graph into segments at its confirmed changes. Each segment takes the value of its last point."""
        cuts = {jump.new for jump in self._jumps.get(graph.path, ())}
        is_status = ".track_" in graph.benchmark_name
        steps: list[Step] = []
        for place, value in ((place, value) for place, value, _ in graph.get_data() if value is not None):
            goes_on = steps and place not in cuts and not (is_status and value != steps[-1][2])
            steps.append((steps.pop()[0] if goes_on else place, place + 1, value, value, 0.0))
        return steps

    def _within(self, places: Container[int]) -> Iterator[_Jump]:
        """Leaves out a change that would read as an earlier one does, such as a flaky failure on one more stack."""
        found: dict[object, _Jump] = {}
        for jump in (jump for jump in chain(*self._jumps.values()) if jump.old in places and jump.new in places):
            found.setdefault((jump.path, jump.finding.verdict, versions_of(jump.case_series, jump.finding)), jump)
        return iter(found.values())


def failing_at_end(views: Sequence[View]) -> list[dict[str, str]]:
    """The graphs of time and memory that end early, since the case fails on the last stack that ran it."""
    return [
        {"name": kind.name(series.case), "branch": view.series.name, "machine": names.machine_name(view.machine)}
        | {"state": f"{_state(last)} on {last.stack}"}
        for view in views
        for series in view.by_case
        for last in series.ran[-1:]
        for kind in (names.TIME, names.MEMORY)
        if view.machine and last.history and last.history.failures and kind.on_side(series, last) is None
    ]


def _state(side: Side, metric: str = "") -> str:
    if side.history is None or not side.history.failures:
        return f"no undisturbed {metric}" if metric else "passes"
    return f"fails ({words(side.history.word)})"


def _kind(finding: Finding) -> names.Kind | None:
    if (finding.metric, finding.verdict) == ("values", "fixed"):
        return None
    histories = [side.history for side in (finding.old, finding.new) if side.history]
    return next((kind for kind in _KINDS.get(finding.metric, ()) if all(map(kind.applies, histories))), None)
