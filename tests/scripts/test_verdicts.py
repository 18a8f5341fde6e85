"""What is concluded from a script's results. A stand-in answers for the worker."""

import itertools
import math
import random
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from standin import on, passing
from support import linear

from layerlab.triage.blame import experiments
from layerlab.triage.bundle.writer import Bundle
from layerlab.triage.workarounds.search import Workarounds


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


@pytest.mark.parametrize("first", [[1.01, 1.05, 1.14, 1.07, 0.98, 1.01], [1.06, 1.04, 1.09, 1.01, 1.0]])
def test_a_few_rounds_that_agree_by_chance_do_not_clear_a_slowdown(standin, first):
    """These ratios were measured on busy cores, for a program that was 10% slower."""
    ratios = itertools.chain([1.1], first, itertools.repeat(1.11))
    stacks = standin.series(ran(0.1), lambda call: ran(0.1 * next(ratios)))
    assert standin.compare(*stacks, "train.py", code=None)["findings"][0]["verdict"] in ("slower", "unclear")


def test_a_script_with_a_new_wrong_call_is_timed_only_if_that_may_be_accepted(standin):
    stacks = standin.series(ran(0.1), ran(0.2, [wrong("exp")]))
    assert [one["verdict"] for one in standin.compare(*stacks, "train.py", code=1)["findings"]] == ["broke"]
    assert not any(result.timing and result.round for result in standin.results())
    assert "not compared, since it broke" in standin("compare", *stacks, "train.py", code=1).stdout
    standin.write("accepted.yaml", "[{case: script path=train.py, verdict: broke}]")
    findings = standin.compare(*stacks, "train.py", "--accept", "accepted.yaml", code=1)["findings"]
    assert [(one["verdict"], one["regression"]) for one in findings] == [("broke", False), ("slower", True)]


def test_a_script_that_was_not_run_or_not_timed_is_no_clean_pass(standin):
    untimed = {key: value for key, value in ran().items() if key != "timing"}
    old, lacking, left = standin.series(ran(), LACKING, untimed)
    assert standin.compare(old, lacking, "train.py", code=3)["summary"]["coverage"] == 0
    assert standin.compare(old, left, "train.py", code=3)["summary"]["no_timing_judged"]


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
    assert ("outside the operators' tensors" in finding["evidence"]) == (not shares)


def test_one_lucky_run_does_not_clear_a_slowdown(standin):
    stacks = standin.series(ran(0.1), lambda call: ran(0.115 if call.number else 0.1))
    assert standin.compare(*stacks, "train.py", code=1)["findings"][0]["verdict"] == "slower"


@pytest.mark.parametrize(
    ("before", "after", "options", "code"),
    [
        (2, 115, (), 1),
        (2, 104, (), 0),
        (3.9, 100, (), 0),
        (2, 115, ("--threshold", "device_time=20%"), 0),
        (2, 115, ("--threshold", "first_call_time=2x"), 0),
    ],
)
def test_what_follows_the_steps_is_held_to_their_threshold(standin, before, after, options, code):
    def taking(before, after):
        return ran(seconds_after_steps=after) | {"first_call_time": 0.1 + before + after}

    stacks = standin.series(taking(2, 100), lambda call: taking(before, after if call.number else 100))
    standin.compare(*stacks, "train.py", *options, code=code)


def test_a_few_milliseconds_of_a_script_without_steps_are_no_finding(standin):
    standin.compare(*standin.series(ran(0.01, timed_by="whole"), ran(0.02, timed_by="whole")), "train.py")


@pytest.mark.parametrize("series", [[raised(1, "NameError: x")], [ran(), raised(1, "NameError: x")]])
def test_no_library_is_blamed_without_a_culprit_or_a_change_of_versions(standin, series):
    outcome = standin.triage("train.py", *standin.series(*series))
    assert (outcome["blame"], outcome["library"]) == ("unknown", None)


def test_each_command_runs_a_script_again(standin):
    stacks = standin.series(ran(), lambda call: raised(1) if call.number > 3 else ran())
    standin("compare", *stacks, "train.py")
    standin("compare", *stacks, "train.py", code=1)
    assert "store" not in standin("run", "train.py", *on(stacks[:1])).stdout


def test_a_command_that_runs_the_script_meanwhile_lends_no_result(standin):
    def failing_while_another_passes(call):
        if call.number == 1:
            passed = {"status": "pass", "run": "another", "recorded": time.time() + 60, "coverage": 1.0}
            standin.write(
                "results/other.jsonl", standin.results()[-1].model_copy(update=passed).model_dump_json() + "\n"
            )
        return raised(1)

    stacks = standin.series(ran(), failing_while_another_passes)
    (finding,) = standin.compare(*stacks, "train.py", "--values-only", code=1)["findings"]
    assert finding["verdict"] == "broke"


def caught(count, is_from_torch=True):
    return [
        {"line": "train.py:7", "type": "RuntimeError", "text": "no", "count": count, "is_from_torch": is_from_torch}
    ]


def ended(status, phase="forward", **program):
    return ran(**program) | {"status": status, "phase": phase, "message": "planted"}


HEALTHY = ran(steps=10, memory_growth=0)
CONDUCT = {
    "healthy": HEALTHY,
    "raises": raised(5),
    "times out": {"status": "timeout", "phase": "forward", "message": "still running", "program": {}},
    "lacks a package": LACKING,
    "a thread dies": ended("error", steps=10),
    "a child crashes": ended("crash", steps=10),
    "skips every batch": ended("error", "check", caught=caught(10)),
    "catches an exception once": ran(steps=10, caught=caught(1)),
    "takes fewer steps": ran(steps=4),
    "is hardly checked": HEALTHY | {"coverage": 0.02},
    "has a wrong call, and is hardly checked": ran(suspects=[wrong("exp")], steps=10) | {"coverage": 0.02},
    "is not timed": {key: value for key, value in HEALTHY.items() if key != "timing"},
    "is slower": ran(0.2, steps=10),
    "leaks": ran(steps=10, memory_growth=2**22),
    "gives NaN": ran(steps=10, not_finite="train.py:3: aten.div gives NaN from finite inputs"),
}
# These are no news if the old stack did the same.
HABITS = {"healthy", "catches an exception once", "takes fewer steps", "is slower", "leaks", "gives NaN"}


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.one_of(st.just("healthy"), st.just(None)), st.sampled_from(list(CONDUCT)), st.booleans(), st.booleans())
def test_exit_0_means_that_the_script_was_shown_to_do_as_before(standin, old, new, beside_a_layer, is_one_stack):
    def rule(conduct):
        return lambda call: None if "layers" in call.job else CONDUCT[conduct]

    stacks = standin.series(rule(old or new), rule(new))
    cases = ["train.py", *[linear(5)] * beside_a_layer]
    done = standin("compare", stacks[is_one_stack], stacks[1], *cases, code=None)
    is_shown = not is_one_stack and (new == "healthy" or (old is None and new in HABITS))
    assert done.returncode in ((0,) if is_shown else (1, 3)), done.stdout
    assert done.stdout.startswith(("Regression: ", "Not shown: ")) != is_shown
    assert ("no regression" in done.stdout) == is_shown


def test_a_script_that_falls_back_on_both_stacks_can_pass(standin):
    falling_back = ended("error", "check", steps=10, caught=caught(10))
    assert standin.compare(*standin.series(falling_back, falling_back), "train.py")["summary"]["counts"] == {
        "still_failing": 1
    }


@pytest.mark.parametrize(("conduct", "code"), [("healthy", 0), ("is hardly checked", 3), ("takes fewer steps", 3)])
def test_triage_clears_only_a_script_that_was_shown_to_do_as_before(standin, conduct, code):
    outcome = standin.triage("train.py", *standin.series(HEALTHY, CONDUCT[conduct]), code=code)
    assert outcome["blame"] == ("unknown" if code else "not_reproduced")


def test_run_has_a_floor_on_coverage_that_can_be_lowered(standin):
    stacks = on(standin.series(ran(why_unchecked="not checked: dropout") | {"coverage": 0.3}))
    first = standin("run", "train.py", *stacks, code=3).stdout.splitlines()[0]
    assert "30% of its operator time was checked, and 50% is needed" in first and "dropout" in first
    standin("run", "train.py", *stacks, "--min-coverage", "25%")


def test_the_suspects_are_the_changed_packages_and_none_is_blamed_or_pinned(standin):
    packages = {"numpy": "1.26.4", "scipy": "1.11.0", "timm": "0.9.2", "torch": "2.3.1", "attrs": "22.1"}
    newer = {"numpy": "2.0.0", "scipy": "1.11.0", "timm": "1.0.0", "torch": "2.4.1", "attrs": "23.1"}
    failure = raised(5, "AttributeError: `np.Inf` was removed in the NumPy 2.0 release")
    failure["program"] |= {"traceback_packages": ["numpy", "scipy"], "imported": ["timm", "torch", "numpy", "scipy"]}
    old, new = standin.stack("old", ran(), packages, torch="2.3.1"), standin.stack("new", failure, newer, torch="2.4.1")
    outcome = standin.triage("train.py", old, new)
    assert (outcome["blame"], outcome["library"]) == ("unknown", None)
    assert outcome["suspects"] == ["numpy", "torch", "timm", "attrs"]
    told = Path(outcome["bundle"], "issue.md").read_text()
    assert "numpy 1.26.4 → 2.0.0 (in the traceback)" in told and "pip install" not in told and "not fixed" not in told


@pytest.mark.parametrize("broken", [(experiments, "assign"), (Bundle, "write_report"), (Workarounds, "_baseline")])
def test_triage_goes_on_after_an_error_of_its_own(standin, monkeypatch, tmp_path, broken):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(*broken, lambda *arguments: 1 / 0)
    outcome = standin.triage("train.py", *standin.series(ran(), raised(5)))
    assert outcome["ranges"] and outcome["workarounds"] and "ZeroDivisionError" in outcome["left"][-1]


@pytest.mark.parametrize(
    "noise, slowdown, round_seconds, verdict, fewest, most",
    [
        (0.1, 1, 0.5, "same", 11, 50),
        (0.1, 1.15, 0.5, "slower", 18, 60),
        (0.1, 1, 30, "unclear", 10, 15),
        (1.0, 1, 0.5, "unclear", 6, 15),
    ],
    ids=["quick rounds clear it", "quick rounds show it", "long rounds end at ten", "no number of rounds would tell"],
)
def test_a_program_gets_more_rounds_only_while_they_are_quick_and_can_tell(
    standin, noise, slowdown, round_seconds, verdict, fewest, most
):
    def run(seconds):
        return ran(seconds, started_warm=True) | {"seconds": {"forward": round_seconds}}

    stacks = standin.series(
        run(0.1), lambda call: run(0.1 * slowdown * math.exp(noise * 1.5 * math.sin(2 * call.number)))
    )
    (finding,) = standin.compare(*stacks, "train.py", code=None)["findings"]
    assert finding["verdict"] == verdict
    assert fewest <= len({result.round for result in standin.results() if result.round}) <= most
