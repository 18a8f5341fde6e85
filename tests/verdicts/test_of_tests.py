"""What is concluded from the outcomes of pytest's tests. A stand-in answers for the worker."""

import pytest
from standin import passing


def session(**outcomes):
    failed = [
        {"test": test, "message": f"ValueError: of {test}\nTo fix it, do this", "exception": "ValueError"}
        for test, outcome in outcomes.items()
        if outcome == "failed"
    ]
    program = {"exit_status": int(bool(failed)), "tests": outcomes, "failed_tests": failed}
    if not failed:
        return passing(coverage=1.0, program=program)
    program |= {"only_tests_failed": True, "failed_test": failed[0]["test"], "exception": "ValueError"}
    return {"status": "error", "phase": "forward", "message": failed[0]["message"], "coverage": 1.0, "program": program}


P, F, S = "passed", "failed", "skipped"


@pytest.mark.parametrize(
    "old, new, code, said",
    [
        (session(a=P, b=P), session(a=P, b=P, c=P), 0, ""),
        (session(a=F, b=P), session(a=F, b=F), 1, "broke: error in b: ValueError: of b; a failed on both stacks"),
        (session(a=F, b=P), session(a=P, b=F), 1, "error in b: ValueError: of b; a no longer failed"),
        (session(a=P, b=S), session(a=P, b=F), 1, "error in b"),
        (session(a=F, b=P), session(a=F, b=P), 3, "a failed on both stacks. A test that fails shows nothing"),
        (session(a=P, b=P), session(a=P, b=S), 3, "b ran on the old stack, and not on the new one"),
        (session(a=P, b=P), session(a=P), 3, "b ran on the old stack, and not on the new one"),
        (session(a=F, b=P), session(a=P, b=S), 3, "b ran on the old stack, and not on the new one"),
        (session(a=F, b=P), session(a=S, b=P), 3, "a ran on the old stack, and not on the new one"),
        (session(a=F, b=P), session(a=P, b=P), 0, "fixed"),
    ],
)
def test_each_test_counts_on_its_own(standin, old, new, code, said):
    stacks = standin.series(old, new)
    assert said in standin("compare", *stacks, "--values-only", "--", "pytest", code=code).stdout


def test_the_terminal_shows_the_rest_of_a_message(standin):
    stacks = standin.series(session(a=P), session(a=F))
    assert "To fix it, do this" in standin("compare", *stacks, "--", "pytest", code=1).stdout


@pytest.mark.parametrize("is_typed", [False, True])
def test_an_accepted_test_excuses_no_other_and_no_crash(standin, is_typed):
    crashed = {"status": "crash", "phase": "forward", "message": "Aborted", "program": {"exit_status": -6}}
    old, new, worse, dead = standin.series(session(a=P, b=P), session(a=F, b=P), session(a=F, b=F), crashed)
    printed = standin("compare", old, new, "--format", "json", "--", "pytest", code=1).stdout
    standin.write("accepted.yaml", "- {case: script command=pytest, tests: [a]}" if is_typed else printed)
    for stack, code in ((new, 0), (worse, 1), (dead, 1)):
        standin("compare", old, stack, "--accept", "accepted.yaml", "--", "pytest", code=code)
