"""Every command of the tutorial, as it stands there, in one shell."""

import os
import re
import subprocess

import pytest
from support import ROOT, fresh_copy

pytestmark = pytest.mark.system

END = "end of the command"


def test_each_command_prints_what_the_tutorial_shows(tmp_path):
    script, shown = [], []
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S):
        if kind == "python":
            script.append(f"cat > train.py << 'EOF'\n{block}EOF")
        for command, output in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            script.append(f'{command}\necho "{END} $?"')
            shown.append(output)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"CUDA_VISIBLE_DEVICES": ""}
    env["PIP_COMPILE"] = "0"  # most of what it installs is never imported here
    done = subprocess.run(
        ["bash", "-c", "\n".join(["exec 2>&1", *script])],
        cwd=fresh_copy(tmp_path / "clone"),
        env=env,
        capture_output=True,
        text=True,
    )
    outputs, codes = zip(*re.findall(rf"(.*?){END} (\d+)", done.stdout, re.S), strict=True)
    assert list(map(int, codes)) == [0, 0, 1, 1, 0, 0], done.stdout
    for lines, output in zip(shown, outputs, strict=True):
        assert [part for part in re.split(r"\n|\.\.\.", lines) if part not in output] == [], output
