"""Gets a case's repro script, given how its bug showed."""

import math
from dataclasses import dataclass

from layerlab.cases.interface import Case
from layerlab.cases.repro.script import Repro
from layerlab.cases.symptom import WrongValues
from layerlab.cases.triage_support import support_for
from layerlab.cases.variants import ReproStyle
from layerlab.results.records import Result
from layerlab.verdicts.metrics import Metric


@dataclass(frozen=True)
class Subject:
    """The case and the bug that a repro script must show."""

    case: Case
    seen: Result
    symptom: str
    wrong: WrongValues | None = None
    metric: Metric | None = None
    limit: float = math.inf  # the script fails if the metric exceeds this

    def script(self, style: ReproStyle) -> Repro | None:
        metric = self.metric.name if self.metric else None
        symptom = self.seen.symptom(wrong=self.wrong, metric=metric, limit=self.limit)
        return support_for(self.case).repro(self.case, symptom, style)


def shortest(subject: Subject) -> Repro | None:
    """A script with random inputs from torch, or None if the case or its bug needs more than that."""
    return subject.script("random_inputs")


def short(subject: Subject) -> Repro | None:
    """A single-file script with the exact inputs that layerlab used, or None if the case cannot have one."""
    return subject.script("exact_inputs")


def whole(subject: Subject) -> Repro:
    """A script that comes with a copy of the worker, and so runs the case exactly as layerlab does."""
    script = subject.script("with_worker")
    assert script
    return script
