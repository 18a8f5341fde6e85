"""What findings mean for a model: the modules that they touch, and the time of all its layer calls."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from layerlab.cases.interface import Case
from layerlab.util import units
from layerlab.verdicts.findings import by_severity
from layerlab.verdicts.metrics import DEVICE_TIME
from layerlab.verdicts.model import Finding

MAX_NAMED = 8
_THAT = {
    "broke": "that broke",
    "changed": "whose values changed",
    "flaky": "that are flaky",
    "slower": "that are slower",
    "more_memory": "that use more memory",
}


@dataclass(frozen=True)
class LayerTime:
    """A model's summed device time in seconds, each case weighted by its calls. Only confirmed changes count."""

    old: float
    lost: float
    gained: float
    calls: int
    failing_calls: int  # calls that fail on either stack, and so are left out of the sum
    unknown_calls: int
    threshold: float | None = None  # the ratio that a change had to reach, if it was not the default

    @classmethod
    def of(cls, findings: Iterable[Finding]) -> "LayerTime | None":
        by_case: dict[Case, list[Finding]] = {}
        for finding in findings:
            by_case.setdefault(finding.case, []).append(finding)
        metric = next((of_case[0].metrics.get(DEVICE_TIME.name) for of_case in by_case.values()), None)
        if metric is None:  # device time was not compared
            return None
        old = lost = gained = 0.0
        calls = failing = unknown = 0
        for case, case_findings in by_case.items():
            count, sides = sum(case.uses.values()), (case_findings[0].old.history, case_findings[0].new.history)
            timed = next((finding for finding in case_findings if finding.metric == "device_time"), None)
            screened = sides[0].screen.device_time if sides[0] and case_findings[0].compared else None
            if any(history and history.failures for history in sides):
                failing += count
            elif not screened or (timed and timed.verdict == "unclear"):
                unknown += count
            else:
                change = timed.change if timed else None
                before = count * (change.old if change else screened)
                difference = before * (change.ratio - 1) if change else 0.0
                old, calls = old + before, calls + count
                lost, gained = lost + max(0, difference), gained + max(0, -difference)
        threshold = None if metric.factor == DEVICE_TIME.factor else metric.factor["cpu"]
        return cls(old, lost, gained, calls, failing, unknown, threshold) if calls + failing + unknown else None

    @property
    def new(self) -> float:
        return self.old + self.lost - self.gained

    def __str__(self) -> str:
        apart = [f"{self.failing_calls:,} failing"] if self.failing_calls else []
        apart += [f"{self.unknown_calls:,} unclear or not run"] if self.unknown_calls else []
        rest = f" Calls that are not in the sum: {' and '.join(apart)}." if apart else ""
        if not self.calls:
            return f"No layer call's time could be compared.{rest}"
        if self.threshold:
            rest = f" Changes of less than {self.threshold:g}x were not looked for.{rest}"
        start = f"Summed time of {units.count(self.calls, 'layer call')}: {units.seconds(self.old)}"
        if not self.lost + self.gained:
            return f"{start}.{rest}" if self.threshold else f"{start}, with no confirmed change.{rest}"
        both = f"{units.seconds(self.lost)} lost, {units.seconds(self.gained)} gained"
        return f"{start} → {units.seconds(self.new)}, {self.new / self.old - 1:+.1%} ({both}).{rest}"


def affected_modules(findings: Iterable[Finding]) -> dict[str, list[str]]:
    """The modules that call a regressed case, by verdict, the most severe verdict first."""
    modules: dict[str, dict[str, int]] = {}
    for finding in by_severity(finding for finding in findings if finding.is_regression and finding.case.uses):
        modules.setdefault(finding.verdict, {}).update(finding.case.uses)
    return {verdict: list(names) for verdict, names in modules.items()}


def lines(findings: Sequence[Finding]) -> list[str]:
    affected = [f"Modules {_THAT[verdict]}: {_named(names)}." for verdict, names in affected_modules(findings).items()]
    return [*affected, *filter(None, [str(LayerTime.of(findings) or "")])]


def _named(modules: Sequence[str]) -> str:
    more = f" and {len(modules) - MAX_NAMED:,} more" if len(modules) > MAX_NAMED else ""
    return ", ".join(modules[:MAX_NAMED]) + more
