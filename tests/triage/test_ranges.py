"""`run`, triage and the report give one bug the same range. The stacks are stand-ins."""

import json

import pytest
from standin import IMPRECISE, NAN, SECONDS, UNSUPPORTED, failing, on, passing, wrong
from support import linear

from layerlab.lab.bench import Bench
from layerlab.triage.matching import outcome_of
from layerlab.triage.outcome import stored
from layerlab.workflow import backlog
from layerlab.workflow.config import read_config

GROSS, ERROR, OTHER_ERROR = wrong(), failing("error", "RuntimeError: bad stride 3"), failing("error", "no such kernel")
REWORDED = "could not create a primitive descriptor for {} LSTM forward propagation primitive"


def ranges_of_run(lab, stacks):
    printed = lab("run", linear(5), *on(stacks), code=1).stdout
    return [line.removeprefix("  → ") for line in printed.splitlines() if line.startswith("  → ")]


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (
            [UNSUPPORTED, UNSUPPORTED, GROSS, NAN],
            ["broke in v2 (unsupported before); still failing in v3; no newer release was tried"],
        ),
        (
            [None, ERROR, failing("error", "ValueError: bad stride 5. See the manual"), None],
            ["broke in v1, fixed in v3"],
        ),
        (
            [None, *(failing("error", REWORDED.format(word)) for word in ("an", "the")), None],
            ["broke in v1, fixed in v3"],
        ),
        (
            [None, *(failing("error", REWORDED.format(code)) for code in ("NOT_SUPPORTED", "BAD_PARAM")), None],
            ["error: broke in v1; fixed between v1 and v3", "error: works on v0, fails on v2; fixed in v3"],
        ),
        (
            [None, OTHER_ERROR, ERROR, None],
            ["error: broke in v1; fixed between v1 and v3", "error: works on v0, fails on v2; fixed in v3"],
        ),
        (
            [None, ERROR, GROSS],
            [
                "error: broke in v1, last seen in v1",
                "wrong (gross): works on v0, fails on v2; no newer release was tried",
            ],
        ),
        (
            [IMPRECISE, NAN, IMPRECISE],
            [
                "wrong (imprecise): already failing in v0; still failing in v2; no newer release was tried",
                "wrong (not finite): broke in v1, fixed in v2",
            ],
        ),
    ],
)
def test_different_failures_are_never_merged(standin, outcomes, expected):
    stacks = standin.series(*outcomes)
    assert ranges_of_run(standin, stacks) == expected
    (triaged,) = (
        line for line in standin("triage", linear(5), *on(stacks), code=1).stdout.splitlines() if "Versions" in line
    )
    assert triaged.split(maxsplit=1)[1] == expected[-1].rpartition(": ")[2]


def test_a_stack_that_still_shows_the_bug_now_and_then_is_no_fix(standin):
    stacks = standin.series(None, GROSS, lambda call: GROSS if call.number == 0 else None, GROSS, None)
    assert ranges_of_run(standin, stacks) == ["broke in v1, fixed in v4"]
    assert "broke in v1, fixed in v4" in standin("triage", linear(5), *on(stacks), code=1).stdout


def test_a_release_is_named_only_when_its_neighbour_is_known(standin):
    bad = {"2.3.0", "2.4.0"}
    for version in ("2.1.2", "2.3.0", "2.4.0", "2.4.1", "2.13.0"):
        standin.stack(version, NAN if version in bad else None, torch=version)
    sparse = ["2.1.2", "2.4.0", "2.13.0"]
    expected = "on 2.1.2, fails on 2.4.0; fixed between 2.4.0 and 2.13.0"
    assert ranges_of_run(standin, sparse) == [f"works {expected}"]
    assert expected in (standin.root / standin.triage(linear(5), *sparse)["bundle"] / "issue.md").read_text()
    assert ranges_of_run(standin, ["2.1.2", "2.3.0", "2.4.0", "2.4.1"]) == ["broke in 2.3.0, fixed in 2.4.1"]


def test_stacks_of_one_s_own_series_that_were_left_out_count_too(standin):
    stacks = standin.series(None, None, GROSS)
    recipes = [json.loads((standin.root / f"envs/{name}.yaml").read_text()) | {"name": f"my-{name}"} for name in stacks]
    standin.write("envs/my.yaml", json.dumps({"stacks": recipes}))
    assert ranges_of_run(standin, ["my-v0", "my-v2"]) == ["works on my-v0, fails on my-v2; no newer release was tried"]


@pytest.mark.parametrize(
    ("outcomes", "metric"),
    [
        ([None, ERROR, None, GROSS], "status"),
        ([None, GROSS, None, GROSS], "status"),
        ([None, ERROR, GROSS], "status"),
        ([None, passing(3 * SECONDS), passing(9 * SECONDS)], "device_time"),
    ],
)
def test_each_regression_of_a_case_gets_a_triage_of_its_own(standin, outcomes, metric):
    stacks = standin.series(*outcomes)
    standin.write("suite.yaml", f"- {linear(1)}")
    standin.write("lab.yaml", json.dumps({"series": {"mine": {"stacks": stacks, "suites": "suite.yaml"}}}))
    for step in (["shard", "mine", 0], ["confirm", "mine"], ["triage", "mine"]):
        standin("step", *step)
    (series,), outcomes = read_config(standin.folder), stored(standin.folder)
    with Bench(standin.folder) as bench:
        bench.prepare(series.stacks)
        findings = [one for one in bench.case_series(series.cases[0], series.stacks).findings if one.is_regression]
        assert not backlog.waiting(bench, series, outcomes)
        assert len(backlog.waiting(bench, series, outcomes[:1])) == 1
    assert [(one.new.stack, outcome_of(one, outcomes).bad, one.metric) for one in findings] == [
        (name, name, metric) for name in ("v1", stacks[-1])
    ]


def test_a_workaround_that_removes_the_nan_is_listed_though_it_is_imprecise(standin):
    stack = standin.stack("bad", lambda call: NAN if call.setting("dtype") == "float16" else IMPRECISE)
    outcome = standin.triage(linear(5, "dtype=float16"), stack)
    (workaround,) = outcome["workarounds"]
    assert workaround["change"] == "dtype=float32" and "imprecise" in workaround["notes"][-1]
    assert workaround["cost"]["device_time"] == SECONDS and "dtype=float16" in outcome["minimal"]
