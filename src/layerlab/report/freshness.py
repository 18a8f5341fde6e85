"""Whether the published pages still show what the store and the lab's files hold."""

import os

from layerlab.hunt import record
from layerlab.results.store import COMMAND_VARIABLE
from layerlab.triage import outcome
from layerlab.util.digest import digest
from layerlab.workflow import backlog
from layerlab.workflow.steps import Steps

PAGES_MARKER = "build/steps/pages.state"


def state(steps: Steps) -> str:
    templates = [path for folder in steps.folder.search_path("site") for path in sorted(folder.glob("*"))]
    paths = [*steps.store.files(), *outcome.files(steps.folder), *record.files(steps.folder), *templates]
    files = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    shown = [
        (
            series.name,
            [stack.name for stack in series.stacks],
            [(case.id, case.name, repr(case.known), case.left_out) for case in series.cases],
        )
        for series in steps.configured
    ]
    return digest([files, shown])


def remove_stale_markers(steps: Steps) -> None:
    """Removes the markers of the steps that have work to do, and the pages' marker if the site needs rebuilding.

    It starts a run of the workflow, whose steps then count as one command.
    """
    os.environ[COMMAND_VARIABLE] = steps.store.command = steps.store.run
    marker = steps.folder.root / PAGES_MARKER
    has_work = steps.remove_stale_markers() | backlog.remove_stale_markers(steps)
    if has_work or (marker.exists() and marker.read_text() != state(steps)):
        marker.unlink(missing_ok=True)
