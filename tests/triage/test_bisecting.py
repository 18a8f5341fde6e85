"""The search along a series, on invented states."""

from hypothesis import given
from hypothesis import strategies as st

from layerlab.triage.outcome import Outcome, Version
from layerlab.triage.versions import bisecting
from layerlab.triage.wording import version_rows
from layerlab.verdicts.ranges import Stop, ranges_of


def ranges(states, names):
    return ranges_of([Stop(name, state) for name, state in zip(names, states, strict=True)])


def search(truth, built=None, at_once=2):
    states, built = [None] * len(truth), built or [False] * len(truth)
    while "bad" not in states:
        if not (indices := bisecting.next_to_explore([i for i, state in enumerate(states) if state], built, at_once)):
            break
        assert len(set(indices)) <= at_once and all(built[index] for index in indices[1:])
        states = [truth[index] if index in indices else state for index, state in enumerate(states)]
    while (index := bisecting.next_to_narrow(states, built)) is not None:
        states[index] = truth[index]
    return states


@given(st.integers(0, 8), st.integers(1, 8), st.integers(0, 8), st.data())
def test_one_stretch_is_found_exactly_whatever_is_built_or_passed_over(before, length, after, data):
    truth = ["good"] * before + ["bad"] * length + ["good"] * after
    for index in data.draw(st.sets(st.integers(0, len(truth) - 1), max_size=3)):
        truth[index] = "passed_over"
    built = data.draw(st.lists(st.booleans(), min_size=len(truth), max_size=len(truth)))
    states, names = search(truth, built, data.draw(st.integers(1, 2))), list(map(str, range(len(truth))))
    assert ranges(states, names) == ranges(truth, names)
    assert all(truth[index] in (state, "passed_over") for index, state in bisecting.inferred(states).items())


def test_a_long_series_takes_few_runs():
    states = search(["good"] * 700 + ["bad"] * 300)
    assert sum(map(bool, states)) <= 12


def test_a_stack_that_is_built_spares_building_another():
    truth, built = ["good", "good", "bad", "bad", "bad", "bad", "bad"], [True, True, True, False, False, False, True]
    assert [bool(state) for state in search(truth, built)] == built


def test_a_bug_that_comes_back_has_two_ranges():
    found = ranges(["bad", "good", "passed_over", "bad", None], "abcde")
    assert [(one.last_good, one.first_bad, one.fixed_in) for one in found] == [(None, "a", "b"), ("b", "d", None)]


@given(st.lists(st.tuples(st.booleans(), st.booleans()), max_size=12))
def test_only_a_stack_that_seems_bad_between_two_that_are_bad_is_spared_its_rounds(stacks):
    seems_bad, is_bad = {index: seems for index, (seems, _) in enumerate(stacks)}, {}
    while (index := bisecting.next_to_confirm(seems_bad, is_bad)) is not None:
        is_bad[index] = stacks[index][1]
    states = [{True: "bad", False: "good"}.get(is_bad.get(index)) for index in seems_bad]
    spared = seems_bad.keys() - is_bad.keys()
    assert bisecting.inferred(states) == dict.fromkeys(spared, "bad") and all(seems_bad[index] for index in spared)


def test_a_long_stretch_of_slow_stacks_is_confirmed_at_its_ends():
    seems_bad = dict(enumerate([False] + [True] * 9 + [False]))
    assert bisecting.next_to_confirm(seems_bad, {0: False, 1: True}) == 9
    assert bisecting.next_to_confirm(seems_bad, {0: False, 1: True, 9: True, 10: False}) is None


def test_a_stack_that_was_timed_once_is_not_shown_as_not_run():
    versions = [
        Version(stack="a", state="bad", fingerprint="1"),
        Version(stack="b", state="bad", inferred=True, fingerprint="2"),
        Version(stack="c", state="bad", inferred=True),
    ]
    rows = version_rows(Outcome(case="train.py", case_id="0", versions=versions))
    assert [row[:2] for row in rows] == [("a", "bad"), ("b", "unconfirmed"), ("c", "not run")]
