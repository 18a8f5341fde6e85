"""A comparison as JSON, CSV, Markdown or JUnit. Each format escapes text that comes from users."""

import csv
import io
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any
from xml.etree import ElementTree

from layerlab.report.model import impact, programs
from layerlab.report.model.summary import PROGRAM_DIED, Summary, detail, left_out_of_suites, notable, warnings_of, words
from layerlab.util.markdown import as_code, as_text
from layerlab.util.printable import printable
from layerlab.verdicts import tests as of_tests
from layerlab.verdicts.findings import by_severity
from layerlab.verdicts.model import Finding, Side

MAX_MARKDOWN_ROWS, MAX_MARKDOWN_PROGRAMS = 100, 10  # a comment on a pull request may hold 65,536 characters
MAX_MARKDOWN_LINES = 12  # of an error's message

Suites = Mapping[str, Sequence[Finding]]  # findings by suite name
_NONE: Suites = {}


def as_json(
    old: str, new: str, findings: Sequence[Finding], suites: Suites = _NONE, min_coverage: float | None = None
) -> str:
    head = {"old": old, "new": new, **_summary(findings, min_coverage)}
    each = {name: _summary(of_suite, min_coverage) for name, of_suite in suites.items()}
    rows = [
        finding_row(finding)
        | {"modules": finding.case.uses, "culprits": [culprit.model_dump() for culprit in finding.culprits]}
        | _differences(finding)
        | _failure(finding)
        for finding in by_severity(findings)
    ]
    return json.dumps({"summary": head, "suites": each, "findings": rows}, indent=2)


def as_csv(
    old: str, new: str, findings: Sequence[Finding], suites: Suites = _NONE, min_coverage: float | None = None
) -> str:
    rows = [finding_row(finding) | {"modules": " ".join(finding.case.uses)} for finding in by_severity(findings)]
    rows += [
        {"verdict": "left_out", "evidence": line} for line in left_out_of_suites(finding.case for finding in findings)
    ]
    rows += [{"verdict": "not_shown", "evidence": line} for line in Summary.of(findings, min_coverage).not_shown]
    rows += [{"verdict": "warning", "evidence": line} for line in warnings_of(findings)]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({key: _no_formula(value) for key, value in row.items()} for row in rows)
    return text.getvalue().rstrip("\n")


def as_markdown(
    old: str, new: str, findings: Sequence[Finding], suites: Suites = _NONE, min_coverage: float | None = None
) -> str:
    summary = Summary.of(findings, min_coverage)
    verdict = " ".join(filter(None, [summary.values_sentence, summary.sentence]))
    lines = [f"### {as_text(old)} → {as_text(new)}", "", f"**{as_text(verdict)}** {summary.tally}."]
    if len(suites) > 1:
        lines += ["", "| suite | verdict |", "|---|---|"]
        lines += [
            f"| {as_text(name)} | {'<br>'.join(map(as_text, _verdict(of_suite, min_coverage)))} |"
            for name, of_suite in suites.items()
        ]
    else:
        lines += [f"\n{as_text(line)}" for line in impact.lines(findings)]
    lines += [f"\nWarning: {as_text(warning)}" for warning in warnings_of(findings)]
    if shown := notable(findings):
        lines += ["", "| verdict | case | evidence |", "|---|---|---|"]
    for finding in shown[:MAX_MARKDOWN_ROWS]:
        name = f"{as_text(finding.case.name)}<br>" if finding.case.name else ""
        code = as_code(finding.case.text).replace("|", r"\|")
        evidence = "<br>".join(map(as_text, [detail(finding), *_message(finding).splitlines()[1:MAX_MARKDOWN_LINES]]))
        lines.append(f"| {words(finding.verdict)} | {name}{code} | {evidence} |")
    if len(shown) > MAX_MARKDOWN_ROWS:
        lines.append(f"\n{len(shown) - MAX_MARKDOWN_ROWS:,} less severe findings are not shown.")
    for report in programs.reports(findings)[:MAX_MARKDOWN_PROGRAMS]:
        lines += ["", "| Program | " + as_code(report.case.text).replace("|", r"\|") + " |", "|---|---|"]
        lines += [f"| {name} | {as_text(text)} |" for name, text in report.rows.items()]
    if summary.left_out:
        lines += ["", "Left out:", "", *(f"- {as_text(line)}" for line in summary.left_out)]
    return "\n".join(lines)


def as_junit(
    old: str, new: str, findings: Sequence[Finding], suites: Suites = _NONE, min_coverage: float | None = None
) -> str:
    """A test for each case: failed if it regressed, an error if it was lost, skipped if unclear or known to fail."""
    suite = ElementTree.Element("testsuite", name=printable(f"{old} to {new}"))
    tests: dict[str, ElementTree.Element] = {}
    for finding in sorted(by_severity(findings), key=lambda finding: (not finding.is_regression, not finding.is_lost)):
        if finding.case.id in tests:
            continue
        name = printable(finding.case.name or finding.case.ops[0])
        tests[finding.case.id] = test = ElementTree.SubElement(
            suite, "testcase", classname=name, name=printable(finding.case.text)
        )
        if finding.is_worse or finding.new.only_built or finding.verdict in ("unclear", "still_failing", "flaky"):
            message = printable(f"{words(finding.verdict)}: {detail(finding)}")
            kind = "failure" if finding.is_regression else "error" if finding.is_lost else "skipped"
            ElementTree.SubElement(test, kind, message=message).text = printable(_message(finding)) or None
    for line in left_out_of_suites(finding.case for finding in findings):
        test = ElementTree.SubElement(suite, "testcase", classname="left out", name=printable(line))
        ElementTree.SubElement(test, "skipped", message="no case covers this part of the model")
    summary = Summary.of(findings, min_coverage)
    for reason in [PROGRAM_DIED, *summary.not_shown] if summary.program_died else summary.not_shown:
        test = ElementTree.SubElement(suite, "testcase", classname="not shown", name=printable(reason))
        ElementTree.SubElement(test, "error", message=printable(reason))
    verdicts = [
        f"{name}: {' '.join(_verdict(of_suite, min_coverage))}" for name, of_suite in suites.items()
    ] or _verdict(findings, min_coverage)
    warnings = [f"warning: {warning}" for warning in warnings_of(findings)]
    ElementTree.SubElement(suite, "system-out").text = printable("\n".join([*verdicts, *warnings]))
    counted = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}
    for attribute, path in counted.items():
        suite.set(attribute, str(len(suite.findall(path))))
    ElementTree.indent(suite)
    return ElementTree.tostring(suite, encoding="unicode")


FORMATS: dict[str, Callable[..., str]] = {
    "markdown": as_markdown,
    "junit": as_junit,
    "csv": as_csv,
    "json": as_json,
}


def _verdict(findings: Sequence[Finding], min_coverage: float | None) -> list[str]:
    return [Summary.of(findings, min_coverage).sentence, *impact.lines(findings)]


def _summary(findings: Sequence[Finding], min_coverage: float | None) -> dict[str, Any]:
    summary, time = Summary.of(findings, min_coverage), impact.LayerTime.of(findings)
    return {
        "verdict": summary.sentence,
        **asdict(summary),
        "warnings": warnings_of(findings),
        "programs": {report.case.text: report.rows for report in programs.reports(findings)},
        "modules": impact.affected_modules(findings),
        "layer_time": time and asdict(time) | {"new": time.new},
    }


def _differences(finding: Finding) -> dict[str, Any]:
    if (first := finding.first_difference) is None:
        return {}
    shown = first.model_dump(exclude={"address", "function", "is_repair"})
    return {"first_difference": shown, "places": list(dict.fromkeys(found.place for found in finding.differences))}


def _failure(finding: Finding) -> dict[str, Any]:
    old, new = finding.old.history, finding.new.history
    found: dict[str, Any] = {"message": message} if (message := _message(finding)) else {}
    if (
        finding.metric == "status"
        and old
        and new
        and any(r.program and r.program.tests for r in (old.result, new.result))
    ):
        found["tests"] = of_tests.changes(old.runs, new.runs)._asdict()
    return found


def _message(finding: Finding) -> str:
    """A program's whole error on the new stack. A library's remedy is often in its later lines."""
    new = finding.new.history
    return new.result.message if finding.metric == "status" and new and new.failures and new.result.program else ""


def finding_row(finding: Finding) -> dict[str, Any]:
    change = finding.change
    return {
        "case": finding.case.text,
        "name": finding.case.name,
        "verdict": finding.verdict,
        "metric": finding.metric,
        "regression": finding.is_regression,
        "known": finding.known and str(finding.known),
        "old_status": _status(finding.old),
        "new_status": _status(finding.new),
        **{key: change and getattr(change, key) for key in ("old", "new", "ratio", "low", "high", "rounds")},
        "evidence": detail(finding),
        "accepted": finding.accepted,
        "severity": finding.new.history.result.severity if finding.new.history else None,
        "lost": finding.is_lost,
        "payback_calls": finding.payback_calls,
    }


def _status(side: Side) -> str | None:
    return side.history.result.status if side.history else None


def _no_formula(value: object) -> object:
    value = printable(value) if isinstance(value, str) else value
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
