"""Real cuDNN releases under a real CUDA build of torch. With no GPU, the fault is planted by the loaded version."""

import pytest
from support import ROOT, linear, python_of

from layerlab.lab.bench import Bench, Options
from layerlab.stacks import swaps
from layerlab.stacks.catalog import Catalog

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
    assert outcome["ranges"] == [{"last_good": "mine+cudnn-9.14.0", "first_bad": "mine", "fixed_in": None}]
    assert "pip install --no-deps 'nvidia-cudnn-cu13==9.14.0.*'" in outcome["workarounds"][0]["line"]
    assert [proof["exit_status"] for proof in outcome["proofs"]] == [1, 0]
    assert libraries == {path: path.stat().st_mtime_ns for path in python.parents[1].rglob("libcudnn*")}


def test_one_stack_s_cudnn_is_swapped_in_under_another_s_torch_where_it_fits(lab):
    folder = lab.folder
    with Bench(folder, Options("cpu")) as bench:
        old, new, for_cuda_12 = bench.prepare(
            Catalog(folder).resolve_all(["cudnn-9.14.0", "cudnn-9.19.0", "cuda-12.6"])
        )
        (swapped,) = bench.prepare([swaps.with_cudnn_of(old.probe, new.stack, new.probe, folder)])
    assert swapped.probe.versions == new.probe.versions | {"cudnn": "9.14.0"}
    assert swaps.with_cudnn_of(for_cuda_12.probe, new.stack, new.probe, folder) is None
