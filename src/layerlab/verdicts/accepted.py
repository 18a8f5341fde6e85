"""Accepted findings: regressions that a team has reviewed, and that no longer fail its CI gate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from layerlab.cases.interface import Case
from layerlab.cases.known import parsed_as
from layerlab.cases.text import parse_case
from layerlab.cases.values import NUMBER, choice
from layerlab.util import yamlfile
from layerlab.util.errors import LabError
from layerlab.util.yamlnode import Node
from layerlab.verdicts import tests
from layerlab.verdicts.metrics import METRICS
from layerlab.verdicts.model import VERDICTS, Finding
from layerlab.worker.protocol import FAILING, Severity

RATIO_SLACK = 1.25  # a change that has grown by more than this is a new finding

_KINDS = {
    "verdict": choice(*VERDICTS),
    "metric": choice("status", "values", *METRICS),
    "new_status": choice(*FAILING, "pass", "invalid", "skipped"),
    "ratio": NUMBER,
    "severity": choice(*get_args(Severity)),
}
# The other keys that `compare --format json` prints. They are ignored, so that its output is a valid file as it is.
_PRINTED = {"name", "regression", "known", "accepted", "old_status", "old", "new", "low", "high", "rounds", "evidence"}
_PRINTED |= {"lost", "payback_calls", "culprits", "first_difference", "message"}


@dataclass(frozen=True)
class Accepted:
    case: Case
    reason: str
    place: str
    verdict: str | None = None
    metric: str | None = None
    new_status: str | None = None
    ratio: float | None = None
    severity: str | None = None
    places: tuple[str, ...] = ()  # where a program's values may differ, or its tests fail; anywhere, if there are none

    def covers(self, finding: Finding) -> bool:
        status = finding.new.history.result.status if finding.new.history else None
        pairs = (self.verdict, finding.verdict), (self.metric, finding.metric), (self.new_status, status)
        has_grown = self.ratio and finding.change and finding.change.ratio > self.ratio * RATIO_SLACK
        if self.severity == "imprecise" and finding.new.history:
            has_grown = finding.new.history.result.severity != "imprecise"
        if self.places:
            has_grown = not (places := _places_of(finding)) or not places <= set(self.places)
        return self.is_about(finding.case) and all(wanted in (None, seen) for wanted, seen in pairs) and not has_grown

    def is_about(self, case: Case) -> bool:
        """A script whose text hides a secret cannot be read back, so it is known by that text."""
        return case.text == self.case.text if self.case.problem else case == self.case


def _places_of(finding: Finding) -> set[str]:
    old, new = finding.old.history, finding.new.history
    if finding.metric == "status" and old and new and all(run.reached_its_end for run in new.runs):
        of_tests = tests.changes(old.runs, new.runs)
        return {*of_tests.broke, *of_tests.flaky}
    return {difference.place for difference in finding.differences}


def read_accepted(path: Path) -> list[Accepted]:
    root = yamlfile.read(path)
    if isinstance(root.value, dict):
        top = root.fields("a file of accepted findings", {"summary", "suites", "findings"})
        root = top.get("findings", Node([], root.place))
    found = (_accepted(entry, path) for entry in root.items("findings"))
    return [entry for entry in found if entry.verdict in (None, "broke", "changed", "flaky", "slower", "more_memory")]


def accept(findings: Sequence[Finding], accepted: Sequence[Accepted]) -> tuple[list[Finding], list[Accepted]]:
    """Returns the findings with the accepted ones marked, and the entries for compared cases that matched nothing."""
    marked, used = [], set()
    for finding in findings:
        covering = [entry for entry in accepted if finding.is_worse and entry.covers(finding)]
        marked.append(replace(finding, accepted=covering[0].reason) if covering else finding)
        used.update(covering)
    compared = {finding.case for finding in findings if finding.compared}
    return marked, [entry for entry in accepted if entry not in used and entry.case in compared]


def _accepted(entry: Node, path: Path) -> Accepted:
    known = {"case", "reason", "modules", "places", "tests", *_KINDS, *_PRINTED}
    keys = {"case": entry} if isinstance(entry.value, str) else entry.fields("an accepted finding", known)
    if "case" not in keys:
        raise LabError("an accepted finding needs a 'case' key with the case's text", entry.place)
    reason = keys["reason"].text("reason") if "reason" in keys else ""
    filled = [key for key in _KINDS if key in keys and keys[key].text(key).lower() not in ("", "null")]
    given = {key: parsed_as(_KINDS[key], key, keys[key]) for key in filled}
    listed = [keys[key] for key in ("places", "tests") if key in keys]
    if "tests" in keys and isinstance(keys["tests"].value, dict):  # as `compare` prints them
        listed[-1:] = [node for change, node in keys["tests"].keyed("tests").items() if change in ("broke", "flaky")]
    places = tuple(place.text("a place") for node in listed for place in node.items("places"))
    case = parse_case(keys["case"].text("case"), keys["case"].place)
    return Accepted(case, reason or f"listed in {path.name}", entry.place, places=places, **given)
