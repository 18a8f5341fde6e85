"""What `layerlab run --again` on one stack does to the report. The stacks are stand-ins."""

import json

import pytest
from standin import NAN, SECONDS, failing, passing
from support import linear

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
