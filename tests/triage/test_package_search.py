"""The search for packages and releases, on invented upgrades whose answer is known."""

import math
import random

import pytest
from packaging.version import Version

from layerlab.triage.packages import evidence
from layerlab.triage.packages.search import MAX_PASSED_OVER, PackageSearch, edge, next_release

NAMES = [f"p{number}" for number in range(40)]
WEIGHTS = evidence.weights([NAMES[:1], NAMES[1:4], NAMES[4:16], NAMES[16:]])
SEEDS = range(200)


def searched(faults, needs=None, tied=()):
    """Each fault is a set of packages that must all be new. Each `tied` pair cannot be imported if only one is."""

    tried = set()

    def trial(back):
        tried.add(back)
        if any((a in back) != (b in back) for a, b in tied):
            return "unknown"
        return "bad" if any(back.isdisjoint(fault) for fault in faults) else "good"

    search = PackageSearch(WEIGHTS, lambda name: frozenset([name, *(needs or {}).get(name, ())]), trial)
    blamed = search.cure()
    blamed = blamed and search.with_partners(blamed, NAMES)
    runs = len(tried - {frozenset()})  # that is the new stack itself
    assert blamed is None or trial(blamed.cure) == "good"
    return blamed, runs


def test_one_package_is_found_in_few_runs_and_the_likeliest_in_two():
    for name in NAMES:
        blamed, runs = searched([{name}])
        assert (blamed.causes, blamed.cure, blamed.partners) == ([name], {name}, {})
        assert runs <= (2 if name == "p0" else 6 if name in NAMES[:4] else 14)


def test_pairs_and_second_causes_are_all_found():
    for rng in map(random.Random, SEEDS):
        chosen = iter(rng.sample(NAMES, 6))
        faults = [{next(chosen) for _ in range(rng.choice([1, 1, 2]))} for _ in range(rng.randint(1, 3))]
        blamed, _ = searched(faults)
        found = [{cause, *blamed.partners.get(cause, ())} for cause in blamed.causes]
        assert sorted(map(sorted, found)) == sorted(map(sorted, faults)) and len(blamed.cure) == len(faults)


def test_a_package_that_only_has_to_move_along_is_not_blamed():
    for rng in map(random.Random, SEEDS):
        cause, along = rng.sample(NAMES, 2)
        blamed, _ = searched([{cause}], {cause: [along]})
        assert (blamed.causes, blamed.cure, blamed.partners) == ([cause], {cause, along}, {})
        blamed, _ = searched([{cause}], {along: [cause]})
        assert (blamed.causes, blamed.cure, blamed.partners) == ([cause], {cause}, {})


def test_mixes_that_cannot_be_imported_blame_no_bystander():
    for rng in map(random.Random, SEEDS):
        cause, *others = rng.sample(NAMES, 5)
        blamed, _ = searched([{cause}], tied=[others[:2], others[2:]])
        assert (blamed.causes, blamed.cure, blamed.partners) == ([cause], {cause}, {})
        blamed, _ = searched([{cause}], tied=[(cause, others[0])])
        assert blamed.cure == {*blamed.causes, *blamed.inseparable} == {cause, others[0]}


def test_a_bug_outside_the_packages_blames_none():
    assert searched([set()])[0] is None


def bisected(releases, state_of):
    states = {}
    while (release := next_release(releases, states)) is not None:
        assert release not in states
        states[release] = state_of(release)
    return edge(releases, states), states


@pytest.mark.parametrize("unusable_share", [0, 0.3])
def test_the_first_bad_release_is_found_or_lies_among_those_passed_over(unusable_share):
    for rng in map(random.Random, SEEDS):
        numbers = {(rng.randint(1, 2), rng.randint(0, 9), rng.randint(0, 3)) for _ in range(rng.randint(1, 60))}
        releases = [Version("{}.{}.{}".format(*number)) for number in sorted({(0, 9, 0), *numbers})]
        first = rng.choice(releases[1:])
        truth = {release: "bad" if release >= first else "good" for release in releases}
        truth |= {release: "unknown" for release in releases[1:-1] if rng.random() < unusable_share}
        (good, bad), states = bisected(releases, truth.get)
        gap = [release for release in releases if good < release < bad]
        assert good < first <= bad and (truth[good], truth[bad]) == ("good", "bad")
        passed_over = list(states.values()).count("unknown")
        assert passed_over == MAX_PASSED_OVER or all(states[release] == "unknown" for release in gap)
        assert unusable_share or len(states) <= math.log2(len(releases)) + 5


def test_a_major_release_is_tried_before_the_patches_around_it():
    releases = list(map(Version, ["1.26.4", "2.0.0", "2.0.1", "2.0.2", *(f"2.1.{patch}" for patch in range(20))]))
    assert list(bisected(releases, lambda release: "bad")[1]) == [Version("2.0.0")]
