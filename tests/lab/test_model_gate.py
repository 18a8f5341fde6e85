"""`compare` as a gate for a model's upgrade."""

import csv
import json
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from invented import steady, timed
from support import linear

import layerlab
from layerlab.cases.text import parse_case
from layerlab.report.model.impact import LayerTime
from layerlab.verdicts.findings import compare

MODEL = f"""
left_out: [gelu (12)]
cases:
  - {{case: {linear(5)}, uses: {{head: 1}}}}
  - {{case: {linear(6)}, uses: {{blocks.0.mlp: 4, blocks.1.mlp: 6}}}}
  - {{case: {linear(7)}, uses: {{stem: 2}}}}
"""


@pytest.fixture(scope="module")
def gate(shared_lab):
    shared_lab.write("model.yaml", MODEL)
    shared_lab.write("other.yaml", f"[{{case: {linear(7)}, uses: {{encoder: 3}}}}]")
    return shared_lab, [shared_lab.planted("old"), shared_lab.planted("new", "wrong=5", "slow=6"), "model.yaml"]


def test_each_suite_gets_a_verdict_with_its_modules_and_its_time(gate):
    lab, arguments = gate
    report = lab.compare(*arguments, "other.yaml", code=1)
    model, other = report["suites"].values()
    assert model["modules"] == {"broke": ["head"], "slower": ["blocks.0.mlp", "blocks.1.mlp"]}
    assert (model["layer_time"]["calls"], model["layer_time"]["failing_calls"]) == (12, 1)
    slower = report["findings"][1]
    assert model["layer_time"]["lost"] == pytest.approx(10 * slower["old"] * (slower["ratio"] - 1))
    assert other["verdict"] == "1 case compared: no regression." and other["layer_time"]["calls"] == 3


def test_every_format_says_what_the_suite_leaves_out(gate):
    lab, arguments = gate
    names = [f"out/gate.{ending}" for ending in ("md", "xml", "json", "csv")]
    printed = lab("compare", *arguments, *(word for name in names for word in ("-o", name)), code=1).stdout
    texts = [printed, *((lab.root / name).read_text() for name in names)]
    assert all("model: gelu (12)" in text and "blocks.0.mlp" in text for text in texts)
    assert ElementTree.fromstring(texts[2]).get("failures") == "2"
    assert [row["verdict"] for row in csv.DictReader(texts[4].splitlines())] == ["broke", "slower", "same", "left_out"]


def test_thresholds_and_accepted_findings_open_the_gate_for_just_those(gate):
    lab, arguments = gate
    lab.write("accepted.yaml", f"- {{case: {linear(5)}, reason: we do not use the head}}")
    accepting = [*arguments, "--accept", "accepted.yaml"]
    assert lab.compare(*accepting, code=1)["summary"]["modules"].keys() == {"slower"}
    for threshold in ("device_time=off", "device_time=100000x"):
        assert "accepted: we do not use the head" in lab("compare", *accepting, "--threshold", threshold).stdout

    report = lab.compare(*arguments, code=1)
    lab.write("accepted.yaml", json.dumps(report))
    assert lab.compare(*accepting)["summary"]["accepted"] == 2
    report["findings"][0]["new_status"], report["findings"][1]["ratio"] = "crash", 1.5
    lab.write("accepted.yaml", json.dumps(report))
    done = lab("compare", *accepting, code=1)
    assert "2 regressed" in done.stdout and done.stderr.count("no finding matches this entry") == 2


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--threshold", "devicetime=5%"], "Did you mean 'device_time'"),
        (["--threshold", "memory=1.5"], "such as 20% or 1.2x"),
        (["--accept", "model.yaml"], "model.yaml:2: unknown key 'left_out'"),
        (["-o", "gate.html"], "must end in one of"),
    ],
)
def test_bad_usage_names_its_cause(gate, more, cause):
    assert cause in gate[0]("compare", *gate[1], *more, code=2).stderr


def test_results_of_another_machine_merge_by_copying_and_load_as_a_table(gate, lab):
    gate[0].compare(*gate[1], code=1)
    shutil.copytree(gate[0].folder.results, lab.folder.results)
    cpu = lab.results()[0].machine.cpu
    for path in gate[0].folder.results.glob("*.jsonl"):
        lab.write(f"results/node7/{path.name}", path.read_text().replace(cpu, "another CPU"))
    frame = layerlab.load_results(lab.folder.results)
    assert len(frame) == 2 * len(gate[0].results()) and set(frame.machine) == {cpu, "another CPU"}
    slow = frame[(frame.case == linear(6)) & (frame.purpose == "round")].groupby("stack").device_time.median()
    assert slow["new"] > slow["old"] and frame.torch.str.startswith("2.13").all()


def test_a_broken_layer_is_never_set_against_a_gain():
    gaining, broken = (replace(parse_case(linear(n)), uses={"layer": 10}) for n in (5, 6))
    findings = compare(gaining, timed("old", 2e-3, [2e-3] * 3), timed("new", 1e-3, [1e-3] * 3))
    findings += compare(broken, steady("old", "pass"), steady("new", "crash"))
    assert str(LayerTime.of(findings)) == (
        "Summed time of 10 layer calls: 20.0 ms → 10.0 ms, -50.0% (0.00 µs lost, 10.0 ms gained). "
        "Calls that are not in the sum: 10 failing."
    )
