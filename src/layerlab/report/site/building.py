"""Builds the static site."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path

from layerlab.report.asv.names import graph_address
from layerlab.report.model import known_bugs
from layerlab.report.model.addresses import KNOWN_BUGS
from layerlab.report.model.groups import events
from layerlab.report.model.summary import notable
from layerlab.report.model.views import View
from layerlab.report.site.case_page import CasePage, over_time, permanent
from layerlab.report.site.cells import Line
from layerlab.report.site.overview import Section
from layerlab.report.site.writer import Writer
from layerlab.report.staging import staged
from layerlab.util.folder import Folder
from layerlab.util.forking import Job, on_all_cores
from layerlab.verdicts.model import Finding
from layerlab.verdicts.series import CaseSeries


@dataclass(frozen=True)
class Row:
    """A case, with its findings in the order of the series."""

    case_series: CaseSeries
    worst: Finding
    findings: list[Finding]


def build_site(
    views: Sequence[View], folder: Folder, notice: str = "", instead: Mapping[str, str] | None = None
) -> Path:
    """Rebuilds the whole site, and returns the path of index.html. `notice` is shown at the top of every page.

    `instead` gives the stacks that commands should name in place of those that the reader does not have.
    """
    sections = [Section.of(view, list(views)) for view in views]
    libraries = known_bugs.libraries(views)
    with staged(folder.build / "site") as root:
        writer = Writer(folder, root, notice=notice, instead=instead, known_bugs=KNOWN_BUGS if libraries else None)
        on_all_cores([job for section in sections for job in _jobs(section, writer)])
        if libraries:
            writer.page(KNOWN_BUGS, "known_bugs.html", libraries=libraries, signs=known_bugs.SIGNS)
        writer.page("index.html", "index.html", sections=sections)
    return folder.build / "site/index.html"


def rows(view: View) -> list[Row]:
    """The cases in which something changed or is unsettled, the most severe first."""
    by_case = {case_series.case: case_series for case_series in view.by_case}
    found: dict[str, Row] = {}
    for worst in notable(event.finding for case_series in view.by_case for event in events(case_series)):
        case_series = by_case[worst.case]
        if worst.case.id not in found:
            changes = [finding for finding in case_series.findings if finding.verdict not in ("same", "still_failing")]
            found[worst.case.id] = Row(case_series, worst, changes if worst in changes else [worst, *changes])
    return list(found.values())


def _jobs(section: Section, writer: Writer) -> Iterator[Job]:
    view, to, page = section.view, section.to, partial(writer.page, section=section)
    yield partial(page, to.series, "series.html")
    yield partial(page, to.matrix(), "matrix.html")
    yield lambda: writer.text(to.markdown, section.markdown)
    for index, column in enumerate(view.columns):
        neighbour = view.columns[index - 1 if index else 1] if view.columns[1:] else None
        yield partial(
            page, to.stack(column.stack.name), "stack.html", column=column, neighbour=neighbour, is_first=not index
        )
    for run in chain(*view.runs.values()):
        yield partial(page, to.run(run), "run.html", run=run)
        yield from (partial(page, to.run(run, name), "moved.html", run=run) for name in run.other_names)
    yield partial(page, to.over_time, "over_time.html")
    for line in section.lines:
        yield partial(_write_case, line, section, writer)


def _write_case(line: Line, section: Section, writer: Writer) -> None:
    view, to = section.view, section.to
    context = {"over_time": over_time(line.case, section.machines), "asv": graph_address(line.case_series, view)}
    writer.page(to.case(line.case), "case.html", section=section, page=CasePage.of(line, view), **context)
    for page in permanent(line.case_series, view):
        finding = page.events[0].finding
        histories = [side.history for side in (finding.old, finding.new) if side.history]
        stored = (result.model_dump_json() for history in histories for result in (history.screen, *history.later))
        writer.text(to.finding(finding, "json"), f"[{','.join(stored)}]\n")
        writer.page(to.finding(finding), "finding.html", section=section, page=page)
