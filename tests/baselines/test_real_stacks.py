"""Baselines of real runs. Every later release must open tests/data/baseline-format-1: never change it."""

import json
import shutil

from support import NEWEST, ROOT, python_of

from layerlab.lab.baselines import file

STORED = ROOT / "tests/data/baseline-format-1"
PROGRAM = """import torch, toolkit
model = toolkit.Model()
tokens = (toolkit.tokenize(4) + toolkit.sample(4)[:, None]) % 50
model(tokens).square().mean().backward()
print("customer", 4711)
"""


def test_the_first_format_is_read_whole():
    written, read = (
        json.loads((STORED / "train.baseline.json").read_text()),
        file.read(STORED / "train.baseline.json", ""),
    )
    assert read.probe.packages == written["probe"]["packages"] and read.sources.keys() == {"train.py", "gates.py"}
    assert [result.status for result in read.results] == ["pass"] * 4
    assert len(read.unpacked) == 5 and all(trace.steps == 3 and trace.points for trace in read.unpacked.values())


def test_the_first_format_still_finds_a_changed_gradient_in_a_later_torch(lab):
    shutil.copytree(STORED, lab.root, dirs_exist_ok=True)
    answer = lab.compare("train.baseline.json", python_of("torch-cpu-2.14.1"), "train.py", "--values-only", code=1)
    first = answer["findings"][0]["first_difference"]
    assert (first["kind"], first["module"], first["line"]) == ("gradient", "Sequential.2", "gates.py:10")


def test_a_release_that_draws_and_adds_in_another_order_passes_and_a_small_change_beside_that_is_placed(lab):
    lab.write("site-packages/toolkit.py", (ROOT / "tests/programs/toolkit.py").read_text())
    lab.write("train.py", PROGRAM)

    def upgraded(changes):
        env = {"PYTHONPATH": str(lab.root / "site-packages"), "CHANGES": changes}
        lab.write("envs/mine.yaml", json.dumps({"python": str(python_of(NEWEST)), "env": env}))
        return "mine"

    def compared(changes, code):
        return lab.compare("old.json", upgraded(changes), "train.py", "--values-only", "--min-coverage", 0, code=code)

    lab("run", "train.py", "-s", upgraded(""), "--save-baseline", "old.json", "--min-coverage", 0)
    traces = repr(file.read(lab.root / "old.json", "").unpacked)
    assert "customer" not in traces and "4711.0" not in traces and lab.root.name not in traces
    assert lab.root.name not in (lab.root / "old.json").read_text()

    healthy = "renamed other_order other_sampler own_attention"
    assert compared("", code=0)["summary"]["values"] == "identical"
    assert compared(healthy, code=0)["summary"]["values"] == "random"
    first = compared(f"{healthy} tanh", code=1)["findings"][0]["first_difference"]
    assert (first["kind"], first["module"]) == ("output", "Model.activation")
