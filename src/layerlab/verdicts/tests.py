"""What changed for each of pytest's tests between two stacks."""

from collections.abc import Sequence
from typing import NamedTuple

from layerlab.results.program import FailedTest, Program
from layerlab.results.records import Result
from layerlab.util import units

MAX_NAMED, MAX_LINES = 3, 20


class TestChanges(NamedTuple):
    broke: list[str]  # fails in every run on the new stack, and in none on the old one
    flaky: list[str]  # fails in only some runs on the new stack, and in none on the old one
    still_failing: list[str]
    fixed: list[str]
    no_longer_run: list[str]  # ran on the old stack, and is skipped or gone on the new one


def changes(old: Sequence[Result], new: Sequence[Result]) -> TestChanges:
    before, after = _outcomes(old), _outcomes(new)
    failing = [test for test, outcomes in after.items() if "failed" in outcomes]
    anew = [test for test in failing if before and "failed" not in before.get(test, ())]
    return TestChanges(
        broke=[test for test in anew if after[test] == {"failed"}],
        flaky=[test for test in anew if after[test] != {"failed"}],
        still_failing=[test for test in failing if test not in anew],
        fixed=[test for test, outcomes in before.items() if "failed" in outcomes and after.get(test) == {"passed"}],
        no_longer_run=[
            test
            for test, outcomes in before.items()
            if outcomes != {"skipped"} and after.get(test, {"skipped"}) == {"skipped"}
        ],
    )


def in_words(found: TestChanges, program: Program) -> str:
    """Starts with the error of the first test that broke."""
    first = next((failed for failed in program.failed_tests if failed.test in found.broke), None)
    parts = {
        "also broke" if first else "broke": [test for test in found.broke if not first or test != first.test],
        "failed in some runs, only on the new stack": found.flaky,
        "failed on both stacks": found.still_failing,
        "no longer failed": found.fixed,
    }
    sentences = [f"{listed(tests)} {what}" for what, tests in parts.items() if tests]
    return "; ".join([f"error in {_line(first)}", *sentences] if first else sentences)


def failed_test_lines(program: Program) -> list[str]:
    """A line for each, and the rest of each distinct message. A single one is named as the program's own failure."""
    count = sum(outcome == "failed" for outcome in program.tests.values())
    lines, rests = [], set[str]()
    for failed in program.failed_tests[:MAX_LINES] if count > 1 else ():
        rest = failed.message.partition("\n")[2]
        lines += [_line(failed), *(f"    {line}" for line in rest.splitlines() if line.strip() and rest not in rests)]
        rests.add(rest)
    return lines + ([f"and {units.count(count - MAX_LINES, 'more test')}"] if count > MAX_LINES else [])


def listed(tests: Sequence[str]) -> str:
    return units.listed(tests, MAX_NAMED, "test")


def _line(failed: FailedTest) -> str:
    line = f" at {failed.failed_at}" if failed.failed_at else ""
    package = f", raised in {failed.raised_in}" if failed.raised_in else ""
    return f"{failed.test}{line}{package}: {failed.message.splitlines()[0]}"


def _outcomes(runs: Sequence[Result]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for run in runs:
        for test, outcome in run.program.tests.items() if run.program else ():
            found.setdefault(test, set()).add(outcome)
    return found
