"""What is concluded from a script's results. A stand-in answers for the worker."""

import random

import pytest
from standin import on, passing


def ran(seconds=0.1, suspects=(), **program):
    found = passing(
        seconds, coverage=1.0, program={"exit_status": 0, "timed_by": "optimizer", **program}, suspects=list(suspects)
    )
    return found | ({"status": "wrong", "phase": "check", "message": "planted"} if suspects else {})


def raised(line, text="RuntimeError: planted", suspects=()):
    program = {"exit_status": 1, "exception": text.partition(":")[0], "failed_at": f"train.py:{line}"}
    return {"status": "error", "phase": "forward", "message": text, "program": program, "suspects": list(suspects)}


def wrong(op):
    return {"op": op, "where": "train.py:1", "status": "wrong", "severity": "gross", "message": "planted"}


LACKING = {"status": "skipped", "phase": "set-up", "message": "no module timm", "program": {"exit_status": 1}}


@pytest.fixture(autouse=True)
def script(standin):
    standin.write("train.py", "")


@pytest.mark.parametrize(
    "series, expected",
    [
        ([raised(1, "AttributeError: no compile"), ran(), raised(5), raised(5), ran(), ran()], ("v1", "v2", "v4")),
        ([ran(), LACKING, raised(5), raised(9), raised(5), ran()], ("v0", "v2", "v5")),
        ([ran(suspects=[wrong("exp")]), raised(5, suspects=[wrong("exp")])], ("v0", "v1", None)),
        ([ran(suspects=[wrong("exp")]), ran(suspects=[wrong("sin"), wrong("exp")])], ("v0", "v1", None)),
        ([raised(1, "AttributeError: no compile"), ran(0.1), ran(0.2)], ("v1", "v2", None)),
    ],
    ids=["an old release lacks a name", "other failures", "an old culprit", "a new culprit", "a slowdown"],
)
def test_triage_finds_the_range_of_the_bug_that_came_with_an_upgrade(standin, series, expected):
    (found,) = standin.triage("train.py", *standin.series(*series))["ranges"]
    assert (found["last_good"], found["first_bad"], found["fixed_in"]) == expected


@pytest.mark.parametrize("seconds, metric, is_noted", [(0.2, "device_time", True), (0.1, "memory", False)])
def test_triage_takes_a_slowdown_before_a_larger_rise_in_memory(standin, seconds, metric, is_noted):
    stacks = standin.series(ran(0.1) | {"peak_memory": 2**25}, ran(seconds) | {"peak_memory": 2**28})
    outcome = standin.triage("train.py", *stacks)
    assert (outcome["metric"], any("--metric memory" in note for note in outcome["notes"])) == (metric, is_noted)


@pytest.mark.parametrize(
    "old, new, verdict",
    [
        (ran(suspects=[wrong("exp")]), raised(5, suspects=[wrong("exp")]), "broke"),
        (ran(0.1, [wrong("exp")]), ran(0.2, [wrong("exp")]), "slower"),
        (ran(0.1), ran(0.115), "slower"),
    ],
)
def test_a_standing_culprit_hides_no_regression(standin, old, new, verdict):
    assert standin.compare(*standin.series(old, new), "train.py", code=1)["findings"][0]["verdict"] == verdict


def test_a_script_that_was_not_run_or_not_timed_is_no_clean_pass(standin):
    untimed = {key: value for key, value in ran().items() if key != "timing"}
    old, lacking, left = standin.series(ran(), LACKING, untimed)
    assert standin.compare(old, lacking, "train.py", code=3)["summary"]["coverage"] == 0
    assert standin.compare(old, left, "train.py", "--strict", code=3)["summary"]["no_timing_judged"]


@pytest.mark.parametrize("extra, verdicts", [(0.015, {"slower"}), (0, {"same", "unclear"})])
def test_a_slow_call_is_found_on_a_machine_whose_speed_drifts(standin, extra, verdicts):
    def rule(extra, seed):
        draws = random.Random(seed)

        def run(call):
            speed, times = draws.lognormvariate(0, 0.15), [0.01 + extra] + [0.01] * 9
            rows = [
                {"call": f"aten.op{n} []", "line": "train.py:1", "where": "train.py:1", "seconds": speed * seconds}
                for n, seconds in enumerate(times)
            ]
            step = sum(row["seconds"] for row in rows)
            return ran(step) | {"profile": rows, "program": ran()["program"] | {"seconds": step}}

        return run

    stacks = standin.series(rule(0, seed=1), rule(extra, seed=2))
    (finding,) = standin.compare(*stacks, "train.py", code=None)["findings"]
    assert finding["verdict"] in verdicts
    assert [(one["op"], one["share"] > 0.8) for one in finding["culprits"]] == [("aten.op0", True)] * bool(extra)


def weighed(peak, **calls):
    """Each call has its line, and its mebibytes at most and at the peak."""
    rows = [
        {"call": f"aten.{op} []", "line": f"train.py:{line}", "where": f"train.py:{line}"}
        | {"most": most * 2**20, "at_peak": at_peak * 2**20}
        for op, (line, most, at_peak) in calls.items()
    ]
    return ran() | {"peak_memory": peak * 2**20, "memory_by_call": rows}


@pytest.mark.parametrize(
    "new, shares",
    [
        (weighed(300, conv=(1, 250, 250), relu=(2, 80, 80), add=(3, 100, 0)), {"aten.conv": 1}),
        (weighed(300, conv=(1, 150, 0), relu=(2, 280, 280), add=(3, 100, 0)), {"aten.relu": 1}),
        (
            weighed(300, conv=(1, 50, 0), relu=(2, 80, 0), bmm=(3, 150, 150), exp=(3, 150, 150)),
            {"aten.bmm": 0.5, "aten.exp": 0.5},
        ),
        (weighed(300, conv=(1, 50, 0), relu=(2, 80, 0), add=(3, 100, 100)), {}),
    ],
    ids=["the peak has moved", "a call grew away from the peak", "other operators do a line's work", "no call grew"],
)
def test_a_rise_in_memory_goes_to_the_calls_that_grew_and_are_in_the_peak(standin, new, shares):
    old = weighed(100, conv=(1, 50, 0), relu=(2, 80, 0), add=(3, 100, 100))
    (finding,) = standin.compare(*standin.series(old, new), "train.py", code=1)["findings"]
    assert {one["op"]: one["share"] for one in finding["culprits"]} == shares
    assert ("in no operator's tensors" in finding["evidence"]) == (not shares)


def test_one_lucky_run_does_not_clear_a_slowdown(standin):
    stacks = standin.series(ran(0.1), lambda call: ran(0.115 if call.number else 0.1))
    assert standin.compare(*stacks, "train.py", code=1)["findings"][0]["verdict"] == "slower"


def test_a_few_milliseconds_of_a_script_without_steps_are_no_finding(standin):
    standin.compare(*standin.series(ran(0.01, timed_by="whole"), ran(0.02, timed_by="whole")), "train.py")


@pytest.mark.parametrize("series", [[raised(1, "NameError: x")], [ran(), raised(1, "NameError: x")]])
def test_no_library_is_blamed_without_a_culprit_or_a_change_of_versions(standin, series):
    outcome = standin.triage("train.py", *standin.series(*series))
    assert (outcome["blame"], outcome["library"]) == ("unknown", None)


def test_a_changed_script_is_run_again(standin):
    stacks = on(standin.series(ran()))
    first, again = (standin.run("train.py", *stacks)[0]["run"] for _ in range(2))
    standin.write("train.py", "pass")
    assert first == again != standin.run("train.py", *stacks)[0]["run"]
