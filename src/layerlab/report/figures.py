"""A case's time and memory on one stack, from all the processes that measured it."""

from dataclasses import dataclass
from functools import cached_property

from layerlab.results.history import History


@dataclass(frozen=True)
class Spread:
    processes: list[list[float]]  # the samples of each

    @cached_property
    def samples(self) -> list[float]:
        return sorted(sample for samples in self.processes for sample in samples)

    def quantile(self, share: float) -> float:
        index, rest = divmod(share * (len(self.samples) - 1), 1)
        below = self.samples[int(index)]
        return below + rest * (self.samples[int(index) + 1] - below) if rest else below

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    @property
    def interval(self) -> tuple[float, float]:
        """The middle 80% of the samples."""
        return self.quantile(0.1), self.quantile(0.9)


def time_of(history: History | None) -> Spread | None:
    """Disturbed samples count only where there are no others, and two timers are never mixed."""
    if history is None or history.failures:
        return None
    timings = [result.timing for result in (history.screen, *history.rounds.values()) if result.timing]
    timings = [timing for timing in timings if not timing.disturbed] or timings
    return Spread([one.device_samples for one in timings if one.timer == timings[-1].timer]) if timings else None


def memory_of(history: History | None) -> Spread | None:
    if history is None or history.failures:
        return None
    peaks = (result.peak_memory for result in (history.screen, *history.rounds.values()))
    processes = [[float(peak)] for peak in peaks if peak is not None]
    return Spread(processes) if processes else None
