"""The runs of one stack on one machine over time, such as those of a nightly job."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from layerlab.cases.interface import Case
from layerlab.results.history import History
from layerlab.results.records import Machine
from layerlab.results.store import Store
from layerlab.stacks.loaded import Probe
from layerlab.verdicts.findings import fails_anew

MAX_PAUSE_SECONDS = 3600  # between the shards of one run


@dataclass
class Run:
    """One screening of some cases, by one process or by several shards."""

    name: str  # the run id of its first process in the store, so it never changes
    stack: str
    machine: Machine
    probe: Probe
    started: float
    ended: float
    histories: dict[Case, History]
    before: dict[Case, History] = field(default_factory=dict)  # each case's latest history before this run

    @property
    def failing(self) -> int:
        return sum(bool(history.failures) for history in self.histories.values())

    @property
    def ran(self) -> int:
        return sum(bool(history.runs) for history in self.histories.values())

    @property
    def broken(self) -> list[Case]:
        return [case for case, old in self.before.items() if fails_anew(case, old, self.histories[case])]

    @property
    def fixed(self) -> list[Case]:
        passing = (case for case, history in self.histories.items() if history.runs and not history.failures)
        return [case for case in passing if case in self.before and self.before[case].failures]

    def takes(self, later: "Run") -> bool:
        return (
            later.probe.fingerprint == self.probe.fingerprint
            and later.started - self.ended < MAX_PAUSE_SECONDS
            and self.histories.keys().isdisjoint(later.histories)
        )


def runs_of(stack: str, machine: Machine, cases: Iterable[Case], store: Store) -> list[Run]:
    """The stack's runs on this machine, oldest first, under every fingerprint that its name has had."""
    records = (one for one in store.stacks if one.stack == stack and one.machine and one.machine.id == machine.id)
    probes = {record.probe.fingerprint: record.probe for record in records if record.probe}
    processes: dict[tuple[str, str], dict[Case, History]] = {}
    for case in cases:
        for fingerprint in probes:
            for history in store.histories(case.id, fingerprint, machine):
                processes.setdefault((history.screen.run, fingerprint), {})[case] = history
    parts = []
    for (name, fingerprint), histories in processes.items():
        times = [history.screen.recorded for history in histories.values()]
        parts.append(Run(name, stack, machine, probes[fingerprint], min(times), max(times), histories))

    runs: list[Run] = []
    for part in sorted(parts, key=lambda part: part.started):
        if runs and runs[-1].takes(part):
            runs[-1].histories |= part.histories
            runs[-1].ended = max(runs[-1].ended, part.ended)
        else:
            runs.append(part)
    latest: dict[Case, History] = {}
    for run in runs:
        run.before = {case: latest[case] for case in run.histories if case in latest}
        latest |= {case: history for case, history in run.histories.items() if history.runs}
    return runs
