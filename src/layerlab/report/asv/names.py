"""The names of benchmarks and machines in asv."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from urllib.parse import urlencode

from layerlab.cases.interface import Case
from layerlab.report.model.figures import Spread, is_disturbed, memory_of, memory_on, time_of, time_on
from layerlab.report.model.views import View
from layerlab.results.history import History
from layerlab.results.records import Machine
from layerlab.verdicts.model import Side
from layerlab.verdicts.series import CaseSeries

_FAILING_UNIT = "failing (1) or passing (0)"  # asv treats an increase as a regression


@dataclass(frozen=True)
class Kind:
    prefix: str
    type: str
    unit: str
    title: str
    read: Callable[[History], float | None]
    applies: Callable[[History], bool] = lambda history: history.got_past_build or not history.result.build

    def on_side(self, case_series: CaseSeries, side: Side) -> float | None:
        if not (side.history and side.history.runs and self.applies(side.history)):
            return None
        if self is VALUES:
            return changes_up_to(case_series, side)
        if self is FAILS and side.history.failures and any(side is other for other in case_series.ran):
            return _harm(case_series, side)
        if self is MEMORY:
            return _centre(memory_on(case_series, side))
        return _centre(time_on(case_series, side)) if self is TIME else self.read(side.history)

    def name(self, case: Case) -> str:
        words = re.findall(r"[A-Za-z0-9]+", (case.name or "")[:40])
        return f"{case.ops[0].replace('.', '_')}.{'_'.join([self.prefix, *words, case.id])}"

    def pretty_name(self, case: Case) -> str:
        return f"{self.title}: {case.name} ({case.text})" if case.name else f"{self.title}: {case.text}"


def _centre(spread: Spread | None) -> float | None:
    return spread.centre if spread else None


def _has_sound_time(history: History) -> bool:
    return FAILS.applies(history) and not is_disturbed(history)


def _has_build(history: History) -> bool:
    return history.result.build is not None


def _build_fails(history: History) -> float:
    return float(any(run.build and not run.build.passed for run in history.runs))


FAILS = Kind("track_failing", "track", _FAILING_UNIT, "pass/fail", lambda h: float(bool(h.failures)))
TIME = Kind("time", "time", "seconds", "device time", lambda h: _centre(time_of(h)), _has_sound_time)
MEMORY = Kind("peakmem", "peakmemory", "bytes", "peak memory", lambda h: _centre(memory_of(h)))
BUILD_FAILS = Kind("track_build_failing", "track", _FAILING_UNIT, "build pass/fail", _build_fails, _has_build)
BUILD_TIME = Kind("time_build", "time", "seconds", "build time", lambda h: h.result.build_time, _has_build)
# Values are compared between two stacks, so they have no reading on one. `changes_up_to` gives this graph's points.
VALUES = Kind("track_values", "track", "changes so far", "changes of values", lambda h: None, lambda h: True)
KINDS = (FAILS, TIME, MEMORY, BUILD_FAILS, BUILD_TIME)


def changes_up_to(case_series: CaseSeries, side: Side) -> float | None:
    """How often a program's values have changed along the series. None if this stack's were not compared."""
    order, findings = [other.stack for other in case_series.sides], case_series.findings
    decided = (f for f in findings if f.values and f.values.agreement != "undecided")
    if not any(side.stack in (finding.old.stack, finding.new.stack) for finding in decided):
        return None
    changed = {finding.new.stack for finding in findings if finding.verdict == "changed"}
    return float(len(changed & set(order[: order.index(side.stack) + 1])))


def _harm(case_series: CaseSeries, side: Side) -> float:
    """1 for a failure, but halved for each time that it later turns into a worse one, so that the graph steps there."""
    order = [other.stack for other in case_series.ran]
    later = takewhile(
        lambda other: other.history and other.history.failures, case_series.ran[order.index(side.stack) + 1 :]
    )
    broken = {f.new.stack for f in case_series.findings if f.verdict == "broke"}
    return 0.5 ** sum(other.stack in broken for other in later)


def machine_name(machine: Machine) -> str:
    return "-".join([*re.findall(r"[A-Za-z0-9]+", machine.model), machine.id[:6]])


def graph_address(case_series: CaseSeries, view: View) -> str | None:
    """The address, within asv's site, of the case's pass/fail graph if it ever fails, or else of its time graph."""
    ran = [side.history for side in case_series.sides if side.history and side.history.runs]
    kinds = (FAILS, BUILD_FAILS) if any(history.failures for history in ran) else (TIME, BUILD_TIME)
    kind = next((kind for kind in kinds if any(map(kind.applies, ran))), None)
    if kind is None or view.machine is None:
        return None
    where = urlencode({"branch": view.series.name, "machine": machine_name(view.machine)})
    return f"index.html#{kind.name(case_series.case)}?{where}"
