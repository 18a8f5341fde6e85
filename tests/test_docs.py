"""The manual against the product."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, broken_links, python_of

from layerlab.cases.ops import OPS
from layerlab.cases.settings import SETTINGS

PAGES = {
    path: path.read_text() for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}


def github_workflow(page):
    return yaml.safe_load(re.search(r"```yaml\n(name: .*?)```", PAGES[ROOT / "docs" / page], re.S)[1])


def run_step(step, lab):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "GITHUB_STEP_SUMMARY": "summary"}
    return subprocess.run(["bash", "-e", "-c", step["run"]], cwd=lab.root, env=env).returncode


def test_every_op_key_and_setting_is_in_the_manual():
    words = set(re.findall(r"`(\w+)", PAGES[ROOT / "docs/cases.md"] + PAGES[ROOT / "docs/backends.md"]))
    assert {*OPS, *SETTINGS, *(key for op in OPS.values() for key in op.params)} - words == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        text = (page.parent / name if name else page).read_text(errors="replace")
        assert anchor in ["", *(title.lower().replace(" ", "-") for title in re.findall(r"^#+ (.*)", text, re.M))]


def test_validate_prints_what_the_answers_show(lab):
    command, shown = re.search(
        r"\$ layerlab (validate '.*?')\n(.*?)```", PAGES[ROOT / "docs/reports.md"], re.S
    ).groups()
    assert lab(*shlex.split(command), code=1).stdout == shown


def test_the_shipped_models_and_boundaries_are_as_many_valid_cases_as_the_manual_says(lab):
    models = re.search(r"MODELS \?= (.*)", (ROOT / "Makefile").read_text())[1].split()
    count = re.search(r"they are ([\d,]+) cases", PAGES[ROOT / "docs/models.md"])[1]
    assert lab("validate", *models, "boundaries").stdout == f"{count} cases: {count} valid, 0 invalid.\n"


def test_the_last_step_of_the_github_workflow_fails_on_a_regression_and_says_why(lab):
    workflow = github_workflow("gate.md")
    for name, release in (("old", "torch-cpu-2.13.0"), ("new", "torch-cpu-2.14.1")):
        (lab.root / name).symlink_to(python_of(release).parents[1])
    lab.write("train.py", "import torch\ntorch.ones(3, requires_grad=True).clamp(0.0, 1.0).sum().backward()\n")
    lab.write("accepted.yaml", "[]")
    assert run_step(workflow["jobs"]["compare"]["steps"][-1], lab) == 1
    assert "the gradient through clamp, at train.py:2" in (lab.root / "summary").read_text()


def test_the_build_step_for_github_pages_gives_a_whole_site_from_committed_results(lab):
    shutil.copytree(ROOT / "example", lab.root, dirs_exist_ok=True)
    lab("init")
    (step,) = (one for one in github_workflow("site.md")["jobs"]["publish"]["steps"] if one.get("name") == "Build")
    assert run_step(step, lab) == 0
    shutil.rmtree(lab.root / "build")
    assert "4 regressed" in (lab.root / "public/site/index.html").read_text()
    assert broken_links(lab.root / "public") == []


def test_the_python_example_runs(lab):
    program = re.search(r"```python\n(.*?)```", PAGES[ROOT / "docs/python.md"], re.S)[1]
    assert subprocess.run([sys.executable, "-c", program], cwd=lab.root).returncode == 0
