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
from layerlab.report.model.views import View
from layerlab.verdicts.model import Finding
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
        old, new = (change.old, change.new) if change else (0, 1)
        every = (self.kind.on_side(self.case_series, side) for side in reversed(self.case_series.ran))
        return old, new, next((value for value in every if value is not None), new)

    def in_words(self) -> dict[str, Any]:
        finding, metric = self.finding, self.finding.metrics.get(self.finding.metric)
        old, new, now = (metric.show(value) if metric else "fails" if value else "passes" for value in self.values)
        if not metric:
            old, new = (
                "fails" if side.history and side.history.failures else "passes" for side in (finding.old, finding.new)
            )
        if finding.first_difference:
            old, new, now = "the earlier values", "other values", f"{self.values[2]:.0f} changes along the series"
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
            words, (old, new) = jump.in_words(), (self._commits[place] for place in (jump.old, jump.new))
            text = "{}. It went from {} to {}. Now: {}.".format(words["versions"], *words["values"])
            title, date = f"{words['change']} {words['title']}", datetime.fromtimestamp(new.date / 1000, UTC)
            link, identity = f"index.html{words['address']}", [jump.name, old.hash, new.hash]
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
        return (jump for jump in chain(*self._jumps.values()) if jump.old in places and jump.new in places)


def _kind(finding: Finding) -> names.Kind | None:
    if (finding.metric, finding.verdict) == ("values", "fixed"):
        return None
    histories = [side.history for side in (finding.old, finding.new) if side.history]
    return next((kind for kind in _KINDS.get(finding.metric, ()) if all(map(kind.applies, histories))), None)
