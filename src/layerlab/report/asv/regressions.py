"""Gives asv the confirmed findings, for its page of regressions and its list of recent changes.

asv's own detector ignores failed points and regressions that were later fixed, and mistakes noise for a regression.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from asv.graph import Graph

from layerlab.report.asv import names
from layerlab.report.asv.export import Commit
from layerlab.report.model.views import View
from layerlab.verdicts.findings import Finding

# A flat segment of a graph, as asv describes it: start, end (exclusive), value, minimum value and error.
Step = tuple[int, int, float, float, float]

_KINDS = {
    "status": (names.FAILS, names.BUILD_FAILS),
    "device_time": (names.TIME,),
    "memory": (names.MEMORY,),
    "build_time": (names.BUILD_TIME,),
}


@dataclass(frozen=True)
class _Jump:
    finding: Finding
    name: str
    params: dict[str, str]
    old: int  # positions on asv's x-axis
    new: int

    @property
    def path(self) -> str:
        return Graph.get_file_path(self.params, self.name)


class Changes:
    """The confirmed findings, by asv graph. Findings on a metric that has no graph are left out."""

    def __init__(self, views: Sequence[View], commits: Sequence[Commit]) -> None:
        places = {(commit.series, commit.stack): place for place, commit in enumerate(commits)}
        self._jumps: dict[str, list[_Jump]] = {}
        for view, machine in ((view, view.machine) for view in views if view.machine):
            params = {"branch": view.series.name, "machine": names.machine_name(machine)}
            for finding in view.findings:
                if finding.verdict not in ("same", "unclear", "still_failing") and (kind := _kind(finding)):
                    ends = (places[view.series.name, side.stack] for side in (finding.old, finding.new))
                    jump = _Jump(finding, kind.name(finding.case), params, *ends)
                    self._jumps.setdefault(jump.path, []).append(jump)

    def regressions(self, places: Container[int]) -> Iterator[list[Any]]:
        """Yields the rows of regressions.json, for the regressions whose two commits are both in `places`."""
        for jump in chain(*self._jumps.values()):
            if jump.finding.is_worse and jump.old in places and jump.new in places:
                change = jump.finding.change
                old, new = (change.old, change.new) if change else (0, 1)
                yield [jump.name, f"{jump.path}.json", jump.params, None, new, old, [(jump.old, jump.new, old, new)]]

    def steps(self, graph: Graph) -> list[Step]:
        """Splits a graph into segments at its confirmed changes. Each segment takes the value of its last point."""
        cuts = {jump.new for jump in self._jumps.get(graph.path, ())}
        is_status = ".track_" in graph.benchmark_name
        steps: list[Step] = []
        for place, value in ((place, value) for place, value, _ in graph.get_data() if value is not None):
            goes_on = steps and place not in cuts and not (is_status and value != steps[-1][2])
            steps.append((steps.pop()[0] if goes_on else place, place + 1, value, value, 0.0))
        return steps


def _kind(finding: Finding) -> names.Kind | None:
    histories = [side.history for side in (finding.old, finding.new) if side.history]
    return next((kind for kind in _KINDS.get(finding.metric, ()) if all(map(kind.applies, histories))), None)
