"""What the hunts of a series found on one machine."""

from collections.abc import Sequence
from dataclasses import dataclass

from layerlab.cases.interface import Case
from layerlab.hunt.record import FoundBug
from layerlab.hunt.suite import distinct_bugs
from layerlab.report.model.views import View
from layerlab.util import units


@dataclass(frozen=True)
class Hunted:
    bugs: Sequence[tuple[Case, FoundBug]]
    sentence: str

    @classmethod
    def of(cls, view: View) -> "Hunted | None":
        hunts = [hunt for hunt in view.series.hunts if hunt.machine == view.machine]
        if not hunts:
            return None
        bugs = sorted(distinct_bugs(view.series.hunts, view.machine).items(), key=lambda pair: pair[1].rank)
        tried, waiting = sum(hunt.tried for hunt in hunts), sum(len(hunt.unconfirmed) for hunt in hunts)
        kernels = {kernel for hunt in hunts for kernel in hunt.kernels}
        sentence = (
            f"{units.count(len(hunts), 'hunt')} ran {units.count(tried, 'random case')}, reached "
            f"{units.count(len(kernels), 'kernel')} and found {units.count(len(bugs), 'bug')}."
        )
        if any(hunt.own_errors for hunt in hunts):
            sentence += " layerlab itself failed on some cases, so bugs may have been missed."
        if waiting:
            sentence += f" No time was left to confirm {units.count(waiting, 'suspect')}."
        return cls(bugs, sentence)
