"""Asks a case for its repro script, from what the lab saw of its bug."""

import math
from dataclasses import dataclass

from layerlab.cases.interface import Case, ReproStyle
from layerlab.cases.repro.script import Repro
from layerlab.cases.symptom import WrongValues
from layerlab.results.records import Result
from layerlab.verdicts.metrics import Metric


@dataclass(frozen=True)
class Subject:
    """What a script is to show."""

    case: Case
    seen: Result
    symptom: str
    wrong: WrongValues | None = None
    metric: Metric | None = None
    limit: float = math.inf  # of the metric

    def script(self, style: ReproStyle) -> Repro | None:
        metric = self.metric.name if self.metric else None
        return self.case.repro(self.seen.symptom(wrong=self.wrong, metric=metric, limit=self.limit), style)


def shortest(subject: Subject) -> Repro | None:
    """With torch's random values, where those will do."""
    return subject.script("random_inputs")


def short(subject: Subject, same_bits: bool = True) -> Repro | None:
    """One file with the lab's own inputs, where the case can have one."""
    return subject.script("exact_inputs" if same_bits else "random_inputs")


def whole(subject: Subject) -> Repro:
    """With a copy of the worker, which runs the case just as the lab does."""
    script = subject.script("with_worker")
    assert script
    return script
