"""The manual against the product."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import ROOT, python_of

from layerlab.cases.ops import OPS
from layerlab.cases.settings import SETTINGS

PAGES = {path: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def test_every_op_key_and_setting_is_in_the_manual():
    words = set(re.findall(r"`(\w+)", PAGES[ROOT / "docs/cases.md"] + PAGES[ROOT / "docs/backends.md"]))
    assert {*OPS, *SETTINGS, *(key for op in OPS.values() for key in op.params)} - words == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        text = (page.parent / name if name else page).read_text()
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
    workflow = yaml.safe_load(re.search(r"```yaml\n(name: .*?)```", PAGES[ROOT / "docs/gate.md"], re.S)[1])
    for name, release in (("old", "torch-cpu-2.1.2"), ("new", "torch-cpu-2.3.1")):
        (lab.root / name).symlink_to(python_of(release).parents[1])
    lab.write("model.yaml", "- {case: 'sdpa query=1x1x513x1 key=1x1x513x1 mask=window:1', uses: {attention: 1}}")
    lab.write("accepted.yaml", "[]")
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "GITHUB_STEP_SUMMARY": "summary"}
    step = workflow["jobs"]["compare"]["steps"][-1]["run"]
    assert subprocess.run(["bash", "-e", "-c", step], cwd=lab.root, env=env).returncode == 1
    assert "Modules that broke: attention." in (lab.root / "summary").read_text()
