"""A new kind of case goes through every command, with no edit outside cases/ and worker/."""

import json
import shutil

from support import NEWEST, ROOT, broken_links, python_of

BROKEN_SORT = """
import torch
real = torch.sort
torch.sort = lambda x, stable: real(x, stable=stable, descending=len(x) > 36 and not stable)
"""
REGISTRATIONS = {
    "cases/kinds.py": "from .sorting import SortingCase\nKINDS['sorting'] = SortingCase\n",
    "cases/triage_support.py": "from .sorting import *\nSUPPORT[SortingCase] = SORTING_SUPPORT\n",
    "worker/kinds.py": "KINDS['sorting'] = '.sorting'\n",
}


def test_a_new_kind_is_run_compared_triaged_and_shown(lab, monkeypatch):
    package = shutil.copytree(ROOT / "src/layerlab", lab.root / "copy/src/layerlab")
    for name in ("benchmarks", "envs", "site", "workflows"):
        (lab.root / "copy" / name).symlink_to(ROOT / name)
    for folder in ("cases", "worker"):
        shutil.copy(ROOT / f"tests/extra_kind/in_{folder}.py", package / folder / "sorting.py")
    for name, registration in REGISTRATIONS.items():
        with (package / name).open("a") as file:
            file.write(registration)
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    patches = lab.write("patches/sitecustomize.py", BROKEN_SORT).parent
    lab.write("envs/new.yaml", json.dumps({"python": str(python_of(NEWEST)), "env": {"PYTHONPATH": str(patches)}}))
    lab.write("suite.yaml", "- {op: sorting, name: ranks, matrix: {size: [0, 8, 500]}}")

    assert "size must be at least 1" in lab("validate", "suite.yaml", code=1).stdout
    assert [result["status"] for result in lab.run("suite.yaml", "-s", "new", code=1)] == ["invalid", "pass", "wrong"]
    findings = lab.compare(NEWEST, "new", "suite.yaml", code=1)["findings"]
    assert (findings[0]["case"], findings[0]["verdict"]) == ("sorting size=500", "broke")

    outcome = lab.triage("sorting size=500", NEWEST, "new")
    assert (outcome["minimal"], outcome["neighbour"]) == ("sorting size=37", "sorting size=36")
    assert [one["change"] for one in outcome["workarounds"]] == [NEWEST, "stable=true"]
    assert [proof["as_expected"] for proof in outcome["proofs"]] == [True, True]

    lab.with_workflow(f"series:\n  mine:\n    stacks: [{NEWEST}, new]\n    suites: suite.yaml\n")
    lab("report", "--stored")
    assert "sorting size=37" in (lab.root / "build/site/index.html").read_text()
    assert broken_links(lab.root / "build") == []
