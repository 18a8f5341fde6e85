"""Shell scripts without `set -e`, which exit with the status of their last command."""

import pytest
from support import NEWEST

from layerlab.cases.suite import load_cases
from layerlab.lab.bench import Bench, Options
from layerlab.stacks.catalog import Catalog

FILES = {
    "gives_up.py": "raise SystemExit(4)",
    "typo.py": "def (",
    "killed.py": "import os\nos.kill(os.getpid(), 9)",
    "serves.py": "import time\nprint(flush=True)\ntime.sleep(99)",
    "asks.py": "import os\nos.system('no-such-tool; python gives_up.py')",
    "probes.py": "import subprocess\nsubprocess.run(['python', '-c', 'open(0.5)'])\nraise SystemExit(5)",
    "inner.sh": "no-such-tool\ntrue",
}
MISSING = "this stack has no command no-such-tool"
FAILURES = {
    "no-such-tool --epochs 1": ("skipped", f".sh:2: {MISSING}"),
    "no-such-tool | cat": ("skipped", MISSING),
    "set -e; no-such-tool": ("skipped", MISSING),
    "sh inner.sh": ("skipped", f"inner.sh:1: {MISSING}"),
    "./train --fast": ("skipped", "train is missing, or is not executable"),
    "python typo.py > logs/train.log": ("skipped", "train.log is missing"),
    "python gives_up.py": ("error", "gives_up.py exited with status 4, and the shell went on"),
    "python gives_up.py 2>&1 | cat": ("error", "status 4"),
    "python gives_up.py & wait": ("error", "status 4"),
    "python gives_up.py && echo done": ("error", "status 4"),
    "if true; then python gives_up.py; fi; false || true": ("error", "status 4"),
    "python typo.py": ("error", "died of SyntaxError"),
    "python absent.py": ("error", "absent.py exited with status 2"),
    "python -m absent --fast": ("error", "absent died of"),
    "python -m json.tool typo.py": ("error", "json.tool "),
    "python -c 'import json; json.loads(0)'": ("error", "died of TypeError"),
    "python killed.py": ("crash", "crashed: Killed (signal 9)"),
}
HEALTHY = """
no-such-tool || true
if ! python gives_up.py; then echo no; fi
python gives_up.py \\
    --fast || echo "it failed; never mind"
python -c 'import sys; sys.exit(1)' && FUSED=1
command -v other-tool && other-tool
grep absent typo.py
module load cuda
echo 'typo.py: line 1: cat.png: No such file or directory'
python asks.py
mkfifo ready
python serves.py > ready & read line < ready; kill $!; wait
python serves.py > ready & read line < ready; kill -9 $!; wait
"""


def results(lab, shell, lines, in_place=False):
    for name, text in FILES.items():
        lab.write(name, text)
    scripts = [lab.write(f"{n}.sh", f"#!/bin/{shell}\n{line}\necho finished") for n, line in enumerate(lines)]
    cases = load_cases(list(map(str, scripts)), lab.folder)
    with Bench(lab.folder, Options(in_place=in_place)).for_cases(cases) as bench:
        targets = bench.prepare(Catalog(lab.folder).resolve(NEWEST))
        with bench.reserve(targets, cases):
            return [next(iter(bench.fresh_worker(targets[0]).measure([case], "round"))) for case in cases]


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_a_command_that_failed_counts_unless_the_script_tests_its_status(lab, monkeypatch, shell):
    monkeypatch.chdir(lab.root)
    expected = FAILURES | {HEALTHY: ("pass", "")}
    if shell == "bash":
        expected["no-such-tool > train.log 2>&1"] = "skipped", f".sh:2: {MISSING}"
    for (line, (status, said)), result in zip(expected.items(), results(lab, shell, expected), strict=True):
        assert (result.status, said in result.message) == (status, True), (line, result.message, result.log)
        assert status in ("skipped", "pass") or result.program.failed_at.endswith(".sh:2"), line


def test_a_child_s_probe_that_failed_is_not_taken_for_the_cause_of_an_exit(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    (result,) = results(lab, "sh", ["exec python probes.py"])
    assert result.message == "the script exited with status 5" and "TypeError" in result.log


def test_an_exception_and_a_missing_command_count_without_the_tracer(lab, monkeypatch):
    monkeypatch.chdir(lab.root)
    found = results(lab, "bash", ["python typo.py", "no-such-tool", HEALTHY], in_place=True)
    assert [result.status for result in found] == ["error", "skipped", "pass"]
