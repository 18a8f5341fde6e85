"""The runs of one stack on one machine over time, such as those of a nightly job."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from layerlab.cases.interface import Case
from layerlab.report.model.figures import memory_of, time_of
from layerlab.results.history import History
from layerlab.results.records import Machine
from layerlab.results.store import Entry, Store, stack_keys
from layerlab.stacks.loaded import Probe
from layerlab.verdicts.model import fails_anew

MAX_PAUSE_SECONDS = 3600  # between the shards of one run


class Point:
    """A case in one run. Most are a plain pass, which the store's index describes; only the others are read."""

    __slots__ = ("_entries", "_store", "has_failed", "has_run", "is_disturbed", "is_plain", "memory", "seconds", "word")

    def __init__(self, store: Store, entries: list[Entry]) -> None:
        self._store, self._entries = store, entries
        self.is_plain = len(entries) == 1 and entries[0].seconds is not None
        self.word, self.has_run, self.has_failed, self.is_disturbed = "pass", True, False, False
        self.seconds = entries[0].seconds
        self.memory: float | None = entries[0].memory
        if not self.is_plain:
            history = self.history
            self.word = "built" if history.only_built and not history.is_flaky else history.word
            self.has_run, self.has_failed = bool(history.runs), bool(history.failures)
            spreads = time_of(history), memory_of(history)
            self.seconds, self.memory = (spread.centre if spread else None for spread in spreads)
            self.is_disturbed = history.is_disturbed

    @property
    def history(self) -> History:
        return self._store.history_of(self._entries)

    @property
    def recorded(self) -> float:
        return self._entries[0].recorded

    @property
    def run(self) -> str:
        return self._entries[0].run

    @property
    def was_followed_up(self) -> bool:
        return len(self._entries) > 1


class Histories(Mapping[Case, History]):
    """Reads each history when it is asked for."""

    def __init__(self, points: dict[Case, Point]) -> None:
        self.points = points

    def __getitem__(self, case: Case) -> History:
        return self.points[case].history

    def __contains__(self, case: object) -> bool:
        return case in self.points

    def __iter__(self) -> Iterator[Case]:
        return iter(self.points)

    def __len__(self) -> int:
        return len(self.points)


@dataclass
class Run:
    """One screening of some cases, by one process or by several shards."""

    name: str  # the run id of its first process in the store
    stack: str
    machine: Machine
    probe: Probe
    started: float
    ended: float
    histories: Histories
    before: Histories = field(default_factory=lambda: Histories({}))  # each case's latest history before this run
    other_names: list[str] = field(default_factory=list)  # the run ids of its later processes, which are addresses too

    @property
    def points(self) -> dict[Case, Point]:
        return self.histories.points

    @cached_property
    def failing(self) -> int:
        return sum(point.has_failed for point in self.points.values())

    @cached_property
    def ran(self) -> int:
        return sum(point.has_run for point in self.points.values())

    @cached_property
    def broken(self) -> list[Case]:
        failing = (case for case, point in self.points.items() if point.has_failed and case in self.before)
        return [case for case in failing if fails_anew(case, self.before[case], self.histories[case])]

    @cached_property
    def fixed(self) -> list[Case]:
        failed = (case for case, point in self.before.points.items() if point.has_failed)
        return [case for case in failed if self.points[case].has_run and not self.points[case].has_failed]

    def takes(self, later: "Run") -> bool:
        return (
            later.probe.fingerprint == self.probe.fingerprint
            and later.started - self.ended < MAX_PAUSE_SECONDS
            and self.points.keys().isdisjoint(later.points)
        )


def runs_of(stack: str, machine: Machine, cases: Iterable[Case], store: Store) -> list[Run]:
    """The stack's runs on this machine, oldest first, under every fingerprint that its name has had."""
    on_machine = (record for record in store.stacks if record.machine and record.machine.id == machine.id)
    recorded = (record.probe for record in on_machine if record.stack == stack and record.probe)
    known = list({(probe.fingerprint, probe.environment): probe for probe in recorded}.values())
    probes = {probe.fingerprint: probe for probe in known}
    processes: dict[tuple[str, str], dict[Case, Point]] = {}
    for case in cases:
        for key, fingerprint in {key: probe.fingerprint for probe in known for key in stack_keys(case, probe)}.items():
            entries = store.entries(case.id, key, machine)
            screens = [index for index, entry in enumerate(entries) if entry.is_screen]
            for start, end in pairwise([*screens, len(entries)]):  # of two screenings in one run, the second counts
                processes.setdefault((entries[start].run, fingerprint), {})[case] = Point(store, entries[start:end])
    parts = []
    for (name, fingerprint), points in processes.items():
        times = [point.recorded for point in points.values()]
        parts.append(Run(name, stack, machine, probes[fingerprint], min(times), max(times), Histories(points)))

    runs: list[Run] = []
    for part in sorted(parts, key=lambda part: part.started):
        if runs and runs[-1].takes(part):
            runs[-1].points.update(part.points)
            runs[-1].ended = max(runs[-1].ended, part.ended)
            runs[-1].other_names.append(part.name)
        else:
            runs.append(part)
    latest: dict[Case, Point] = {}
    for run in runs:
        run.before = Histories({case: latest[case] for case in run.points if case in latest})
        latest |= {case: point for case, point in run.points.items() if point.has_run}
    return runs
