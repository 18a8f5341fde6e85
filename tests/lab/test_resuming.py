"""Whatever stops a run, it says so, keeps what it stored, leaves no process, and resumes to the same findings."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time

import pytest
from filelock import FileLock
from support import ROOT, TINY_RECIPE, broken_links, linear, wait_for
from upgrade import COMPARE, CONFIG, assert_findings, assert_resumes, plant, stored_bytes, stored_lines

from layerlab.report.publishing import publish

KILLS = 12


@pytest.fixture
def lab(lab):
    return plant(lab)


@pytest.mark.slow
def test_kills_at_seeded_moments(lab):
    """A moment is a pause after a number of further records; with none, it falls in start-up or a probe."""
    draw, kills, last_seen = random.Random(0), 0, set()
    while kills < KILLS or last_seen != {"screen", "repeat", "round"}:
        assert kills < 8 * KILLS, last_seen
        records, pause = draw.choice([0, 1, 1, 2, 3, 5]), draw.random()
        kill = draw.choice([os.kill, os.killpg])
        before, enough = stored_bytes(lab), stored_lines(lab) + records
        process = lab.start(*COMPARE)
        wait_for(lambda: stored_lines(lab) >= enough or process.poll() is not None)  # noqa: B023
        time.sleep(pause * (0.2 if records else 2))
        if process.poll() is None:
            kill(process.pid, signal.SIGKILL)
        printed, complaints = process.communicate()
        wait_for(lambda: not lab.processes(), seconds=30)
        assert not re.search("Traceback|damaged|error", complaints)
        assert before.items() <= stored_bytes(lab).items()
        if process.returncode == -signal.SIGKILL:
            kills += 1
            last_seen |= {result.purpose for result in lab.results()[-1:]}
        else:
            assert_findings(json.loads(printed))
            for made in (lab.folder.results, lab.folder.build):
                shutil.rmtree(made)
    assert_resumes(lab)


def test_ctrl_c(lab):
    process = lab.start(*COMPARE)
    wait_for(lambda: len(lab.results()) > 3)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate()[1].endswith("Interrupted. Every finished result is stored; run again to resume\n")
    assert process.returncode == 130
    assert_resumes(lab)


def test_a_killed_workflow_takes_its_jobs_along(lab):
    """tests/workflow has the same for Ctrl-C."""
    stuck = [lab.planted("stuck", "hang=13"), "new"]
    lab.with_workflow(CONFIG.replace("[old, new]", str(stuck)))
    process = lab.start("report")
    wait_for((lab.root / "hanging").exists)
    process.kill()
    wait_for(lambda: not lab.processes(), seconds=30)
    assert "Traceback" not in process.communicate()[1]

    lab.write("lab.yaml", CONFIG)
    assert "broke in new" in lab("report").stdout
    assert_resumes(lab)


def test_two_commands_in_one_folder(lab):
    both = [lab.start(*COMPARE, env={"LAYERLAB_LOCKS": str(lab.root / host)}) for host in ("one", "other")]
    for process in both:
        assert_findings(json.loads(process.communicate()[0]))
    assert_resumes(lab)


def test_two_workflows_in_one_folder_take_turns(lab):
    lab.with_workflow(CONFIG)
    both = [lab.start("report") for _ in range(2)]
    said = [process.communicate()[1] for process in both]
    assert [process.returncode for process in both] == [0, 0]
    assert sum("Waiting for another run of the workflow" in one for one in said) == 1
    assert (lab.folder.build / "logs/workflow.log").read_text().count("Nothing to be done") == 1
    assert broken_links(lab.folder.build) == []
    assert_resumes(lab)


def test_a_program_that_has_published_gives_the_folder_back(lab):
    publish(lab.with_workflow(CONFIG).folder)
    assert subprocess.call(["flock", "--nonblock", lab.folder.build / "workflow.lock", "true"]) == 0


def test_a_damaged_results_file(lab):
    lab(*COMPARE, code=1)
    ((path, whole),) = stored_bytes(lab).items()
    middle = len(whole) // 2
    damaged = b"\xff" + whole[1:middle] + bytes(8192) + whole[middle + 8192 : -100]
    path.write_bytes(damaged)
    assert f"warning: {path}:1: skipping 2 damaged line(s)" in lab(*COMPARE, code=1).stderr
    assert_resumes(lab)
    assert path.read_bytes() == damaged


def test_a_wrong_hash_in_a_lock(lab):
    env = {"LAYERLAB_ENVS": "envs/built"}
    lab.write("envs/tiny.yaml", TINY_RECIPE)
    lab("stacks", "lock", "tiny")
    (lock,) = (lab.root / "envs/locks").iterdir()
    sound = lock.read_text()
    lock.write_text(re.sub(r"[0-9a-f]{64}", "1" * 64, sound))
    done = lab("run", "suite.yaml", "-s", "old", "-s", "tiny", code=1, env=env)
    assert "tiny: the build failed" in done.stderr and "Hash mismatch for `six==1.16.0`" in done.stderr
    assert "11 pass" in done.stdout
    lock.write_text(sound)
    assert "Built tiny" in lab("stacks", "build", "tiny", env=env).stderr
    assert_resumes(lab)


@pytest.mark.parametrize(
    ("torch", "message"),
    [
        ("raise ImportError('libcudnn.so.9: no such file')", "(exit status 1): ImportError: libcudnn.so.9: no such"),
        ("import ctypes; ctypes.string_at(0)", "(Segmentation fault)"),
    ],
)
def test_a_stack_whose_torch_does_not_import(lab, torch, message):
    mended = (lab.root / "envs/new.yaml").read_text()
    lab.write("broken/torch.py", torch)
    lab.write("envs/new.yaml", mended.replace(str(ROOT / "tests/planted"), str(lab.root / "broken")))
    assert f"error: new: it cannot import torch {message}" in lab(*COMPARE, code=3).stderr
    assert linear(10) in [result.case for result in lab.results()]
    lab.write("envs/new.yaml", mended)
    assert_resumes(lab)


def test_ctrl_c_while_a_workflow_waits_for_its_turn(lab):
    with FileLock(lab.with_workflow(CONFIG).folder.build / "workflow.lock"):
        process = lab.start("report")
        assert any("Waiting for another run" in line for line in process.stderr)
        os.killpg(process.pid, signal.SIGINT)
        assert (process.wait(), process.stderr.read()) == (130, "")
