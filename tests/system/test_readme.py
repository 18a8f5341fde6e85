"""Every command in the README, as it stands there, in a fresh copy of the tree."""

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
ELSEWHERE = ["make test", ". .venv/bin/activate"]  # .ci/run calls the one, and each later command follows the other
# By how a command starts: its exit status, and some of what it prints.
RANGE = "works on torch-cpu-2.1.2, fails on torch-cpu-2.3.1; fixed between"
EXPECTED = {
    "make example": (0, "4 regressed"),
    "make report": (0, RANGE),
    "snakemake": (0, ""),
    "asv publish": (0, "Writing index"),
    "layerlab run": (1, "sdpa query="),
    "layerlab compare": (1, "broke"),
}
TRAIN = re.findall(r"```python\n(.*?)```", TUTORIAL, re.S)[0]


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
        # One finding is triaged, and Snakemake spends nothing on those that are left. tests/triage has every kind.
        config, seconds = clone / "lab.yaml", 5 if command == "make report" else 0
        config.write_text(re.sub(r"triage_budget: \d+", f"triage_budget: {seconds}", config.read_text()))
        line = command if command.startswith("make") else f"{ELSEWHERE[1]} && {command}"
        done = subprocess.run(["bash", "-c", line], cwd=clone, env=env, capture_output=True, text=True)
        assert words in done.stdout, done.stdout + done.stderr
        assert done.returncode == code, done.stdout + done.stderr
    assert list(clone.glob("results/triage/*.triage.json"))
    assert RANGE in (clone / "build/asv/regressions.xml").read_text()
    assert broken_links(clone / "build") == broken_links(clone / "build/example/build") == []
