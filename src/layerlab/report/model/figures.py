"""A case's time and memory on one stack, from all the processes that measured it."""

import statistics
from dataclasses import dataclass, replace
from itertools import chain

from layerlab.results.history import History
from layerlab.verdicts.metrics import DEVICE_TIME, MEMORY, Metric
from layerlab.verdicts.model import Finding, Side
from layerlab.verdicts.ratios import rounds
from layerlab.verdicts.series import CaseSeries
from layerlab.verdicts.statistics import quantile


@dataclass(frozen=True)
class Spread:
    processes: list[list[float]]  # the samples of each process
    centre: float  # the figure that pages show
    interval: tuple[float, float]  # the middle 80% of the samples
    source: str = ""  # how `centre` was worked out

    @classmethod
    def of(cls, processes: list[list[float]]) -> "Spread | None":
        if not (samples := sorted(chain(*processes))):
            return None
        source = f"median of {len(samples):,} samples" if samples[0] != samples[-1] else ""
        return cls(processes, quantile(samples, 0.5), (quantile(samples, 0.1), quantile(samples, 0.9)), source)


def time_of(history: History | None) -> Spread | None:
    """The device time. Disturbed samples count only if there are no others, and timers are never mixed."""
    if history is None or history.failures:
        return None
    timings = [result.timing for result in (history.screen, *history.rounds.values()) if result.timing]
    timings = [timing for timing in timings if not timing.disturbed] or timings
    timings = [timing for timing in timings if timing.timer == timings[-1].timer]
    spread = Spread.of([timing.device_samples for timing in timings])
    if spread and timings[-1].statistic == "mean":
        source = f"median of {len(timings)} runs' mean steps" if timings[1:] else "mean of the steps"
        return replace(spread, centre=statistics.median(timing.device_time for timing in timings), source=source)
    return spread


def is_disturbed(history: History | None) -> bool:
    return history is not None and history.is_disturbed


def deciding(finding: Finding, side: Side) -> Spread | None:
    """One side's samples in the rounds that decided a finding. Their centre is the figure that the finding states."""
    if not (side.history and finding.change):
        return None
    metric, results = finding.metrics[finding.metric], [side.history.rounds[key] for key in finding.rounds]
    if metric.name == DEVICE_TIME.name:
        spread = Spread.of([result.timing.device_samples for result in results if result.timing])
    else:
        spread = Spread.of([[value] for result in results if (value := metric.read(result)) is not None])
    change, statistic = finding.change, "median" if finding.change.is_understated else "geometric mean"
    centre, other = (change.new, finding.old) if side is finding.new else (change.old, finding.new)
    counted = f"{change.rounds} rounds" if change.is_understated else rounds(change)
    return spread and replace(spread, centre=centre, source=f"{statistic} of {counted} against {other.stack}")


def time_on(case_series: CaseSeries, side: Side) -> Spread | None:
    return of_finding(case_series, side, DEVICE_TIME) or time_of(side.history)


def memory_on(case_series: CaseSeries, side: Side) -> Spread | None:
    return of_finding(case_series, side, MEMORY) or memory_of(side.history)


def of_finding(case_series: CaseSeries, side: Side, metric: Metric) -> Spread | None:
    """Returns the samples behind a stack's finding, so that a page does not show two figures for one stack."""
    confirmed = [finding for finding in case_series.findings if finding.metric == metric.name and finding.rounds]
    as_new, as_old = ([f for f in confirmed if side is getattr(f, role)] for role in ("new", "old"))
    finding = min(as_new + as_old, key=lambda found: found.verdict == "unclear", default=None)
    return deciding(finding, side) if finding else None


def memory_of(history: History | None) -> Spread | None:
    if history is None or history.failures:
        return None
    peaks = (result.peak_memory for result in (history.screen, *history.rounds.values()))
    return Spread.of([[float(peak)] for peak in peaks if peak is not None])
