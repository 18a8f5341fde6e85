"""A planted upgrade whose findings owe nothing to a clock, for the tests that disturb a run of it."""

from support import linear, wait_for

FAULTS = {"wrong": ("broke", "status"), "segfault": ("broke", "status"), "hungry": ("more_memory", "memory")}
PLANTED = dict(zip((12, 15, 18), FAULTS, strict=True))
SIZES = range(10, 22)
COMPARE = ["compare", "old", "new", "suite.yaml", "--format=json"]
COMPARE += [f"--threshold={metric}=off" for metric in ("device_time", "first_call_time")]
CONFIG = "series:\n  mine: {stacks: [old, new], suites: suite.yaml, triage_budget: 0}"


def plant(lab):
    lab.planted("old", "error=20")
    lab.planted("new", *(f"{fault}={size}" for size, fault in PLANTED.items()))
    lab.write("suite.yaml", str([linear(size) for size in SIZES]))
    return lab


def assert_findings(report):
    expected = {linear(size): FAULTS[fault] for size, fault in PLANTED.items()} | {linear(20): ("fixed", "status")}
    changed = {one["case"]: (one["verdict"], one["metric"]) for one in report["findings"] if one["verdict"] != "same"}
    assert changed == expected
    assert report["summary"]["counts"]["same"] == len(SIZES) - len(expected)


def assert_resumes(lab):
    """With no process left over, nothing stored lost, and no case screened twice."""
    wait_for(lambda: not lab.processes(), seconds=30)
    before = lab.results()
    assert_findings(lab.compare(*COMPARE[1:], code=1))
    assert lab.results()[: len(before)] == before
    screened = {(r.case, r.stack) for r in before if r.purpose == "screen"}
    again = {(r.case, r.stack) for r in lab.results()[len(before) :] if r.purpose == "screen"}
    assert not screened & again


def stored_bytes(lab):
    return {path: path.read_bytes() for path in lab.folder.results.glob("*.jsonl")}


def stored_lines(lab):
    return sum(content.count(b"\n") for content in stored_bytes(lab).values())
