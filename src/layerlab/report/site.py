"""Builds the static site. Python decides and formats; the templates only lay out."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from layerlab import units
from layerlab.cases.case import Case
from layerlab.cases.known import KnownFailure
from layerlab.folder import Folder
from layerlab.report.summary import detail, lacking, left_out, notable, rerun_command, words
from layerlab.report.views import View
from layerlab.triage import wording
from layerlab.triage.backlog import outcome_of
from layerlab.triage.outcome import Outcome, stored
from layerlab.verdicts.findings import Finding, Side
from layerlab.verdicts.known import known_failure
from layerlab.verdicts.series import Course


@dataclass(frozen=True)
class Row:
    """A case, with its findings in the order of the series."""

    course: Course
    worst: Finding
    findings: list[Finding]


@dataclass(frozen=True)
class Cell:
    status: str
    figures: str = ""
    note: str = ""
    known: KnownFailure | None = None


def build_site(views: Sequence[View], folder: Folder) -> Path:
    outcomes = stored(folder)
    templates = Environment(
        loader=FileSystemLoader(folder.search_path("site")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(words=words, detail=detail, count=units.count, left_out=left_out, lacking=lacking)
    templates.filters.update(rows=rows, builds=_builds, cell=_cell, build_cell=_build_cell)
    page = folder.build / "site/index.html"
    page.parent.mkdir(parents=True, exist_ok=True)
    templates.filters.update(triages=partial(_triages, outcomes), published=partial(_published, page.parent))
    html = templates.get_template("index.html").render(views=views, rerun=rerun_command, wording=wording)
    page.write_text(html, "utf-8")
    return page


def rows(view: View) -> list[Row]:
    """The cases in which something changed or is unsettled, the most severe first."""
    courses = {course.case: course for course in view.courses}
    found: dict[str, Row] = {}
    for worst in notable(finding for finding in view.findings if finding.compared):
        course = courses[worst.case]
        if worst.case.id not in found:
            changes = [finding for finding in course.findings if finding.verdict not in ("same", "still_failing")]
            found[worst.case.id] = Row(course, worst, changes if worst in changes else [worst, *changes])
    return list(found.values())


def _triages(outcomes: Sequence[Outcome], row: Row) -> list[Outcome]:
    found = (outcome_of(finding, outcomes) for finding in row.findings)
    return list({id(outcome): outcome for outcome in found if outcome}.values())


def _published(site: Path, bundle: str) -> str:
    """Copies a bundle into the site, and gives its address there."""
    shutil.copytree(bundle, site / "triage" / Path(bundle).name, dirs_exist_ok=True)
    return f"triage/{quote(Path(bundle).name)}"


def _builds(view: View) -> list[Course]:
    return [course for course in view.courses if any(s.history and s.history.result.build for s in course.sides)]


def _cell(side: Side, case: Case) -> Cell:
    if side.history is None:
        return Cell("not_run", note=side.absence)
    result = side.history.result
    figures = units.seconds(result.device_time) if result.device_time else ""
    note = " ".join(filter(None, [result.message, *result.notes]))
    return Cell(side.history.word, figures, note, known_failure(case, side.history))


def _build_cell(side: Side, case: Case) -> Cell:
    build = side.history.result.build if side.history else None
    if build and build.passed and side.history and not side.history.is_flaky:
        return Cell("built", units.seconds(build.seconds or 0), f"engine {units.size(build.engine_bytes or 0)}")
    return _cell(side, case)
