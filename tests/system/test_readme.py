"""Every command in the README, as it stands there, in a fresh copy of the tree."""

import json
import os
import re
import subprocess

import pytest
from support import NEWEST, ROOT, broken_links, fresh_copy, python_of

pytestmark = pytest.mark.system

README, TUTORIAL = ((ROOT / name).read_text() for name in ("README.md", "docs/tutorial.md"))
COMMANDS = [
    line.partition("#")[0].strip()
    for block in re.findall(r"```sh\n(.*?)```", README, re.S)
    for line in block.splitlines()
]
ELSEWHERE = ["make test", ". .venv/bin/activate"]  # .ci/run calls the one, and each `layerlab` below follows the other
# By how a command starts: its exit status (None: see `hunt_status`), and some of what it prints.
EXPECTED = {
    "make report": (0, "works on torch-cpu-2.1.2, fails on torch-cpu-2.3.1; fixed between"),
    "make example": (0, "4 regressed"),
    "layerlab run train.py": (1, "sdpa query="),
    "layerlab compare": (1, "broke"),
    "layerlab run 'nn.": (0, "conv2d input=8x3x32x32 out_channels=16 kernel_size=3"),
    "layerlab run known-bugs": (0, "torch >=2.3, <2.4.1"),
    "layerlab hunt": (None, " kernels in "),
}
TRAIN = re.findall(r"```python\n(.*?)```", TUTORIAL, re.S)[0]


def hunt_status(clone):
    """What a hunt finds in its time varies, so the one right exit status follows from the record that it stored."""
    (hunt,) = (json.loads(path.read_text()) for path in (clone / "results/hunts").glob("*.json"))
    assert hunt["tried"] and not hunt["own_errors"] and not hunt["refused"]
    if any(not bug["known"] for bug in hunt["bugs"]):
        return 1
    return 3 if hunt["unconfirmed_failures"] else 0


def test_the_output_shown_is_that_of_the_tutorial_which_is_run():
    (shown,) = re.findall(r"```console\n(.*?)```", README, re.S)
    assert [line for line in shown.splitlines() if line not in TUTORIAL] == []


def test_each_command_does_what_the_readme_says(tmp_path):
    clone = fresh_copy(tmp_path / "clone")
    (clone / "train.py").write_text(TRAIN)
    for name, release in (("old", NEWEST), ("new", "torch-cpu-2.3.1")):
        (clone / name).symlink_to(python_of(release).parents[1])
    commands = [command for command in COMMANDS if command not in ELSEWHERE]
    assert all(command.startswith(start) for command, start in zip(commands, EXPECTED, strict=True))

    env = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    for command, (code, words) in zip(commands, EXPECTED.values(), strict=True):
        line = command if command.startswith("make") else f"{ELSEWHERE[1]} && {command}"
        done = subprocess.run(["bash", "-c", line], cwd=clone, env=env, capture_output=True, text=True)
        assert words in done.stdout, done.stdout + done.stderr
        assert done.returncode == (hunt_status(clone) if code is None else code), done.stdout + done.stderr
    assert broken_links(clone / "build") == broken_links(clone / "build/example/build") == []
