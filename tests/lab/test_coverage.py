"""Every verdict on an imported suite says how much of the program it covers."""

import json

import pytest
from standin import UNSUPPORTED, passing, wrong
from support import linear

SUITE = "".join(f"- {{case: {linear(width)}, time_share: {share}}}\n" for width, share in ((5, 0.6), (6, 0.3)))
UNCOMPARED = passing(checked="partial", notes=["the operator leaves its output unwritten: no value is compared"])


@pytest.mark.parametrize(
    ("outcome", "covered"), [(None, "90%"), (UNSUPPORTED, "60%"), (UNCOMPARED, "60%"), (wrong(), "90%")]
)
def test_only_cases_whose_values_were_compared_count(standin, outcome, covered):
    standin.write("model.yaml", SUITE)
    old, new = standin.series(*[lambda call: outcome if call.width == 6 else None] * 2)
    for command in (["run", "-s", new], ["compare", old, new]):
        printed = " ".join(standin(*command, "model.yaml", code=None).stdout.split())
        assert f"{covered} of the program's operator time was checked" in printed


def test_too_little_coverage_fails_the_gate(standin):
    standin.write("model.yaml", SUITE)
    stacks = standin.series(None, None)
    for command in (["run", "-s", stacks[0]], ["compare", *stacks]):
        standin(*command, "model.yaml", "--min-coverage", "90%")
        assert "is 90%, below the 95%" in standin(*command, "model.yaml", "--min-coverage", "0.95", code=3).stdout
        assert "needs a script, or a suite" in standin(*command, linear(5), "--min-coverage", "0.1", code=3).stdout
        assert "expected a share" in standin(*command, "model.yaml", "--min-coverage", "90", code=2).stderr


def test_neither_a_second_program_nor_a_second_mention_raises_the_coverage(standin):
    standin.write("model.yaml", SUITE)
    standin.write("other.yaml", f"- {{case: {linear(5)}, time_share: 0.2}}")
    stacks = standin.series(None, None)
    for suites, covered in ((["model.yaml", "./model.yaml"], 0.9), (["model.yaml", "other.yaml"], 0.2)):
        report = json.loads(standin("compare", *stacks, *suites, "--format", "json").stdout)
        assert report["summary"]["coverage"] == covered
