"""Every command in the README, as it stands there, in a fresh copy of the tree."""

import os
import re
import subprocess

import pytest
from support import NEWEST, ROOT, broken_links, fresh_copy, python_of

pytestmark = pytest.mark.system

BLOCKS = re.findall(r"```(sh|console)\n(.*?)```", (ROOT / "README.md").read_text(), re.S)
COMMANDS = [
    line.removeprefix("$ ").partition("#")[0].strip()
    for kind, block in BLOCKS
    for line in block.splitlines()
    if kind == "sh" or line.startswith("$ ")
]
ELSEWHERE = ["make test", ". .venv/bin/activate"]  # .ci/run calls the one, and each `layerlab` below follows the other
# By how a command starts: its exit status, and some of what it prints.
EXPECTED = {
    "make report": (0, "broke after torch-cpu-2.1.2, by torch-cpu-2.3.1; fixed after"),
    "make example": (0, "4 regressed"),
    "layerlab triage": (1, "broke in torch-cpu-2.3.0, fixed in torch-cpu-2.4.1"),
    "layerlab import": (0, "Wrote model.yaml: 5 cases"),
    "layerlab compare": (1, "broke"),
}
TRAIN = """
import torch
x, age = torch.randn(1, 1, 640, 8), torch.arange(640)[:, None] - torch.arange(640)
torch.nn.functional.scaled_dot_product_attention(x, x, x, (age >= 0) & (age < 16))
"""


def test_each_command_does_what_the_readme_says(tmp_path):
    clone = fresh_copy(tmp_path / "clone")
    (clone / "train.py").write_text(TRAIN)
    for name, release in (("old", NEWEST), ("new", "torch-cpu-2.3.1")):
        (clone / name).symlink_to(python_of(release).parents[1])
    commands = [command for command in COMMANDS if command not in ELSEWHERE]
    assert [" ".join(command.split()[:2]) for command in commands] == list(EXPECTED)

    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    for command, (code, words) in zip(commands, EXPECTED.values(), strict=True):
        line = command if command.startswith("make") else f"{ELSEWHERE[1]} && {command}"
        done = subprocess.run(["bash", "-c", line], cwd=clone, env=env, capture_output=True, text=True)
        assert done.returncode == code and words in done.stdout, done.stdout + done.stderr
    assert broken_links(clone / "build") == broken_links(clone / "build/example/build") == []
