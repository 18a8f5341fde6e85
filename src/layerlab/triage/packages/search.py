"""Chooses the mixes and the releases to try. It runs nothing itself, and expects its caller to remember each trial."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, combinations, pairwise

from packaging.version import Version

from layerlab.triage.outcome import MixState

Names = frozenset[str]

MAX_PASSED_OVER = 6  # releases that are tried in vain, before the bisection leaves a gap
MAJOR_WEIGHT, MINOR_WEIGHT = 40, 8  # how much likelier such a release is to bring a change than a patch release is


@dataclass
class Blamed:
    cure: Names  # putting back these packages gives the old result
    causes: list[str]  # those of them without which the program runs, but not as before
    partners: dict[str, list[str]] = field(default_factory=dict)  # a cause does harm only if these are new too
    inseparable: list[str] = field(default_factory=list)  # the one cause is only the likeliest of it and these


class PackageSearch:
    """Finds the packages whose upgrade brings the bug.

    `weights` has the packages that changed, the likeliest first. `trial` runs the new stack with some of them put back.
    `needs` gives the packages that must be put back with one, and that one too.
    """

    def __init__(
        self, weights: Mapping[str, float], needs: Callable[[str], Names], trial: Callable[[Names], MixState]
    ) -> None:
        self.weights, self.needs, self.trial = weights, needs, trial

    def cure(self) -> Blamed | None:
        """Returns None if putting back all packages does not give the old result."""
        chosen = self._smallest(list(self.weights), lambda names: self._put_back(names) == "good")
        if chosen is None:
            return None
        tied = [name for name in chosen if self._put_back(set(chosen) - {name}) == "unknown"]
        for group in map(set, [tied, *combinations(tied, 2)]):  # these can be imported only if they move together
            if group < set(chosen) and self._put_back(set(chosen) - group) == "good":
                chosen = [name for name in chosen if name not in group]
        if causes := [name for name in chosen if name not in tied]:
            return Blamed(closed(self.needs, chosen), causes)
        return Blamed(closed(self.needs, chosen), chosen[:1], inseparable=chosen[1:])

    def with_partners(self, blamed: Blamed, among: Collection[str]) -> Blamed:
        """Tries each cause as the only new package of those `among`. If it is harmless so, another one has a part."""
        for cause in list(blamed.causes):
            others = [name for name in blamed.causes if name != cause]
            moving = blamed.cure - closed(self.needs, [cause, *others]) | {cause}  # it cannot be imported without these

            def as_only_new(names: Iterable[str], moving: Names = moving, others: list[str] = others) -> MixState:
                new = {*names, *moving}
                return self.trial(
                    closed(self.needs, [*others, *(name for name in among if not self.needs(name) & new)])
                )

            if as_only_new(()) != "good":
                continue
            rest = [name for name in self.weights if name in among and name not in (*moving, *others)]
            found = self._smallest(rest, lambda names: as_only_new(names) in ("bad", "other")) or []
            partners = [name for name in found if self._put_back([name, *others]) == "good"]
            # If the cause takes its partner back with it, the cure was only ever the partner's.
            if true_cause := next((name for name in partners if self.needs(name) < self.needs(cause)), None):
                blamed.causes[blamed.causes.index(cause)] = true_cause
                blamed.cure = closed(self.needs, [true_cause, *others])
            elif partners:
                blamed.partners[cause] = partners
        return blamed

    def _smallest(self, names: list[str], holds: Callable[[list[str]], bool]) -> list[str] | None:
        """The fewest of the names that hold. Bisects for the last one that is needed, and then again before that."""
        needed: list[str] = []
        window = names
        while window:
            low, high = 0, len(window)
            while high - low > 1:
                middle = low + _halfway([self.weights[name] for name in window[low:high]])
                low, high = (low, middle) if holds(needed + window[:middle]) else (middle, high)
            if holds(chosen := [window[high - 1], *needed]):
                for name in needed:  # a mix that could not be imported may have led the bisection too far
                    chosen = rest if holds(rest := [other for other in chosen if other != name]) else chosen
                return chosen
            if not holds(needed + window[:high]):
                return None
            needed, window = chosen, window[: high - 1]
        return None

    def _put_back(self, names: Iterable[str]) -> MixState:
        return self.trial(closed(self.needs, names))


def closed(needs: Callable[[str], Names], names: Iterable[str]) -> Names:
    """The packages, with those that must be put back with them."""
    return frozenset().union(*map(needs, names))


def next_release(releases: Sequence[Version], states: Mapping[Version, MixState]) -> Version | None:
    """The next release to try, or None when there is none. The first of `releases` is good, and the last bad."""
    good, bad = edge(releases, states)
    passed_over = [release for release in releases if states.get(release) in ("other", "unknown")]
    between = releases[releases.index(good) : releases.index(bad) + 1]
    left = [release for release in between if release not in passed_over]
    if len(left) < 3 or len(passed_over) >= MAX_PASSED_OVER:
        return None
    return left[_halfway([_weight_of_step(*sorted(pair)) for pair in pairwise(left)])]


def edge(releases: Sequence[Version], states: Mapping[Version, MixState]) -> tuple[Version, Version]:
    """The last good release and the first bad one, as far as the trials have shown."""
    bad = next((release for release in releases[1:] if states.get(release) == "bad"), releases[-1])
    before = releases[: releases.index(bad)]
    return next((release for release in reversed(before) if states.get(release) == "good"), releases[0]), bad


def _weight_of_step(old: Version, new: Version) -> float:
    return MAJOR_WEIGHT if old.major != new.major else MINOR_WEIGHT if old.minor != new.minor else 1


def _halfway(weights: Sequence[float]) -> int:
    """How many of two or more weights lie before the cut that divides their sum most evenly."""
    *sums, total = accumulate(weights)
    return 1 + min(range(len(sums)), key=lambda index: abs(sums[index] - total / 2))
