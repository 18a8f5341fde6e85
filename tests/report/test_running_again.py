"""What `layerlab run --again` on one stack does to the report. The stacks are stand-ins."""

import json
import shutil

import pytest
from standin import NAN, SECONDS, failing, passing
from support import ROOT, linear

from layerlab.report.model.views import views
from layerlab.report.site.building import build_site
from layerlab.results.store import Store
from layerlab.workflow.config import read_config

ERROR, SLOW = failing("error"), passing(3 * SECONDS)


def confirmed(lab, *outcomes):
    stacks = lab.series(*outcomes)
    lab.write("suite.yaml", f"- {linear(1)}")
    lab.write("lab.yaml", json.dumps({"series": {"mine": {"stacks": stacks, "suites": "suite.yaml"}}}))
    for step in (["shard", "mine", 0], ["confirm", "mine"]):
        lab("step", *step)
    return stacks


def reported(lab):
    """The verdicts, and the addresses of the permanent pages."""
    found = views(read_config(lab.folder), Store(lab.folder.results))
    site = build_site(found, lab.folder).parent
    return [finding.verdict for finding in found[0].findings], set(site.glob("*/findings/*"))


@pytest.mark.parametrize(
    ("outcomes", "verdicts"),
    [
        ([None, ERROR], ["broke"]),
        ([ERROR, None], ["fixed"]),
        ([None, SLOW], ["slower"]),
        ([ERROR, ERROR], ["still_failing"]),
        ([None, passing(2 * SECONDS, disturbed=["a neighbour"])], ["unclear"]),
        ([ERROR, NAN, NAN], ["broke", "still_failing"]),
    ],
)
def test_a_run_that_ends_as_before_costs_no_verdict_and_no_link(standin, outcomes, verdicts):
    stacks = confirmed(standin, *outcomes)
    found, pages = reported(standin)
    assert found == verdicts and pages
    for stack in (*stacks, stacks[-1]):
        standin("run", linear(1), "-s", stack, "--again", code=None)
        found, now = reported(standin)
        assert found == verdicts and pages <= now
        pages = now


@pytest.mark.parametrize(
    ("before", "after", "verdict"), [(ERROR, NAN, "unclear"), (ERROR, None, "same"), (SLOW, None, "same")]
)
def test_a_run_that_ends_in_another_way_inherits_nothing(standin, before, after, verdict):
    _, new = confirmed(standin, None, before)
    _, pages = reported(standin)
    standin.rules[new] = lambda call: after
    standin("run", linear(1), "-s", new, "--again", code=None)
    found, now = reported(standin)
    assert found == [verdict] and pages <= now


@pytest.mark.parametrize(
    "before", [lambda call: passing(2 * SECONDS if call.number == 0 else SECONDS), passing(SECONDS / 3)]
)
def test_earlier_rounds_do_not_explain_a_new_slowdown_away(standin, before):
    _, new = confirmed(standin, None, before)
    standin.rules[new] = lambda call: SLOW
    standin("run", linear(1), "-s", new, "--again")
    assert reported(standin)[0] == ["unclear"]


def test_a_program_that_is_run_again_keeps_its_changed_values(standin):
    shutil.copytree(ROOT / "example", standin.root, dirs_exist_ok=True)
    for other in (*standin.root.glob("results/2026*"), *standin.root.glob("results/*.gz")):
        other.unlink()
    store = Store(standin.folder.results)
    last = [one for one in store.results() if one.purpose == "screen" and "normalize" in one.case][-1]
    store.append(last.model_copy(update={"run": store.run, "recorded": last.recorded + 1e6}))
    (view,) = (one for one in views(read_config(standin.folder), store) if one.series.name == "cpu-programs")
    assert view.summary.counts == {"changed": 1, "slower": 1}
