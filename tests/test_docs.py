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
from support import NEWEST, ROOT, SEEDED, broken_links, python_of
from wheels import git, uv, wheel

from layerlab.cases.ops import OPS
from layerlab.cases.settings import SETTINGS

PAGES = {
    path: path.read_text() for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
}


def github_workflow(page):
    return yaml.safe_load(re.search(r"```yaml\n(name: .*?)```", PAGES[ROOT / "docs" / page], re.S)[1])


def run_step(step, lab, variables=None):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", "GITHUB_STEP_SUMMARY": "summary"}
    return subprocess.run(["bash", "-e", "-c", step["run"]], cwd=lab.root, env=env | (variables or {})).returncode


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


@pytest.mark.parametrize(
    ("pins", "release", "code"), [("uv.lock", "2.0", 1), ("uv.lock", "1.1", 0), ("requirements.txt", "2.0", 1)]
)
def test_the_github_workflow_gates_a_pull_request_by_what_its_upgrade_computes(
    lab, tmp_path_factory, pins, release, code
):
    (packages,) = python_of(NEWEST).parents[1].glob("lib/python3.11/site-packages")
    wheel(lab.root / "wheels", "torch", "2.13.0", files={"real.pth": str(packages)})
    for version, scale in (("1.0", 2), ("1.1", 2), ("2.0", 3)):
        wheel(lab.root / "wheels", "scaling", version, files={"scaling.py": f"def scaled(x):\n    return x * {scale}"})
    lab.write("train.py", f"{SEEDED}import scaling\nscaling.scaled(torch.ones(2, requires_grad=True)).sum().backward()")
    lab.write("accepted.yaml", "[]")
    lab.write(".python-version", "3.11")
    lab.write("requirements.txt", "--no-index\n--find-links wheels\ntorch\n-r requirements/more.txt")
    git("init", "-q", cwd=lab.root)
    for version in ("1.0", release):
        lab.write("requirements/more.txt", f"scaling=={version}")
        project = (
            f'name = "mine"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["torch", "scaling=={version}"]'
        )
        lab.write("pyproject.toml", f'[project]\n{project}\n[tool.uv]\nno-index = true\nfind-links = ["wheels"]')
        uv("lock", cwd=lab.root)
        git("add", ".", cwd=lab.root)
        git("commit", "-qm", version, cwd=lab.root)
    git("update-ref", "refs/remotes/origin/main", "HEAD~", cwd=lab.root)

    workflow = github_workflow("gate.md")
    if pins != "uv.lock":
        workflow |= yaml.safe_load(re.search(r"```yaml\n(on:.*?)```", PAGES[ROOT / "docs/gate.md"], re.S)[1])
    runner = {"GITHUB_BASE_REF": "main", "RUNNER_TEMP": str(tmp_path_factory.mktemp("runner"))}
    path = f"{python_of(NEWEST).parent}:{Path(sys.executable).parent}:/usr/bin:/bin"  # that torch needs its own Python
    variables = workflow["env"] | runner | {"LAYERLAB_ENVS": "build/envs", "PATH": path, "UV_NO_MANAGED_PYTHON": "1"}
    assert variables["PINS"] == pins
    assert run_step(workflow["jobs"]["compare"]["steps"][-1], lab, variables) == code
    summary = (lab.root / "summary").read_text()
    assert ("train.py:4" in summary and "scaling 1.0 → 2.0" in summary) == bool(code), summary
    git("diff", "--exit-code", cwd=lab.root)


def test_the_build_step_for_github_pages_gives_a_whole_site_from_committed_results(lab):
    shutil.copytree(ROOT / "example", lab.root, dirs_exist_ok=True)
    lab("init")
    (step,) = (one for one in github_workflow("site.md")["jobs"]["publish"]["steps"] if one.get("name") == "Build")
    assert run_step(step, lab) == 0
    shutil.rmtree(lab.root / "build")
    assert "4 regressed" in (lab.root / "public/site/index.html").read_text()
    assert broken_links(lab.root / "public") == []


def test_the_nightly_matrix_of_the_manual_plans_a_job_for_each_series(lab):
    config = yaml.safe_load(re.search(r"```yaml\n(.*?)```", PAGES[ROOT / "docs/matrix.md"], re.S)[1])
    config["series"]["nightly"]["stacks"] = [sys.executable]
    lab.write("my-suite.yaml", "- relu input=4")
    planned = lab.with_workflow(yaml.safe_dump(config)).snakemake("--dry-run").stdout
    assert re.search(rf"confirm +{len(config['series'])}\n", planned)


def test_the_python_example_runs(lab):
    program = re.search(r"```python\n(.*?)```", PAGES[ROOT / "docs/python.md"], re.S)[1]
    assert subprocess.run([sys.executable, "-c", program], cwd=lab.root).returncode == 0
