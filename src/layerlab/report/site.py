"""Builds the static site."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from layerlab.folder import Folder
from layerlab.report.asv_names import graph_address
from layerlab.report.groups import events
from layerlab.report.summary import notable
from layerlab.report.views import View
from layerlab.report.web.case_page import CasePage, over_time, permanent
from layerlab.report.web.cells import Cell as Cell
from layerlab.report.web.cells import Line
from layerlab.report.web.forking import on_all_cores
from layerlab.report.web.overview import Section
from layerlab.report.web.writer import Writer
from layerlab.verdicts.findings import Finding
from layerlab.verdicts.series import Course


@dataclass(frozen=True)
class Row:
    """A case, with its findings in the order of the series."""

    course: Course
    worst: Finding
    findings: list[Finding]


def build_site(views: Sequence[View], folder: Folder, notice: str = "") -> Path:
    """Replaces the site. `notice` heads every page."""
    writer = Writer(folder, notice)
    sections = [Section.of(view, list(views)) for view in views]
    jobs = [partial(_write_series, section, writer) for section in sections]
    on_all_cores([*jobs, *(partial(_write_case, line, one, writer) for one in sections for line in one.lines)])
    return writer.page("index.html", "index.html", sections=sections)


def rows(view: View) -> list[Row]:
    """The cases in which something changed or is unsettled, the most severe first."""
    courses = {course.case: course for course in view.courses}
    found: dict[str, Row] = {}
    for worst in notable(event.finding for course in view.courses for event in events(course)):
        course = courses[worst.case]
        if worst.case.id not in found:
            changes = [finding for finding in course.findings if finding.verdict not in ("same", "still_failing")]
            found[worst.case.id] = Row(course, worst, changes if worst in changes else [worst, *changes])
    return list(found.values())


def _write_series(section: Section, writer: Writer) -> None:
    view, to = section.view, section.to
    writer.text(to.markdown, section.markdown)
    writer.page(to.matrix(), "matrix.html", section=section)
    for index, column in enumerate(view.columns):
        neighbour = view.columns[index - 1 if index else 1] if view.columns[1:] else None
        context = {"column": column, "neighbour": neighbour, "is_first": index == 0}
        writer.page(to.stack(column.stack.name), "stack.html", section=section, **context)
        for run in view.runs[column.stack.name]:
            writer.page(to.run(run), "run.html", section=section, run=run)


def _write_case(line: Line, section: Section, writer: Writer) -> None:
    view, to = section.view, section.to
    context = {"over_time": over_time(line.case, section.machines), "asv": graph_address(line.course, view)}
    writer.page(to.case(line.case), "case.html", section=section, page=CasePage.of(line, view), **context)
    for page in permanent(line.course, view):
        finding = page.events[0].finding
        histories = [side.history for side in (finding.old, finding.new) if side.history]
        stored = (result.model_dump_json() for one in histories for result in (one.screen, *one.later))
        writer.text(to.finding(finding, "json"), f"[{','.join(stored)}]\n")
        writer.page(to.finding(finding), "finding.html", section=section, page=page)
