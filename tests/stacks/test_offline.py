"""Stacks are built on a connected host, and used as they are on one that is not."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.version import Version
from support import NEWEST, TINY_RECIPE, linear, python_of

from layerlab.stacks.index import Index
from layerlab.util.errors import StackError

OWN_ENVS = {"LAYERLAB_ENVS": "my envs"}
OTHER = "torch-cpu-2.3.1"


def follow(advice):
    line = re.search("On a connected host, run: (.*)", advice)[1]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(line, shell=True, check=True, cwd="/", env=os.environ | {"PATH": path})


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["run", linear(5), "-s", NEWEST], 3),
        (["compare", OTHER, NEWEST, linear(5)], 3),
        (["triage", linear(5), "-s", NEWEST], 3),
        (["import", "script", "train.py", "-s", NEWEST], 2),
        (["stacks", "show", NEWEST], 2),
        (["stacks", "build", NEWEST], 2),
        (["report"], 3),
    ],
)
def test_no_command_builds_and_each_prints_the_line_that_would(lab, words, code):
    lab.with_workflow(f"series: {{mine: {{stacks: {NEWEST}, suites: tour}}}}").write("train.py", "import torch")
    done = lab(*words, "--offline", code=code, env=OWN_ENVS)
    assert f"cd {lab.root} && LAYERLAB_ENVS='{lab.root}/my envs' layerlab stacks build {NEWEST}\n" in done.stderr
    assert not (lab.root / "my envs").exists()


def test_the_printed_line_builds_a_stack_that_is_known_by_its_file(lab):
    lab.write("it's tiny.yaml", TINY_RECIPE)
    lab("stacks", "lock", "it's tiny.yaml")
    follow(lab("stacks", "build", "it's tiny.yaml", "--offline", code=2, env=OWN_ENVS).stderr)
    assert "is at" in lab("stacks", "build", "it's tiny.yaml", "--offline", env=OWN_ENVS).stdout


def test_the_printed_line_fetches_a_wheel_for_triage(lab, monkeypatch):
    monkeypatch.setenv("LAYERLAB_ENVS", "envs")
    monkeypatch.setenv("LAYERLAB_OFFLINE", "1")
    index = Index(lab.folder, "3.11.0", "")
    with pytest.raises(StackError) as raised:
        index.fetch("six", Version("1.16.0"))
    follow(str(raised.value))
    assert index.fetch("six", Version("1.16.0")).modules >= {"six"}


def test_a_built_stack_runs(lab):
    python_of(NEWEST)
    assert [result["status"] for result in lab.run(linear(5), "-s", NEWEST, "--offline")] == ["pass"]
