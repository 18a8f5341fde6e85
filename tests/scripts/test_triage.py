"""From a script's real regression to its versions and its culprit."""

import subprocess
from pathlib import Path

import pytest
from support import python_of

import layerlab
from layerlab.triage.outcome import stored
from layerlab.triage.shrink.shrinker import Shrinker

pytestmark = pytest.mark.slow
UNBOUNDED = 10**5  # seconds, so that the triage ends by itself, however slow the machine is


def ranges(outcome):
    return [(one["last_good"], one["first_bad"], one["fixed_in"]) for one in outcome["ranges"]]


def cpu(*versions):
    return tuple(version and f"torch-cpu-{version}" for version in versions)


def test_corrupt_memory_leads_to_sort(lab):
    """With two threads, the sort stays within its memory."""
    values = "torch.tensor([2**31 - 1] * 64 + [-1] * (2**15 - 64), dtype=torch.int32)"
    lab.write("order.py", f"import torch\ntorch.set_num_threads(1)\n{values}.sort()")
    outcome = lab.triage("order.py", *cpu("2.1.0", "2.1.2"), more=["--budget", 60])
    assert ranges(outcome) == [cpu(None, "2.1.0", "2.1.2")] and outcome["minimal"].startswith("aten.sort ")


@pytest.fixture(scope="module")
def reported(shared_lab):
    """The workflow has triaged a script that writes files, and that torch 2.6 breaks though every call is right."""
    weights = shared_lab.write("kept/weights.pt", "trained for a month")
    saving = f"def save(): [torch.save(argparse.Namespace(), path) for path in ({str(weights)!r}, 'x.pt')]"
    shared_lab.write("saving.py", f"import argparse, torch\n{saving}")
    shared_lab.write("load.py", "import saving, torch\nsaving.save(), torch.ones(3).exp()\ntorch.load('x.pt')")
    shared_lab.write("benchmarks/mine.yaml", "- ../load.py")
    shared_lab.with_workflow("series:\n  mine: {suites: [mine], stacks: [torch-cpu-2.5.1, torch-cpu-2.6.0]}")("report")
    return shared_lab


def test_with_no_call_at_fault_torch_is_blamed_by_putting_it_back(reported):
    (outcome,) = (one.model_dump() for one in stored(reported.folder))
    assert (ranges(outcome), outcome["minimal"]) == ([cpu("2.5.1", "2.6.0", None)], None)
    assert all(words in outcome["symptom"] for words in ("load.py:3", "UnpicklingError"))
    assert outcome["changed_packages"][0].startswith("torch 2.5.1")
    assert (outcome["blame"], outcome["library"], outcome["pin"][0]) == ("library", "torch", "torch==2.5.1")
    assert [proof["as_expected"] for proof in outcome["proofs"]] == [True, True]
    bundle = Path(outcome["bundle"])
    assert {path.name for path in (bundle / "script").iterdir()} == {"load.py", "saving.py", ".gitignore"}
    issue = (bundle / "issue.md").read_text()
    assert "copy of the script" in issue and "passes on torch-cpu-2.5.1" in issue


def test_the_workflow_runs_a_program_again_each_time(reported):
    assert sum(result.purpose == "screen" for result in reported.results()) == 2
    assert "shard" in reported.snakemake("--dry-run").stdout


def test_a_bundle_s_proof_and_the_workflow_change_no_file_and_what_the_repro_writes_stays_private(reported):
    root = reported.root
    assert (root / "kept/weights.pt").read_text() == "trained for a month" and not list(root.rglob("x.pt"))

    (bundle,) = (path.parent for path in root.glob("results/triage/*/issue.md"))
    subprocess.run([python_of("torch-cpu-2.6.0"), "repro.py"], cwd=bundle, capture_output=True)
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    listed = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard", bundle], cwd=root)
    assert (bundle / "x.pt").exists() and b"x.pt" not in listed and b"issue.md" in listed
    reported("report", "--stored")
    assert list(root.glob("build/site/triage/*/issue.md")) and not list(root.glob("build/site/**/x.pt"))


def test_a_rise_in_memory_leads_to_unique(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    monkeypatch.setattr(Shrinker, "run", lambda self: None)  # the next test shrinks this call
    steps = "model = torch.nn.Linear(1, 1)\nmodel(model(torch.ones(1)))"  # a program with steps starts warm
    lab.write("count.py", f"import torch\nlabels = torch.arange(4 * 10**6) % 21\nlabels.unique()\n{steps}")
    outcome = layerlab.triage("count.py", cpu("2.1.2", "2.3.0"), metric="memory", budget=UNBOUNDED)
    assert [one.where for one in outcome.culprits] == ["count.py:3"] and "unique" in outcome.followed
    assert outcome.left == []


def test_a_slowdown_leads_to_unique(lab):
    lab.write("count.py", "import torch\nlabels = torch.arange(10**6) % 21\nfor _ in range(5): labels.unique()")
    outcome = lab.triage("count.py", *cpu("2.1.2", "2.3.0"), more=["--budget", UNBOUNDED, "--metric", "device_time"])
    assert (outcome["metric"], ranges(outcome)) == ("device_time", [cpu("2.1.2", "2.3.0", None)])
    assert "unique" in outcome["minimal"] and outcome["left"] == []


def test_a_name_that_numpy_removed_is_not_blamed_on_torch(lab):
    lab.write("train.py", "import numpy, torch\ntorch.ones(3).exp() < numpy.Inf")
    outcome = lab.triage("train.py", *map(python_of, cpu("2.1.2", "2.13.0")), more=["--offline"])
    assert (outcome["blame"], outcome["library"], outcome["pin"]) == ("library", "numpy", ["numpy==1.26.4"])
    assert not outcome["did_not_help"]
