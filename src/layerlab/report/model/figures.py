"""A case's time and memory on one stack, from all the processes that measured it."""

from dataclasses import dataclass
from itertools import chain

from layerlab.results.history import History
from layerlab.verdicts.statistics import quantile


@dataclass(frozen=True)
class Spread:
    processes: list[list[float]]  # the samples of each process
    median: float
    interval: tuple[float, float]  # the middle 80% of the samples

    @classmethod
    def of(cls, processes: list[list[float]]) -> "Spread | None":
        if not (samples := sorted(chain(*processes))):
            return None
        return cls(processes, quantile(samples, 0.5), (quantile(samples, 0.1), quantile(samples, 0.9)))


def time_of(history: History | None) -> Spread | None:
    """The device time. Disturbed samples count only if there are no others, and timers are never mixed."""
    if history is None or history.failures:
        return None
    timings = [result.timing for result in (history.screen, *history.rounds.values()) if result.timing]
    timings = [timing for timing in timings if not timing.disturbed] or timings
    return Spread.of([one.device_samples for one in timings if one.timer == timings[-1].timer])


def memory_of(history: History | None) -> Spread | None:
    if history is None or history.failures:
        return None
    peaks = (result.peak_memory for result in (history.screen, *history.rounds.values()))
    return Spread.of([[float(peak)] for peak in peaks if peak is not None])
