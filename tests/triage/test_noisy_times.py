"""Which releases a slow program is said to be slow on, where its runs are noisy. A stand-in answers for the worker."""

import itertools

import pytest
from standin import passing

from layerlab.cases.text import parse_case
from layerlab.lab.bench import Bench
from layerlab.stacks.catalog import Catalog
from layerlab.triage.budget import Budget
from layerlab.triage.trials import Trials
from layerlab.triage.versions.survey import Survey, SurveyOptions


def taking(*milliseconds, first=None):
    """A stack whose runs take these times in turn."""
    times = itertools.chain([first] if first else [], itertools.cycle(milliseconds))
    program = {"exit_status": 0, "timed_by": "optimizer"}
    return lambda call: passing(next(times) / 1000, coverage=1.0, program=program, suspects=[])


def triaged(standin, *series):
    standin.write("train.py", "")
    return standin.triage("train.py", *standin.series(*series), more=["--metric", "device_time", "--every-version"])


@pytest.mark.parametrize(
    ("times", "first", "state"),
    [
        ((40,), 9, "bad"),  # its first run was lucky
        ((6, 70, 9, 45, 12, 80), None, "passed_over"),
        ((17, 19, 23), None, "bad"),  # still slower, and perhaps by half of the regression
        ((9, 12, 10, 13), None, "good"),  # too noisy to call the same, but far from the regression
        ((12,), None, "good"),
    ],
)
def test_a_slowdown_is_called_fixed_only_where_rounds_rule_it_out(standin, times, first, state):
    outcome = triaged(standin, taking(10), taking(40), taking(40), taking(*times, first=first))
    assert [version["state"] for version in outcome["versions"]] == ["good", "bad", "bad", state]
    assert [found["fixed_in"] for found in outcome["ranges"]] == ["v3" if state == "good" else None]
    assert (outcome["ranges"][0].get("last_seen") == "v2") == (state == "passed_over")
    assert any(workaround["change"] == "v3" for workaround in outcome["workarounds"]) == (state == "good")
    assert "rounds) of v0's" in outcome["versions"][3]["detail"]


def test_a_lasting_step_goes_before_a_smaller_one_that_a_lucky_run_makes_look_larger(standin):
    later = taking(30), taking(30), taking(30, first=11), taking(40), taking(40)
    outcome = triaged(standin, taking(10), taking(10), taking(10), *later)
    assert (outcome["good"], outcome["bad"]) == ("v2", "v3")


@pytest.mark.parametrize(
    ("times", "first", "state"),
    [((40,), 12, "bad"), ((10,), 3, "good"), ((10,), 30, "good"), ((6, 70, 9, 45, 12, 80), 12, "other")],
)
def test_a_mix_of_packages_is_not_called_good_because_first_runs_are_faster_than_rounds(standin, times, first, state):
    standin.write("train.py", "")
    names = standin.series(taking(10, first=3), taking(40, first=12), taking(*times, first=first))
    *pair, mix = Catalog(standin.folder).resolve_all(names)
    with Bench(standin.folder) as bench:
        trials = Trials(bench, Budget(60))
        survey = Survey(trials, parse_case("script path=train.py"), pair, SurveyOptions(metric="device_time"))
        survey.explore()
        assert survey.bug().state_on(trials.target(mix)).state == state
