"""A real file system that fills up under a run, or that a run might fill."""

import pytest
from support import NEWEST, linear
from upgrade import COMPARE, CONFIG, assert_resumes, plant

pytestmark = pytest.mark.system


def on_a_small_disk(lab, name, size):
    """The words that run a command with this folder on a disk of that size, and keep what it leaves there."""
    (lab.root / name).mkdir(parents=True)
    disk = ["bwrap", "--dev-bind", "/", "/", "--bind", lab.root / name, "/mnt", "--size", size, "--tmpfs"]
    return [*disk, lab.root / name, "sh", "-c", f'"$@"; status=$?; cp -a {name}/. /mnt; exit $status', "sh"]


def test_a_disk_that_fills_with_results(lab):
    done = plant(lab)(*COMPARE, code=2, behind=on_a_small_disk(lab, "results", 2**16))
    assert ".jsonl: cannot store a result: No space left on device. What was stored is safe" in done.stderr
    assert len(lab.results()) > 3
    assert_resumes(lab)


@pytest.mark.parametrize(("name", "size"), [("build/probes", 4096), ("build/site", 2**16), ("build", 2**20)])
def test_a_disk_that_fills_under_the_workflow(lab, name, size):
    done = plant(lab).with_workflow(CONFIG)("report", code=2, behind=on_a_small_disk(lab, name, size))
    assert "No space left on device. What was stored is safe" in done.stderr
    assert "broke in new" in lab("report").stdout
    assert_resumes(lab)


def test_the_workflow_does_not_start_on_a_full_disk(lab):
    disk = ["bwrap", "--dev-bind", "/", "/", "--size", 2**20, "--tmpfs", "/mnt", "--chdir", "/mnt", "sh", "-c"]
    fill = f'cp -a {plant(lab).with_workflow(CONFIG).root}/. . && cat /dev/zero > filler; exec "$@"'
    assert "error: /mnt: No space left on device" in lab("report", code=2, behind=[*disk, fill, "sh"]).stderr


def test_a_run_leaves_nothing_in_shared_memory(lab):
    """It has a /dev/shm of its own, since other tests are running."""
    listing = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/dev/shm", "sh", "-c", '"$@" >&2 && ls -A /dev/shm', "sh"]
    lab.write("train.py", "import torch\ntorch.ones(3).exp()")
    assert lab("run", linear(3), "train.py", "-s", NEWEST, behind=listing).stdout == ""
