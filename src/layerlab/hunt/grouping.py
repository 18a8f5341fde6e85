"""Sorts suspects into bugs, so that each bug is confirmed, shrunk and reported once."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from layerlab.cases.layers.traits import NOT_FINITE
from layerlab.hunt.confirming import Confirmed
from layerlab.hunt.suspects import Suspect
from layerlab.lab.own_errors import OwnErrors
from layerlab.verdicts.signature import Signature, may_be_the_rerun, rank

MAX_WAITING = 20  # suspects of one group. Later ones are dropped; they come again if they are another bug's

SAME_RATIO = 3
_OF_TENSORS = re.compile(f"layout=|a view|an empty tensor|{NOT_FINITE}")  # traits
GROUPING = "grouping a case"

Group = tuple[tuple[str, ...], str, bool]  # the ops, the status, and whether values are only imprecise


def is_alike(first: Signature, second: Signature) -> bool:
    """Like `Signature.matches`, but the op and the tensor are left to the traits, which know an op's variants."""
    if first.status == second.status == "wrong" and "check" == first.phase == second.phase:
        return first.is_imprecise == second.is_imprecise
    return first.matches(second)


def explains(bug: Confirmed, suspect: Suspect) -> bool:
    """Whether the suspect fails as the bug does, on the same stacks, and has every trait of the bug's shrunk case."""
    shrunk, needed = bug.smallest, bug.smallest.case.traits
    if shrunk.status == "error":  # its words tell the bug, whichever op led to it
        needed -= set(shrunk.case.stems)
    if may_be_the_rerun(suspect.case, suspect.seen):
        needed -= {"dtype=float64"}
    if shrunk.ratio:  # seldom shrunk to its end, so it is told by what ran. A much larger change gets its own look
        ran = [
            (shown.case.stems[0], shown.seen.backend, "dtype=half" in shown.case.traits) for shown in (shrunk, suspect)
        ]
        return shrunk.status == suspect.status and ran[0] == ran[1] and suspect.ratio < SAME_RATIO * shrunk.ratio
    if any(explains(Confirmed(form, form.case, "", [form.signature]), suspect) for form in bug.other_forms):
        return True
    is_same_failure = any(is_alike(shown, suspect.signature) for shown in bug.signatures)
    is_same_failure |= bug.has_mild_form and suspect.signature.is_imprecise
    return is_same_failure and _is_same_range(shrunk, suspect) and needed <= suspect.case.traits


class Groups:
    def __init__(self, errors: OwnErrors) -> None:
        self.errors = errors
        self.bugs: list[Confirmed] = []
        self._waiting: dict[Group, list[Suspect]] = {}
        self._taken: dict[Group, Suspect] = {}  # one suspect of a group is examined at a time
        self._turns: Counter[Group] = Counter()

    def add(self, suspect: Suspect) -> None:
        with self.errors.guard(GROUPING, suspect.case):
            if bug := next((bug for bug in self.bugs if explains(bug, suspect)), None):
                bug.count += 1
                return
            waiting = self._waiting.setdefault(_group(suspect), [])
            ordered = sorted([*waiting, suspect], key=lambda other: (-other.ratio, len(other.case.traits)))
            waiting[:] = ordered[:MAX_WAITING]

    def take(self, is_wanted: Callable[[Suspect], bool]) -> Suspect | None:
        """The next suspect to examine: of the group that has had the fewest turns, the most harmful first."""
        firsts = [queue[0] for group, queue in self._waiting.items() if queue and group not in self._taken]
        if not (firsts := list(filter(is_wanted, firsts))):
            return None
        group = _group(min(firsts, key=self._order))
        self._turns[group] += 1
        self._taken[group] = self._waiting[group].pop(0)
        return self._taken[group]

    def exchange(self, old: Sequence[Suspect], new: Sequence[Suspect]) -> None:
        for queue in self._waiting.values():
            queue[:] = [suspect for suspect in queue if not any(suspect is replaced for replaced in old)]
        for suspect in new:
            self.add(suspect)

    def give_back(self, suspect: Suspect) -> None:
        """For a suspect that could not be examined in time."""
        self.settle(suspect, None)
        self.add(suspect)

    def settle(self, suspect: Suspect, found: Confirmed | None) -> None:
        del self._taken[_group(suspect)]
        if found:
            self.bugs.append(found)
            self.merge()
            waiting, self._waiting = list(self.waiting), {}
            for other in waiting:
                self.add(other)

    def merge(self) -> None:
        """After an error the bugs stay apart, so that none is lost."""
        with self.errors.guard(GROUPING):
            self.bugs = merged(self.bugs)

    @property
    def waiting(self) -> Iterator[Suspect]:
        return (suspect for queue in self._waiting.values() for suspect in queue)

    @property
    def waiting_groups(self) -> int:
        return sum(bool(queue) and not queue[0].ratio for queue in self._waiting.values())

    def _order(self, suspect: Suspect) -> tuple[object, ...]:
        harm = rank(suspect.seen) if suspect.seen.failed else 0
        return self._turns[_group(suspect)], suspect.good is None, -suspect.ratio, harm


def merged(bugs: Sequence[Confirmed]) -> list[Confirmed]:
    """Counts each bug towards one with fewer traits that explains it."""
    kept: list[Confirmed] = []
    for bug in sorted(bugs, key=_simplest_first):
        if same := next((other for other in kept if explains(other, bug.smallest)), None):
            same.count += bug.count
        elif worse := next((other for other in kept if _is_mild_form(bug.smallest, other.smallest)), None):
            worse.count += bug.count
            worse.has_mild_form = True
        elif twin := next((other for other in kept if _is_same_error(bug.smallest, other.smallest)), None):
            twin.count += bug.count
            twin.other_forms += (bug.smallest, *bug.other_forms)
        else:
            kept.append(replace(bug))  # a copy, so that an error leaves no case counted twice
    return kept


def _simplest_first(bug: Confirmed) -> tuple[object, ...]:
    shrunk = bug.smallest
    return -shrunk.ratio, len(shrunk.case.traits), shrunk.seen.severity == "imprecise", not bug.is_shrunk


def _is_same_error(first: Suspect, second: Suspect) -> bool:
    """One cause may need a mask in one dtype and a backward pass in another, so that neither case explains the other.

    Both must need the same kind of tensors. A library's status code says too little, unless that kind is unusual.
    """
    if first.status not in ("error", "unsupported") or _group(first) != _group(second):
        return False
    ours, theirs = ({trait for trait in shown.case.traits if _OF_TENSORS.match(trait)} for shown in (first, second))
    is_same_text = replace(first.signature, phase=second.signature.phase).is_rewording_of(second.signature)
    is_telling = bool(ours) or not re.search("_STATUS_|CUDA error", first.seen.message)
    return is_same_text and is_telling and ours == theirs and _is_same_range(first, second)


def _is_same_range(first: Suspect, second: Suspect) -> bool:
    pairs = [(state, second.states.get(stack)) for stack, state in first.states.items()]
    return ("good", "bad") not in pairs and ("bad", "good") not in pairs


def _is_mild_form(mild: Suspect, gross: Suspect) -> bool:
    """An error that grows with a size, as that of a sum in bfloat16 does, is only imprecise in small cases."""
    is_same_case = (mild.case.traits, mild.states) == (gross.case.traits, gross.states)
    return is_same_case and (mild.seen.severity, gross.seen.severity) == ("imprecise", "gross")


def _group(suspect: Suspect) -> Group:
    return suspect.case.stems[:1], suspect.status, suspect.signature.is_imprecise
