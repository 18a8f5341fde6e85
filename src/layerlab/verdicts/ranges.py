"""The ranges of a series in which one bug shows. `run`, triage and the report all compute them here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from layerlab.cases.interface import Case
from layerlab.results.history import mostly_passes
from layerlab.results.records import Result
from layerlab.stacks import releases
from layerlab.verdicts.signature import Signature, of_culprits, shows_on_another_release

State = Literal["good", "bad", "passed_over"]


@dataclass(frozen=True)
class Range:
    """Consecutive stacks that show one bug. `last_good` or `fixed_in` is None if that side has no good stack."""

    last_good: str | None
    first_bad: str
    fixed_in: str | None
    # Each of these is set only where it applies.
    broke_after: str | None = None  # the bug began somewhere after this stack, and was first seen in `first_bad`
    fixed_after: str | None = None  # the bug was fixed somewhere between this stack and `fixed_in`
    failed_before: str | None = None  # how the case failed on earlier stacks, if it passed on none of them
    last_seen: str | None = None  # the last bad stack, if later ones were passed over
    failure: str | None = None  # the bug's status, if the case has several bugs
    newest_bad: str | None = field(default=None, compare=False)  # the last stack that shows the bug

    def __str__(self) -> str:
        if not self.broke_after:
            start = f"{'broke' if self.last_good or self.failed_before else 'already failing'} in {self.first_bad}"
        elif self.last_good:
            start = f"works on {self.broke_after}, fails on {self.first_bad}"
        else:
            start = f"broke between {self.broke_after} and {self.first_bad}"
        start += f" ({self.failed_before} before)" if self.failed_before else ""
        end = f"still failing in {self.newest_bad}; " if self.newest_bad not in (None, self.first_bad) else ""
        end = f"last seen in {self.last_seen}" if self.last_seen else f"{end}no newer release was tried"
        if self.fixed_in:
            end = f"fixed between {self.fixed_after} and " if self.fixed_after else "fixed in "
            end += self.fixed_in
        is_short = (self.fixed_in or self.last_seen) and not (self.broke_after or self.fixed_after)
        text = (", " if is_short else "; ").join([start, end])
        return f"{self.failure}: {text}" if self.failure else text


@dataclass(frozen=True)
class Stop:
    """The state of one stack of a series, with respect to one bug."""

    stack: str
    state: State | None  # None: the stack was not run
    other_failure: str | None = None  # the status of a different failure, for which the stack is passed over
    is_next: bool = True  # no known release lies between the previous stack and this one


def state_of(case: Case, runs: Sequence[Result], bug: Sequence[Signature], is_steady: bool) -> State:
    """Whether a stack's runs show the bug.

    A stack that fails in another way is passed over, since that may hide the bug. If the bug is steady, a stack that
    mostly passes counts as good.
    """
    if is_steady and mostly_passes(runs):
        return "good"
    if any(shows_on_another_release(case, run, bug) for run in runs):
        return "bad"
    return "good" if runs and all(is_free_of(run, bug) for run in runs) else "passed_over"


def states_of(
    case: Case, runs: Sequence[Sequence[Result] | None], bug: Sequence[Signature], is_steady: bool
) -> list[State | None]:
    """The state of each stack of a series, oldest first. A stack whose runs are None was not run.

    A stack that still shows the bug after a bad stack is no fix, and stays bad even if it mostly passes.
    """
    states: list[State | None] = []
    follows_bad = False
    for of_stack in runs:
        state = None if of_stack is None else state_of(case, of_stack, bug, is_steady)
        if follows_bad and any(shows_on_another_release(case, run, bug) for run in of_stack or ()):
            state = "bad"
        if state in ("good", "bad"):
            follows_bad = state == "bad"
        states.append(state)
    return states


def is_free_of(result: Result, bug: Sequence[Signature]) -> bool:
    """Whether a result shows that the bug is absent.

    An engine that was only built rules out only a build failure. Imprecise values rule out any other kind of failure.
    """
    if result.status == "wrong" and result.reached_its_end:  # its other calls were checked too
        return bool(bug) and not any(seen.matches(wanted) for seen in of_culprits(result) for wanted in bug)
    if result.severity == "imprecise":
        return bool(bug) and not any(wanted.is_imprecise for wanted in bug)
    return result.status == "pass" or (result.only_built and all(wanted.phase == "build" for wanted in bug))


def stops(
    stacks: Sequence[tuple[str, str | None]], states: Sequence[State | None], runs: Sequence[Sequence[Result]]
) -> list[Stop]:
    """One `Stop` per stack. `stacks` are pairs of a name and the name before it in its series' file, if any."""
    found: list[Stop] = []
    versions: Mapping[str, str] = {}
    for (name, follows), state, of_stack in zip(stacks, states, runs, strict=True):
        before, versions = versions, of_stack[0].versions if of_stack else {}
        is_next = bool(found) and follows in (None, found[-1].stack) and not releases.lies_between(before, versions)
        other = next((run.status for run in of_stack if run.failed and state == "passed_over"), None)
        found.append(Stop(name, state, other, is_next))
    return found


def ranges_of(series: Sequence[Stop]) -> list[Range]:
    good_or_bad = [index for index, stop in enumerate(series) if stop.state in ("good", "bad")]
    found = []
    for state, group in groupby(good_or_bad, lambda index: series[index].state):
        if state == "bad":
            bad = list(group)
            found.append(_range(series, bad[0], bad[-1]))
    return found


def _range(series: Sequence[Stop], first: int, last: int) -> Range:
    earlier, later = range(first - 1, -1, -1), range(last + 1, len(series))
    good, fixed = (next((i for i in side if series[i].state == "good"), None) for side in (earlier, later))
    other = next((i for i in earlier if series[i].other_failure), None) if good is None else None
    start = other if good is None else good

    def unless_next_to(old: int | None, new: int | None) -> str | None:
        is_known = old is None or new is None or (new == old + 1 and series[new].is_next)
        return None if is_known or old is None else series[old].stack

    return Range(
        None if good is None else series[good].stack,
        series[first].stack,
        None if fixed is None else series[fixed].stack,
        broke_after=unless_next_to(start, first),
        fixed_after=unless_next_to(last, fixed),
        failed_before=None if other is None else str(series[other].other_failure).replace("_", " "),
        last_seen=series[last].stack if fixed is None and any(series[i].state for i in later) else None,
        newest_bad=series[last].stack,
    )
