"""Real cuDNN releases under a real CUDA build of torch. With no GPU, the fault is planted by the loaded version."""

import pytest
from support import ROOT, linear, python_of

from layerlab.cases.text import parse_case
from layerlab.lab.bench import Bench, Options
from layerlab.stacks.catalog import Catalog
from layerlab.triage.blame.suspects import Suspects, swap
from layerlab.triage.budget import Budget
from layerlab.triage.bugs import Failure
from layerlab.triage.trials import Trials

pytestmark = pytest.mark.system


def test_other_releases_are_fetched_and_tried_under_the_user_s_torch(lab):
    series = (ROOT / "envs/cudnn.yaml").read_text().partition("stacks:")[0] + "stacks: [9.14.0, 9.19.0]"
    lab.write("envs/cudnn.yaml", series)
    for release in ("9.14.0", "9.19.0"):
        lab.write(f"envs/locks/cudnn-{release}.pip.txt", (ROOT / f"envs/locks/cudnn-{release}.pip.txt").read_bytes())
    python = python_of("cudnn-9.19.0")
    own = lab.planted(
        "mine", python=python, rules=["linear error len(x) > 2 and y.shape[1] == 5 and cudnn_version() >= 91900"]
    )
    libraries = {path: path.stat().st_mtime_ns for path in python.parents[1].rglob("libcudnn*")}

    outcome = lab.triage(linear(5), own, more=["--try-cudnn", "--device", "cpu"])
    assert (outcome["blame"], outcome["library"]) == ("library", "cudnn")
    good = "mine+cudnn-9.14.0"  # the releases between it and 9.19 were not run
    assert outcome["ranges"] == [{"last_good": good, "first_bad": "mine", "fixed_in": None, "broke_after": good}]
    assert "pip install --no-deps 'nvidia-cudnn-cu13==9.14.0.*'" in outcome["workarounds"][0]["line"]
    assert [proof["exit_status"] for proof in outcome["proofs"]] == [1, 0]
    assert libraries == {path: path.stat().st_mtime_ns for path in python.parents[1].rglob("libcudnn*")}


def test_swapping_cudnn_between_two_stacks_convicts_or_clears_it_where_it_fits(lab):
    rules = ["linear error y.shape[1] == 6 or cudnn_version() >= 91900"]
    names = [lab.planted("mine", python=python_of("cudnn-9.19.0"), rules=rules), "cudnn-9.14.0", "cuda-12.6"]
    with Bench(lab.folder, Options("cpu")) as bench:
        trials = Trials(bench, Budget(1000))
        bad, good, for_cuda_12 = bench.prepare(Catalog(lab.folder).resolve_all(names))
        for width, other, left in ((5, good, ["cudnn"]), (6, good, ["torch"]), (5, for_cuda_12, ["torch", "cudnn"])):
            case, found = parse_case(linear(width)), Suspects(["torch", "cudnn"])
            swap("cudnn", Failure(trials, case, bad, other, trials.run(case, bad)), bad, other, found)
            assert found.libraries == left
