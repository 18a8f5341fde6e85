"""Decides whether a call is due for a check, and whether what the check finds is the fault of a library."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import torch

from ...checking.verdict import SAME_KERNEL, Tally, Verdict
from ...described_calls import Description
from ...ops.base import Inexpressible
from ...process.failures import WrongShape, classify, message
from ...protocol import Severity
from .. import journal
from ..settings import CheckOptions
from . import comparing, values
from .comparing import NOT_FINITE, TOO_LARGE, NotChecked
from .describing import Place
from .ledger import ELEMENTS_IN_A_UNIT, Entry, Ledger, Sizes
from .overflow import Overflow

MAX_CULPRITS = 8  # that one process describes and saves. It takes as many again that are more than imprecise
SAME_KERNEL_COVERAGE = 0.5  # a float64 rerun shows a kernel's faults in one dtype, but not those in all of them


@dataclass
class Seen:
    """A call that has just been made."""

    entry: Entry
    name: str
    inputs: list[torch.Tensor]
    outputs: list[torch.Tensor]
    compare: Callable[[], Verdict]  # or raises NotChecked
    describe: Callable[[], Description]
    place: Callable[[], Place]
    # With an infinite input: no result is defined, only the finite ones are, or all are.
    with_infinity: Literal["none", "finite", "all"] = "none"
    asks_for_infinity: bool = False  # as masked_fill(-inf) does
    is_due: bool = False  # for a check, however often it has had one
    operators: int = 1
    sizes: Sizes | None = None  # if `Judge.screen` has already found it due

    @property
    def work(self) -> float:
        every = self.inputs + self.outputs
        unit = ELEMENTS_IN_A_UNIT["cuda" if every and every[-1].is_cuda else "cpu"]
        return self.operators + sum(map(torch.numel, every)) / unit


class Judge:
    def __init__(self, options: CheckOptions, journal: journal.Journal, steps_taken: Callable[[], int]) -> None:
        self.journal, self.skipped = journal, options["skipped"]
        self.ledger = Ledger(options["check_seconds"], options["steps"], steps_taken)
        self.overflow, self._culprits = Overflow(journal), 0
        self.turn = threading.RLock()  # one thread checks at a time

    def screen(
        self, entry: Entry, first: list[torch.Tensor], outputs: list[torch.Tensor], work: float, is_due: bool = False
    ) -> Sizes | None:
        """Counts a call. If it is new, due again, or not finite in a new way, returns the sizes of its values."""
        with self.turn:
            entry.count += 1
            sizes = values.largest(first), values.largest(outputs)
            made = values.kind_by(sizes[1])
            if outputs:
                self.overflow.see(made)
            is_due = is_due or (made, "finite") not in entry.tried or self.ledger.takes_repeat(entry, work, sizes)
            return sizes if is_due and not entry.is_wrong else None

    def judge(self, call: Seen) -> None:
        """Checks a call if it is due, and reports what that shows."""
        entry = call.entry
        with self.turn, torch._C.DisableTorchFunction():
            if not (sizes := call.sizes or self.screen(entry, call.inputs[:1], call.outputs, call.work, call.is_due)):
                return
            made = values.kind_by(sizes[1])
            is_first_finite = math.isfinite(sizes[0]) and not call.sizes
            got = values.kind_of(call.inputs[1:] if is_first_finite else call.inputs)
            if (made, got) in entry.tried and (made, "finite") not in entry.tried:
                return
            entry.tried.add((made, got))
            self.ledger.note_check(entry, sizes)
            try:
                with comparing.undisturbed((call.outputs or call.inputs or [torch.empty(0)])[0]):
                    self._check(call, got, made)
                entry.missed = None
            except WrongShape as error:
                entry.missed = None
                self._report(call, "gross", str(error))
            except NotChecked as why:
                entry.missed = entry.missed and str(why)

    def _check(self, call: Seen, got: values.Kind, made: values.Kind) -> None:
        if got == "NaN" or (got == "inf" and call.with_infinity == "none"):
            raise NotChecked(NOT_FINITE)
        verdict = self._compared(call)
        wrong = next(iter(verdict.wrong.values()), None)
        # What a kernel makes of an infinity matters only if the script meant to have one.
        is_meant = call.with_infinity == "all" and self.overflow.origin is None
        if wrong and got == "inf" and wrong.severity == "not_finite" and not is_meant:
            raise NotChecked(NOT_FINITE)
        if wrong and any(map(_is_shared_weight, call.inputs)):
            raise NotChecked("calls on weights that other processes may change at any time")
        if wrong and not values.has_huge(call.inputs) and not _overflows(wrong, call.outputs):
            self._report(call, wrong.severity, verdict.message())
            return
        if got == "finite" and not call.asks_for_infinity:
            self.overflow.begin(made, lambda: f"{call.place()}: {call.name}")
        if wrong:
            raise NotChecked("calls on values so large that they overflow")
        if undecided := verdict.undecided:
            credit = 0.0 if made == "NaN" else SAME_KERNEL_COVERAGE  # a NaN that only its kernel confirms may be a bug
            covered = verdict.shares.right + credit * undecided.get(SAME_KERNEL, 0)
            call.entry.decided_share = max(call.entry.decided_share, covered)
            raise NotChecked(f"{call.name}, in part: {next(iter(undecided))}")

    def _compared(self, call: Seen) -> Verdict:
        if call.entry.id in self.skipped:
            raise NotChecked(f"{call.name}, whose check crashed")
        if self.ledger.is_out_of_time:
            raise NotChecked("calls that first came after the time limit; give --steps, or raise --timeout")
        self.journal.mark(journal.Checking, call.entry.number, call.entry.count - 1)
        began = time.perf_counter()
        try:
            verdict = call.compare()
        except (NotChecked, WrongShape):
            raise
        except Inexpressible as why:
            raise NotChecked(f"{call.name} {why}") from None
        except Exception as error:
            cause = f"{call.name}, whose reference failed with {message(error).splitlines()[0][:120]}"
            raise NotChecked(TOO_LARGE if classify(message(error)) == "out_of_memory" else cause) from None
        finally:
            self.ledger.check_seconds += time.perf_counter() - began
        self.ledger.checks += 1
        call.entry.was_compared = True
        return verdict

    def _report(self, call: Seen, severity: Severity, text: str) -> None:
        call.entry.is_wrong = True
        self.overflow.is_told |= severity == "not_finite"
        if self._culprits < MAX_CULPRITS * (1 if severity == "imprecise" else 2):
            self._culprits += 1
            self.journal.add(
                journal.Culprit(call.describe() | {"status": "wrong", "message": text, "severity": severity})
            )


def _is_shared_weight(tensor: torch.Tensor) -> bool:
    return tensor.requires_grad and not tensor.is_cuda and tensor.is_shared()


def _overflows(wrong: Tally, outputs: list[torch.Tensor]) -> bool:
    """Whether the right value is beyond the outputs' dtype."""
    limits = [torch.finfo(x.dtype).max for x in outputs if x.is_floating_point()]
    return bool(limits) and min(limits) < abs(float(wrong.example["expected"])) < math.inf
