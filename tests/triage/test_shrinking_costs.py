"""How many runs it takes to shrink a slowdown, and what is claimed of its smallest case."""

import pytest
from standin import passing

CASE = "relu input=4000000"


def triaged(standin, seconds):
    stacks = standin.series(passing(1e-3), lambda call: passing(seconds(call.width)))
    outcome = standin.triage(CASE, *stacks, more=["--metric", "device_time"])
    return outcome, int(outcome["minimal"].rpartition("=")[2]), standin.calls.total()


def test_a_slowdown_that_fades_is_shrunk_in_few_runs_and_has_no_size_at_which_it_starts(standin):
    outcome, size, runs = triaged(standin, lambda size: 1e-3 + 99e-3 * size / 4e6)
    assert 363_636 < size < 3 * 363_636  # from there it is 10 times as slow, the square root of its ratio
    assert (outcome["matters"], outcome["neighbour"]) == ([], None) and runs < 70


@pytest.mark.parametrize("ratio", [1.4, 20])
def test_a_slowdown_that_starts_at_a_size_is_shrunk_to_just_that(standin, ratio):
    outcome, size, _ = triaged(standin, lambda size: 1e-3 * (ratio if size >= 70_001 else 1))
    assert (size, outcome["neighbour"]) == (70_001, "relu input=70000")
