"""Fills asv's regressions page with the confirmed findings.

asv's own detector passes over failed points and what has since been fixed, and takes noise for a regression.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from asv.graph import Graph

from layerlab.report import asv_names
from layerlab.report.asv_export import Commit
from layerlab.report.views import View
from layerlab.verdicts.findings import Finding

_KINDS = {
    "status": (asv_names.FAILS, asv_names.BUILD_FAILS),
    "device_time": (asv_names.TIME,),
    "memory": (asv_names.MEMORY,),
    "build_time": (asv_names.BUILD_TIME,),
}


def regressions(views: Sequence[View], commits: Sequence[Commit], revisions: dict[str, int]) -> Iterator[list[Any]]:
    """As the rows of regressions.json. A metric that asv has no graph of is left out."""
    places = {(commit.series, commit.stack): revisions.get(commit.hash) for commit in commits}
    for view, machine in ((view, view.machine) for view in views if view.machine):
        params = {"branch": view.series.name, "machine": asv_names.machine_name(machine)}
        for finding in (finding for finding in view.findings if finding.is_worse):
            old, new = (places[view.series.name, side.stack] for side in (finding.old, finding.new))
            if (kind := _kind(finding)) and old is not None and new is not None:
                name = kind.name(finding.case)
                before, after = (finding.change.old, finding.change.new) if finding.change else (0, 1)
                path = f"{Graph.get_file_path(params, name)}.json"
                yield [name, path, params, None, after, before, [(old, new, before, after)]]


def _kind(finding: Finding) -> asv_names.Kind | None:
    histories = [side.history for side in (finding.old, finding.new) if side.history]
    return next((kind for kind in _KINDS.get(finding.metric, ()) if all(map(kind.applies, histories))), None)
