"""A triage has a card alone, and a hunt puts several workers on one. The cards are dummies; the CPU does the work."""

import os
import signal

from support import linear, wait_for

from layerlab.hunt.record import stored

NOTE_PARENT = "open(os.environ['LAYERLAB_TEST_LAB'] + '/parents', 'a').write(f'{os.getppid()} ')"


def parents(lab):
    return set((lab.root / "parents").read_text().split())


def test_a_triage_on_a_card_finds_the_smallest_case(lab):
    stacks = lab.planted("old"), lab.planted("new", rules=["linear segfault y.shape[-1] > 20"])
    outcome = lab.triage(linear(40), *stacks, **lab.with_cores(8, gpus=1))
    assert (outcome["minimal"], outcome["left"]) == ("linear input=1x1 out_features=21", [])
    assert ["CUDA" in proof["output"] for proof in outcome["proofs"]] == [True, True]  # repro.py needs a real card
    wait_for(lambda: not lab.processes())


def test_ctrl_c_ends_the_workers_of_a_triage(lab):
    stack = lab.planted("new", rules=["linear off_by_one y.shape[-1] == 40", "linear hang y.shape[-1] == 39"])
    process = lab.start("triage", linear(40), "-s", stack, **lab.with_cores(8, gpus=1))
    wait_for((lab.root / "hanging").exists, 200)
    os.killpg(process.pid, signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=60)[1] and process.returncode == 130
    wait_for(lambda: not lab.processes())


def test_the_jobs_of_a_hunt_share_a_card(lab):
    new = lab.planted("new", rules=[f"aten.silu error {NOTE_PARENT} and x.dtype == torch.float16"])
    process = lab.start("hunt", "-s", lab.planted("old"), "-s", new, "--ops", "silu", **lab.with_cores(4, gpus=1))
    try:
        wait_for(lambda: any(bug.status == "error" for hunt in stored(lab.folder) for bug in hunt.bugs), 280)
    finally:
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    (bug,) = (bug for bug in stored(lab.folder)[0].bugs if bug.status == "error")
    assert bug.is_regression and "float16" in bug.case and len(parents(lab)) == 2
    wait_for(lambda: not lab.processes())
